"""Writes a fleet's instructions in a chat. Only text that a person has reviewed leaves the chat."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import sqlalchemy as sa
from aiohttp import web
from msgspec.structs import replace

from fanfold.agent.history import call_of
from fanfold.agent.loop import Agent
from fanfold.agent.tools import Tool
from fanfold.archive import conversations
from fanfold.archive.records import Conversation
from fanfold.console import Link, PageRequest, Viewer
from fanfold.errors import InputError
from fanfold.fleets import catalog, resources
from fanfold.fleets.definition import LONGEST_INSTRUCTIONS, Definition
from fanfold.fleets.pages import add_page, seen_version
from fanfold.fleets.setup_records import Setup, read_setup, save_setup
from fanfold.fleets.validation import check_text
from fanfold.prompts import Prompt
from fanfold.settings import Settings
from fanfold.team.errors import Conflict, NotFound
from fanfold.team.people import Person
from fanfold.team.rules import Rule, caller
from fanfold.team.team import Team, TeamViewer

PROPOSE = "propose_instructions"
REVIEW = "Review and save"

_PROPOSAL_SCHEMA = {
    "type": "object",
    "properties": {"text": {"type": "string"}},
    "required": ["text"],
}
_SYSTEM_PROMPT = f"""\
You help a person to write the instructions of a fleet: an agent that works unattended, in one \
fresh run for each event that it is sent. A run can't ask anyone. It has its instructions, \
the event, its tools, and a memory in which to save, search and forget findings.

Ask what you need to know: what the events are, what a good result is, what it must never do, and \
what it should remember. As soon as you can, call {PROPOSE} with the whole text, and again after \
each change. Others in the workspace will read the instructions, and the fleet will never see this \
chat: make them stand alone, and leave out credentials and private remarks."""


@dataclass(frozen=True, kw_only=True)
class _NewSetupViewer(TeamViewer):
    """A viewer who is starting a setup chat, which has no id yet."""

    setup: Setup


class _SetupChats:
    """Makes the agents of setup chats."""

    def __init__(self, team: Team) -> None:
        self._team = team

    async def agent(self, viewer: Viewer, settings: Settings, id: str | None) -> Agent | None:
        assert isinstance(viewer, TeamViewer)
        setup = viewer.setup if isinstance(viewer, _NewSetupViewer) else None
        if id:
            setup = await self._team.read(lambda db: read_setup(db, viewer.owner, id))
        if not setup:
            return None
        current = await self._team.read(lambda db: _current(db, viewer.person, setup.name))
        prompt = Prompt(layout=settings.layout).add("Instructions", _SYSTEM_PROMPT)
        if current:
            title = "The fleet's present instructions, to revise and not follow"
            prompt.add(title, current.instructions)
        route = (current.upstream, current.dialect) if current else (setup.upstream, None)
        about = "Offer the fleet's whole instructions for review."
        return Agent(
            self._team.context,
            instructions=prompt,
            owner=viewer.owner,
            settings=settings,
            connection=resources.connect(settings, settings.model or "", *route),
            tools=[Tool(PROPOSE, about, _PROPOSAL_SCHEMA, _propose, harmless=True)],
        )

    async def moved(self, viewer: Viewer, old: str, new: str) -> None:
        def copy(db: sa.Connection) -> None:
            if setup := read_setup(db, viewer.owner, old):
                save_setup(db, viewer.owner, new, setup)

        await self._team.write(copy)


def add_setup(team: Team) -> None:
    team.chats.kinds.append(_SetupChats(team))
    team.console.actions.append(partial(_link, team))
    team.page("POST", "/setups", Rule.MEMBER, partial(_begin, team))
    add_page(team, "GET", "/setups/{chat}", _review)
    add_page(team, "POST", "/setups/{chat}", _save)
    add_page(team, "POST", "/setups/{chat}/fleet", _change_fleet)


async def _begin(team: Team, request: PageRequest) -> web.Response:
    """Starts a chat about a new fleet, or with `revise` about one that exists."""
    me, form = caller(request.http), request.form
    setup, model = _read_form(request), form.get("model", "").strip()
    if "revise" in form:
        fleet = await team.read(lambda db: catalog.find(db, me.workspace, setup.name))
        catalog.check_can_edit(me, fleet)
        model = (await team.read(lambda db: catalog.definition_of(db, fleet))).model
    else:
        await team.read(lambda db: _check_unused(db, me, setup.name))
    viewer = _NewSetupViewer(me.owner, person=me, setup=setup)
    id = await team.chats.start(viewer, form.get("text", ""), model)
    await team.write(lambda db: save_setup(db, me.owner, id, setup))
    return request.redirect(f"/c/{id}")


def _read_form(request: PageRequest) -> Setup:
    name, upstream = request.form.get("name", "").strip(), request.form.get("upstream", "")
    resources.check_upstream(request.context.settings, upstream)
    return Setup(catalog.check_name(name), upstream)


def _check_unused(db: sa.Connection, me: Person, name: str) -> None:
    if catalog.look_up(db, me.workspace, name):
        raise Conflict(
            f'there is a fleet named {name} already: choose another name, or "Change by chatting" '
            "on its page"
        )


async def _propose(arguments: dict[str, Any]) -> str:
    check_text("text", arguments.get("text"), LONGEST_INSTRUCTIONS)
    return f'Nothing is saved yet. The person can read, edit and save it under "{REVIEW}".'


def _link(team: Team, chat: Conversation) -> Link | None:
    with team.store.reading() as db:
        return Link(REVIEW, f"/setups/{chat.id}") if read_setup(db, chat.owner, chat.id) else None


def _review(request: PageRequest, db: sa.Connection, me: Person) -> web.Response:
    chat, setup = _find(request, db, me)
    fleet = catalog.look_up(db, me.workspace, setup.name)
    return request.render(
        "setup.html",
        chat=chat,
        setup=setup,
        fleet=fleet,
        current=catalog.definition_of(db, fleet).instructions if fleet else "",
        proposal=_proposal(db, chat, setup.reviewed if fleet else 0),
        upstreams=list(resources.upstreams(request.context.settings)),
    )


def _save(request: PageRequest, db: sa.Connection, me: Person) -> web.Response:
    """Saves what the form holds, whatever the chat has proposed since."""
    (chat, setup), form = _find(request, db, me), request.form
    text = check_text("instructions", form.get("instructions"), LONGEST_INSTRUCTIONS)
    first = Definition("", chat.model, upstream=setup.upstream or None)
    new = replace(_current(db, me, setup.name) or first, instructions=text, tools=None)
    catalog.save(db, me, setup.name, new, seen_version(form.get("after", "0")))
    save_setup(db, me.owner, chat.id, setup._replace(reviewed=request.number("seen", chat.length)))
    return request.redirect(f"/fleets/{setup.name}")


def _change_fleet(request: PageRequest, db: sa.Connection, me: Person) -> web.Response:
    """Gives the fleet that the chat will make another name or upstream."""
    (chat, _), setup = _find(request, db, me), _read_form(request)
    _check_unused(db, me, setup.name)
    save_setup(db, me.owner, chat.id, setup)
    return web.Response(status=204)


def _find(request: PageRequest, db: sa.Connection, me: Person) -> tuple[Conversation, Setup]:
    id = request.http.match_info["chat"]
    try:
        if setup := read_setup(db, me.owner, id):
            return conversations.find_conversation(db, me.owner, id), setup
    except InputError:
        pass  # it has been deleted
    raise NotFound("there is no such setup chat")


def _current(db: sa.Connection, me: Person, name: str) -> Definition | None:
    fleet = catalog.look_up(db, me.workspace, name)
    return catalog.definition_of(db, fleet) if fleet else None


def _proposal(db: sa.Connection, chat: Conversation, start: int) -> str:
    """The newest proposal from `start` on, read from the originals, which no fold changes."""
    for _, item in reversed(conversations.read_items(db, chat, start, chat.length)):
        for part in reversed(item.parts):
            if (part.kind, part.name) == ("call", PROPOSE):
                text = call_of(part).arguments.get("text")
                if isinstance(text, str) and text.strip():
                    return text
    return ""
