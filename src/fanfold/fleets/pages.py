"""The console's pages for fleets, runs and memory."""

import re
import secrets
from collections.abc import Callable
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from aiohttp import web

from fanfold.archive import conversations, folds
from fanfold.archive.records import Conversation
from fanfold.archive.spending import set_limit
from fanfold.console import Link, Visit
from fanfold.console.messages import show
from fanfold.fleets import catalog, equipment, memory, runs, setup_records
from fanfold.fleets.definition import OPTIONS, Definition, read_definition
from fanfold.settings import values
from fanfold.settings.reading import read_value
from fanfold.team.errors import NotFound
from fanfold.team.people import Person
from fanfold.team.rules import Rule, caller
from fanfold.team.spend import form_limit
from fanfold.team.team import Team

Page = Callable[[Visit, sa.Connection, Person], web.Response]

_PER_PAGE = 100


def add_page(team: Team, method: str, path: str, page: Page, rule: Rule = Rule.MEMBER) -> None:
    """The page is one transaction."""

    def handle(visit: Visit) -> web.Response:
        with team.store.reading() if method == "GET" else team.store.writing() as db:
            return page(visit, db, caller(visit.request))

    team.page(method, path, rule, handle)


def add_pages(team: Team) -> None:
    def remove(visit: Visit) -> web.Response:
        with team.store.writing() as db:
            fleet = catalog.remove(db, caller(visit.request), _name(visit))
        team.context.delete_owner(fleet.owner)
        return visit.redirect("/fleets")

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


def _fleets(visit: Visit, db: sa.Connection, me: Person) -> web.Response:
    fleets = catalog.list_fleets(db, me.workspace)
    spend = catalog.spending_of(db, fleets)
    rows = [(f, catalog.definition_of(db, f), own) for f, own in zip(fleets, spend, strict=True)]
    return visit.render("fleets.html", rows=rows, chats=setup_records.list_chats(db, me))


def _fleet(visit: Visit, db: sa.Connection, me: Person) -> web.Response:
    fleet = catalog.find(db, me.workspace, _name(visit))
    return visit.render(
        "fleet.html",
        me=me,
        fleet=fleet,
        definition=catalog.definition_of(db, fleet),
        versions=catalog.list_versions(db, fleet),
        runs=runs.newest(db, me.workspace, fleet.name),
        spend=catalog.spending_of(db, [fleet])[0],
        key=secrets.token_hex(8),
    )


def _form(visit: Visit, db: sa.Connection, me: Person) -> web.Response:
    """With an earlier version in it, saving goes back to that."""
    name, number = visit.request.match_info.get("fleet"), visit.number("version")
    fleet = catalog.find(db, me.workspace, name) if name else None
    definition = catalog.definition_of(db, fleet, number) if fleet else Definition("", "")
    return visit.render(
        "fleet_form.html",
        me=me,
        fleet=fleet,
        number=number,
        definition=definition,
        tools=list(equipment.tool_servers(visit.context.settings, me.workspace)),
        upstreams=list(equipment.upstreams(visit.context.settings)),
        options=list(OPTIONS),
    )


def _save(visit: Visit, db: sa.Connection, me: Person) -> web.Response:
    form = dict(visit.form)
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
    equipment.check(visit.context.settings, me.workspace, new)
    return visit.redirect(f"/fleets/{catalog.save(db, me, name, new, after).name}")


def seen_version(text: str) -> int:
    return 0 if text == "0" else int(read_value("the version", values.count, text))


def _limit(visit: Visit, db: sa.Connection, me: Person) -> web.Response:
    fleet = catalog.find(db, me.workspace, _name(visit))
    set_limit(db, fleet.owner, form_limit(visit.form))
    return visit.redirect(f"/fleets/{fleet.name}")


def _send(visit: Visit, db: sa.Connection, me: Person) -> web.Response:
    run, _ = runs.start(db, me, _name(visit), visit.form.get("text", ""), visit.form.get("key", ""))
    return visit.redirect(f"/runs/{run.id}")


def _runs(visit: Visit, db: sa.Connection, me: Person) -> web.Response:
    found = runs.newest(db, me.workspace, skip=(skip := visit.number("skip")))
    stamp = str(hash(tuple((run.id, run.state, run.turns) for run in found)))
    if visit.unchanged(stamp):
        return web.Response(status=204)
    return visit.render("runs.html", runs=found, skip=skip, size=runs.PER_PAGE, stamp=stamp)


def _run(visit: Visit, db: sa.Connection, me: Person) -> web.Response:
    """A page of its messages, or one of them whole."""
    run = runs.find(db, me.workspace, visit.request.match_info["run"])
    found = _conversation(db, catalog.find(db, me.workspace, run.fleet), run)
    length, one = found.length if found else 0, visit.request.match_info.get("number")
    stamp = f"{run.state}-{run.attempt}-{run.turns}-{length}-{run.seconds:.0f}"
    if visit.unchanged(stamp):
        return web.Response(status=204)
    if one and not (re.fullmatch(r"[0-9]{1,9}", one) and 0 < int(one) <= length):
        raise NotFound("the run has no such message")
    start = max(0, (int(one) if one else visit.number("from") or length - _PER_PAGE + 1) - 1)
    end = min(length, start + (1 if one else _PER_PAGE))
    items = conversations.read_items(db, found, start, end) if found else []
    return visit.render(
        "run.html",
        run=run,
        spent=runs.spent(db, run),
        folds=len(folds.list_folds(db, found)) if found else 0,
        messages=[show(item, at, whole=bool(one)) for at, (_, item) in enumerate(items, start)],
        page=(start, end, length),
        size=_PER_PAGE,
        whole=bool(one),
        stamp=stamp,
    )


def _conversation(db: sa.Connection, fleet: catalog.Fleet, run: runs.Run) -> Conversation | None:
    """None before its first message, and after it has been pruned."""
    try:
        return conversations.find_conversation(db, fleet.owner, run.conversation or "")
    except ValueError:
        return None


def _stop(visit: Visit, db: sa.Connection, me: Person) -> web.Response:
    return visit.redirect(f"/runs/{runs.stop(db, me, visit.request.match_info['run']).id}")


def _resume(visit: Visit, db: sa.Connection, me: Person) -> web.Response:
    return visit.redirect(f"/runs/{runs.resume(db, me, visit.request.match_info['run']).id}")


def _memory(visit: Visit, db: sa.Connection, me: Person) -> web.Response:
    name, words = visit.request.match_info.get("fleet"), visit.request.query.get("q", "")
    found = memory.read(db, [memory.name_of(db, me.workspace, name)], words)
    fleets = catalog.list_fleets(db, me.workspace)
    return visit.render("memory.html", name=name, words=words, findings=found, fleets=fleets)


def _edit_memory(visit: Visit, db: sa.Connection, me: Person) -> web.Response:
    name, form = visit.request.match_info.get("fleet"), visit.form
    target = memory.name_of(db, me.workspace, name)
    if "forget" in form:
        memory.forget(db, target, form.get("key"))
    else:
        memory.save(db, target, form.get("key"), form.get("text"), me.name)
    return visit.redirect(f"/fleets/{name}/memory" if name else "/memory")


def _name(visit: Visit) -> str:
    return visit.request.match_info["fleet"]
