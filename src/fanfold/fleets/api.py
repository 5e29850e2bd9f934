"""The JSON API for fleets, events, runs and memory."""

from typing import Any

import msgspec
import sqlalchemy as sa
from aiohttp import web

from fanfold.archive.spending import set_limit
from fanfold.concurrency import off_loop
from fanfold.errors import InputError
from fanfold.fleets import catalog, equipment, memory, runs
from fanfold.fleets.definition import read_definition
from fanfold.team.errors import NotFound
from fanfold.team.rules import Rule
from fanfold.team.spend import NewLimit
from fanfold.team.team import Call, Team


class _Event(msgspec.Struct, forbid_unknown_fields=True):
    text: str


class _Finding(msgspec.Struct, forbid_unknown_fields=True):
    key: str
    text: str


def add_api(team: Team) -> None:
    team.api("GET", "/fleets", Rule.MEMBER, _fleets)
    team.api("GET", "/fleets/{fleet}", Rule.MEMBER, _fleet)
    team.api("PUT", "/fleets/{fleet}", Rule.MEMBER, _save)
    team.api("DELETE", "/fleets/{fleet}", Rule.MEMBER, _remove)
    team.api("PUT", "/fleets/{fleet}/limit", Rule.ADMIN, _limit)
    team.api("POST", "/fleets/{fleet}/events", Rule.MEMBER, _send)
    team.api("GET", "/runs/{run}", Rule.MEMBER, _run)
    team.api("GET", "/runs/{run}/history", Rule.MEMBER, _history)
    team.api("POST", "/runs/{run}/stop", Rule.MEMBER, _stop)
    team.api("POST", "/runs/{run}/resume", Rule.MEMBER, _resume)
    for within in ("", "/fleets/{fleet}"):
        team.api("GET", f"{within}/runs", Rule.MEMBER, _runs)
        team.api("GET", f"{within}/memory", Rule.MEMBER, _findings)
        team.api("PUT", f"{within}/memory", Rule.MEMBER, _remember)
        team.api("DELETE", f"{within}/memory", Rule.MEMBER, _forget)


async def _fleets(call: Call) -> Any:
    return await call.team.read(lambda db: catalog.list_fleets(db, call.person.workspace))


async def _fleet(call: Call) -> Any:
    def read(db: sa.Connection) -> Any:
        fleet = catalog.find(db, call.person.workspace, _name(call))
        definition = catalog.definition_of(db, fleet, _number(call, "version"))
        return msgspec.structs.asdict(fleet) | {
            "definition": definition,
            "versions": catalog.list_versions(db, fleet),
            "spend": catalog.spending_of(db, [fleet])[0],
        }

    return await call.team.read(read)


async def _save(call: Call) -> Any:
    new, ignored = read_definition(await call.body(dict[str, Any]), call.person.is_admin)
    equipment.check(call.team.context.settings, call.person.workspace, new)
    fleet = await call.team.write(lambda db: catalog.save(db, call.person, _name(call), new))
    return msgspec.structs.asdict(fleet) | {"ignored": ignored}


async def _remove(call: Call) -> Any:
    fleet = await call.team.write(lambda db: catalog.remove(db, call.person, _name(call)))
    await off_loop(call.team.context.delete_owner, fleet.owner)


async def _limit(call: Call) -> Any:
    limit, where = (await call.body(NewLimit)).limit, (call.person.workspace, _name(call))
    await call.team.write(lambda db: set_limit(db, catalog.find(db, *where).owner, limit))


async def _send(call: Call) -> Any:
    if not (key := call.request.headers.get("idempotency-key")):
        raise InputError("an event needs an Idempotency-Key header, so that a retry runs only once")
    text = (await call.body(_Event)).text
    run, new = await call.team.write(lambda db: runs.start(db, call.person, _name(call), text, key))
    return web.json_response(msgspec.to_builtins(run), status=202 if new else 200)


async def _runs(call: Call) -> Any:
    which = call.person.workspace, call.request.match_info.get("fleet"), _number(call, "skip")
    return await call.team.read(lambda db: runs.newest(db, *which))


async def _run(call: Call) -> Any:
    def read(db: sa.Connection) -> Any:
        run = runs.find(db, call.person.workspace, _id(call))
        return msgspec.structs.asdict(run) | {"spent": runs.spent(db, run)}

    return await call.team.read(read)


async def _history(call: Call) -> Any:
    team, workspace = call.team, call.person.workspace
    run = await team.read(lambda db: runs.find(db, workspace, _id(call)))
    fleet = await team.read(lambda db: catalog.find(db, workspace, run.fleet))
    if not run.conversation:
        raise NotFound("the run has no history yet")
    request = await off_loop(team.context.history, run.conversation, owner=fleet.owner)
    return web.Response(body=request.encode(request.entries), content_type="application/json")


async def _stop(call: Call) -> Any:
    return await call.team.write(lambda db: runs.stop(db, call.person, _id(call)))


async def _resume(call: Call) -> Any:
    return await call.team.write(lambda db: runs.resume(db, call.person, _id(call)))


async def _findings(call: Call) -> Any:
    query = call.request.query.get("q", "")
    return await call.team.read(lambda db: memory.read(db, [_memory(db, call)], query))


async def _remember(call: Call) -> Any:
    new, author = await call.body(_Finding), call.person.name
    await call.team.write(lambda db: memory.save(db, _memory(db, call), new.key, new.text, author))


async def _forget(call: Call) -> Any:
    key = call.request.query.get("key")
    await call.team.write(lambda db: memory.forget(db, _memory(db, call), key))


def _memory(db: sa.Connection, call: Call) -> str:
    return memory.name_of(db, call.person.workspace, call.request.match_info.get("fleet"))


def _name(call: Call) -> str:
    return call.request.match_info["fleet"]


def _id(call: Call) -> str:
    return call.request.match_info["run"]


def _number(call: Call, name: str) -> int:
    text = call.request.query.get(name, "0")
    if not (text.isascii() and text.isdigit() and len(text) < 10):
        raise InputError(f"{name} must be a whole number")
    return int(text)
