"""The console's pages for fleets, runs and memory."""

import re
import secrets
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from aiohttp import web

from fanfold.agent.events import Silent
from fanfold.archive import conversations, folds
from fanfold.archive.drafts import read_draft
from fanfold.archive.records import Conversation, FoldEntry
from fanfold.archive.spending import set_limit
from fanfold.console import Link, PageRequest
from fanfold.console.messages import show, show_unmasked
from fanfold.console.pages.conversation import PER_PAGE, page_range
from fanfold.console.status import Divider
from fanfold.dialects import DIALECT_NAMES
from fanfold.fleets import catalog, memory, resources, runs, setup_records
from fanfold.fleets.definition import OPTIONS, Definition, read_definition
from fanfold.phrases import happened
from fanfold.settings import values
from fanfold.settings.reading import read_value
from fanfold.team.errors import NotFound
from fanfold.team.people import Person
from fanfold.team.rules import Rule, caller
from fanfold.team.spend import form_limit
from fanfold.team.team import Team

Page = Callable[[PageRequest, sa.Connection, Person], web.Response]


def add_page(team: Team, method: str, path: str, page: Page, rule: Rule = Rule.MEMBER) -> None:
    """Adds a page that runs in one transaction."""

    def handle(request: PageRequest) -> web.Response:
        with team.store.reading() if method == "GET" else team.store.writing() as db:
            return page(request, db, caller(request.http))

    team.page(method, path, rule, handle)


def add_pages(team: Team) -> None:
    def remove(request: PageRequest) -> web.Response:
        with team.store.writing() as db:
            fleet = catalog.remove(db, caller(request.http), _name(request))
        team.context.delete_owner(fleet.owner)
        return request.redirect("/fleets")

    pages: list[tuple[str, str, Page]] = [
        ("GET", "/fleets", _fleets),
        ("GET", "/new-fleet", _form),
        ("POST", "/fleets", _save),
        ("GET", "/fleets/{fleet}", _fleet),
        ("GET", "/fleets/{fleet}/definition", _form),
        ("POST", "/fleets/{fleet}/events", _send),
        ("GET", "/runs", _runs),
        ("GET", "/runs/{run}", _run),
        ("GET", "/runs/{run}/m{number}", _run),
        ("GET", "/runs/{run}/m{number}/unmasked", partial(_run, unmasked=True)),
        ("GET", "/runs/{run}/folds/{number}", _fold),
        ("POST", "/runs/{run}/stop", _stop),
        ("POST", "/runs/{run}/resume", _resume),
    ]
    for within in ("", "/fleets/{fleet}"):
        pages += [("GET", f"{within}/memory", _memory), ("POST", f"{within}/memory", _edit_memory)]
    for page in pages:
        add_page(team, *page)
    add_page(team, "POST", "/fleets/{fleet}/limit", _limit, Rule.ADMIN)
    team.page("POST", "/fleets/{fleet}/remove", Rule.MEMBER, remove)
    team.console.template_folders.append(Path(__file__).with_name("templates"))
    team.console.navigation += [
        Link(name, f"/{name.lower()}") for name in ("Fleets", "Runs", "Memory")
    ]


def _fleets(request: PageRequest, db: sa.Connection, me: Person) -> web.Response:
    fleets = catalog.list_fleets(db, me.workspace)
    spend = catalog.spending_of(db, fleets)
    rows = [(f, catalog.definition_of(db, f), own) for f, own in zip(fleets, spend, strict=True)]
    chats, upstreams = (
        setup_records.list_chats(db, me),
        resources.upstreams(request.context.settings),
    )
    return request.render("fleets.html", rows=rows, chats=chats, upstreams=list(upstreams))


def _fleet(request: PageRequest, db: sa.Connection, me: Person) -> web.Response:
    fleet = catalog.find(db, me.workspace, _name(request))
    found, [spend] = runs.newest(db, me.workspace, fleet.name), catalog.spending_of(db, [fleet])
    if request.unchanged(stamp := _stamp(found, spend)):
        return web.Response(status=204)
    return request.render(
        "fleet.html",
        me=me,
        fleet=fleet,
        definition=catalog.definition_of(db, fleet),
        versions=catalog.list_versions(db, fleet),
        runs=found,
        spend=spend,
        stamp=stamp,
        key=secrets.token_hex(8),
    )


def _form(request: PageRequest, db: sa.Connection, me: Person) -> web.Response:
    """The form for a definition. Saving it with an earlier version restores that version."""
    name, number = request.http.match_info.get("fleet"), request.number("version")
    fleet = catalog.find(db, me.workspace, name) if name else None
    definition = catalog.definition_of(db, fleet, number) if fleet else Definition("", "")
    return request.render(
        "fleet_form.html",
        me=me,
        fleet=fleet,
        number=number,
        definition=definition,
        tools=list(resources.tool_servers(request.context.settings, me.workspace)),
        upstreams=list(resources.upstreams(request.context.settings)),
        dialects=DIALECT_NAMES,
        options=list(OPTIONS),
    )


def _save(request: PageRequest, db: sa.Connection, me: Person) -> web.Response:
    form = dict(request.form)
    name, after = form.pop("name", "").strip(), seen_version(form.pop("after", "0"))
    written: dict[str, Any] = {key: text for key, text in form.items() if "." not in key}
    for table in ("limits", "context"):
        written[table] = {
            key.removeprefix(f"{table}."): text
            for key, text in form.items()
            if key.startswith(f"{table}.")
        }
    written["tools"] = [k.removeprefix("tools.") for k in form if k.startswith("tools.")] or None
    new, _ = read_definition(written, me.is_admin)
    resources.check(request.context.settings, me.workspace, new)
    return request.redirect(f"/fleets/{catalog.save(db, me, name, new, after).name}")


def seen_version(text: str) -> int:
    return 0 if text == "0" else int(read_value("the version", values.count, text))


def _limit(request: PageRequest, db: sa.Connection, me: Person) -> web.Response:
    fleet = catalog.find(db, me.workspace, _name(request))
    set_limit(db, fleet.owner, form_limit(request.form))
    return request.redirect(f"/fleets/{fleet.name}")


def _send(request: PageRequest, db: sa.Connection, me: Person) -> web.Response:
    run, _ = runs.start(
        db, me, _name(request), request.form.get("text", ""), request.form.get("key", "")
    )
    return request.redirect(f"/runs/{run.id}")


def _runs(request: PageRequest, db: sa.Connection, me: Person) -> web.Response:
    found = runs.newest(db, me.workspace, skip=(skip := request.number("skip")))
    if request.unchanged(stamp := _stamp(found)):
        return web.Response(status=204)
    return request.render("runs.html", runs=found, skip=skip, size=runs.PER_PAGE, stamp=stamp)


def _stamp(listed: list[runs.Run], *more: object) -> str:
    return str(hash((*((run.id, run.state, run.turns) for run in listed), *more)))


def _run(
    request: PageRequest, db: sa.Connection, me: Person, unmasked: bool = False
) -> web.Response:
    """A page of its messages, or one of them whole."""
    run = runs.find(db, me.workspace, request.http.match_info["run"])
    found = _conversation(db, catalog.find(db, me.workspace, run.fleet), run)
    length, one = found.length if found else 0, request.http.match_info.get("number")
    draft = read_draft(db, found.id) if found else None
    balance = runs.balance(db, run)
    made = folds.list_folds(db, found) if found else []
    stamp = _stamp([run], run.attempt, int(run.seconds), length, len(made), draft, balance)
    if request.unchanged(stamp):
        return web.Response(status=204)
    start, end = (_index(one, length, "message"), int(one)) if one else page_range(request, length)
    reaching = (at for at, entry in enumerate(made) if entry.length >= start and not one)
    items = conversations.read_items(db, found, start, end) if found else []
    shown = show_unmasked if unmasked else partial(show, whole=bool(one))
    return request.render(
        "run.html",
        run=run,
        draft=draft,
        silence=Silent(),
        balance=balance,
        folds=len(made),
        dividers=[_divider(db, made, at) for at in reaching],
        messages=[shown(item, at) for at, (_, item) in enumerate(items, start)],
        page=(start, end, length),
        size=PER_PAGE,
        whole=bool(one),
        stamp=stamp,
    )


def _fold(request: PageRequest, db: sa.Connection, me: Person) -> web.Response:
    run = runs.find(db, me.workspace, request.http.match_info["run"])
    found = _conversation(db, catalog.find(db, me.workspace, run.fleet), run)
    made, length = (folds.list_folds(db, found), found.length) if found else ([], 0)
    divider = _divider(db, made, _index(request.http.match_info["number"], len(made), "fold"))
    return request.render("run_fold.html", run=run, divider=divider, total=len(made), length=length)


def _divider(db: sa.Connection, made: list[FoldEntry], at: int) -> Divider:
    *before, fold = (folds.read_fold(db, entry.handle) for entry in made[max(0, at - 1) : at + 1])
    if not fold:  # pruned meanwhile
        raise NotFound("the run has no such fold")
    return Divider(at + 1, fold, happened(fold, before[0] if before else None))


def _index(number: str, total: int, what: str) -> int:
    if not (re.fullmatch(r"[0-9]{1,9}", number) and 0 < int(number) <= total):
        raise NotFound(f"the run has no such {what}")
    return int(number) - 1


def _conversation(db: sa.Connection, fleet: catalog.Fleet, run: runs.Run) -> Conversation | None:
    """A run's conversation: None before its first message, and after it is pruned."""
    try:
        return conversations.find_conversation(db, fleet.owner, run.conversation or "")
    except ValueError:
        return None


def _stop(request: PageRequest, db: sa.Connection, me: Person) -> web.Response:
    return request.redirect(f"/runs/{runs.stop(db, me, request.http.match_info['run']).id}")


def _resume(request: PageRequest, db: sa.Connection, me: Person) -> web.Response:
    return request.redirect(f"/runs/{runs.resume(db, me, request.http.match_info['run']).id}")


def _memory(request: PageRequest, db: sa.Connection, me: Person) -> web.Response:
    name, words = request.http.match_info.get("fleet"), request.http.query.get("q", "")
    found = memory.read(db, [memory.name_of(db, me.workspace, name)], words)
    fleets = catalog.list_fleets(db, me.workspace)
    shown = found[: memory.HITS] if words.strip() and "all" not in request.http.query else found
    return request.render(
        "memory.html", name=name, words=words, findings=shown, total=len(found), fleets=fleets
    )


def _edit_memory(request: PageRequest, db: sa.Connection, me: Person) -> web.Response:
    name, form = request.http.match_info.get("fleet"), request.form
    target = memory.name_of(db, me.workspace, name)
    if "replace" not in form:
        memory.check_unchanged(db, target, form.get("key"), form.get("seen", ""))
    if "forget" in form:
        memory.forget(db, target, form.get("key"))
    else:
        memory.save(db, target, form.get("key"), form.get("text"), me.name)
    return web.Response(status=204)  # the page stays, with the edits in its other cards


def _name(request: PageRequest) -> str:
    return request.http.match_info["fleet"]
