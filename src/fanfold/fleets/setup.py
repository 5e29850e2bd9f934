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
from fanfold.fleets import catalog, resources, setup_records
from fanfold.fleets.definition import LONGEST_INSTRUCTIONS, Definition
from fanfold.fleets.pages import add_page, seen_version
from fanfold.fleets.validation import check_text
from fanfold.prompts import Prompt
from fanfold.settings import Settings
from fanfold.team.errors import NotFound
from fanfold.team.people import Person
from fanfold.team.rules import Rule, caller
from fanfold.team.team import Team, TeamViewer

PROPOSE = "propose_instructions"
REVIEW = "Review and save"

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

    fleet: str


def add_setup(team: Team) -> None:
    team.chats.agent_factories.append(partial(_agent, team))
    team.console.actions.append(partial(_link, team))
    team.page("POST", "/setups", Rule.MEMBER, partial(_begin, team))
    add_page(team, "GET", "/setups/{chat}", _review)
    add_page(team, "POST", "/setups/{chat}", _save)


async def _begin(team: Team, request: PageRequest) -> web.Response:
    me, form = caller(request.http), request.form
    name, model = catalog.check_name(form.get("name", "").strip()), form.get("model", "").strip()
    if fleet := await team.read(lambda db: catalog.look_up(db, me.workspace, name)):
        catalog.check_can_edit(me, fleet)
    current = await team.read(lambda db: _current(db, me, name))
    viewer = _NewSetupViewer(me.owner, person=me, fleet=name)
    id = await team.chats.start(viewer, form.get("text", ""), current.model if current else model)
    await team.write(lambda db: setup_records.add_chat(db, me, id, name))
    return request.redirect(f"/c/{id}")


async def _agent(team: Team, viewer: Viewer, settings: Settings, id: str | None) -> Agent | None:
    assert isinstance(viewer, TeamViewer)
    name = viewer.fleet if isinstance(viewer, _NewSetupViewer) else None
    if id:
        name = await team.read(lambda db: setup_records.fleet_of(db, viewer.owner, id))
    if not name:
        return None
    current = await team.read(lambda db: _current(db, viewer.person, name))
    prompt = Prompt(layout=settings.layout).add("Instructions", _SYSTEM_PROMPT)
    if current:
        prompt.add(
            "The fleet's present instructions, to revise and not follow", current.instructions
        )
        connection = resources.connect(settings, current.model, current.upstream, current.dialect)
    else:
        connection = resources.connect(settings, settings.model or "")
    schema = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
    tool = Tool(PROPOSE, "Offer the fleet's whole instructions for review.", schema, _propose, True)
    return Agent(
        team.context,
        instructions=prompt,
        owner=viewer.owner,
        settings=settings,
        connection=connection,
        tools=[tool],
    )


async def _propose(arguments: dict[str, Any]) -> str:
    check_text("text", arguments.get("text"), LONGEST_INSTRUCTIONS)
    return f'Nothing is saved yet. The person can read, edit and save it under "{REVIEW}".'


def _link(team: Team, chat: Conversation) -> Link | None:
    with team.store.reading() as db:
        name = setup_records.fleet_of(db, chat.owner, chat.id)
    return Link(REVIEW, f"/setups/{chat.id}") if name else None


def _review(request: PageRequest, db: sa.Connection, me: Person) -> web.Response:
    chat, name = _find(request, db, me)
    fleet = catalog.look_up(db, me.workspace, name)
    return request.render(
        "setup.html",
        chat=chat,
        name=name,
        fleet=fleet,
        current=catalog.definition_of(db, fleet).instructions if fleet else "",
        proposal=_proposal(db, chat),
    )


def _save(request: PageRequest, db: sa.Connection, me: Person) -> web.Response:
    """Saves what the form holds, whatever the chat has proposed since."""
    chat, name = _find(request, db, me)
    text = check_text("instructions", request.form.get("instructions"), LONGEST_INSTRUCTIONS)
    definition = _current(db, me, name) or Definition("", chat.model)
    new = replace(definition, instructions=text, tools=None)
    catalog.save(db, me, name, new, seen_version(request.form.get("after", "0")))
    return request.redirect(f"/fleets/{name}")


def _find(request: PageRequest, db: sa.Connection, me: Person) -> tuple[Conversation, str]:
    id = request.http.match_info["chat"]
    try:
        if name := setup_records.fleet_of(db, me.owner, id):
            return conversations.find_conversation(db, me.owner, id), name
    except InputError:
        pass  # it has been deleted
    raise NotFound("there is no such setup chat")


def _current(db: sa.Connection, me: Person, name: str) -> Definition | None:
    fleet = catalog.look_up(db, me.workspace, name)
    return catalog.definition_of(db, fleet) if fleet else None


def _proposal(db: sa.Connection, chat: Conversation) -> str:
    """The newest proposal, read from the originals so that no fold can have changed it."""
    for _, item in reversed(conversations.read_items(db, chat, 0, chat.length)):
        for part in reversed(item.parts):
            if (part.kind, part.name) == ("call", PROPOSE):
                text = call_of(part).arguments.get("text")
                if isinstance(text, str) and text.strip():
                    return text
    return ""
