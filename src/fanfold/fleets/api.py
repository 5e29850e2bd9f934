"""The JSON API for fleets, events, runs and memory."""

from typing import Any

import msgspec
import sqlalchemy as sa
from aiohttp import web

from fanfold.archive.spending import set_limit
from fanfold.concurrency import off_loop
from fanfold.console.site import query_number
from fanfold.errors import InputError
from fanfold.fleets import catalog, memory, resources, runs
from fanfold.fleets.definition import read_definition
from fanfold.team.errors import NotFound
from fanfold.team.rules import Rule
from fanfold.team.spend import NewLimit
from fanfold.team.team import ApiRequest, Team


class _EventBody(msgspec.Struct, forbid_unknown_fields=True):
    """The body of a request to send an event."""

    text: str


class _FindingBody(msgspec.Struct, forbid_unknown_fields=True):
    """The body of a request to save a finding."""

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


async def _fleets(request: ApiRequest) -> Any:
    return await request.team.read(lambda db: catalog.list_fleets(db, request.person.workspace))


async def _fleet(request: ApiRequest) -> Any:
    def read(db: sa.Connection) -> Any:
        fleet = catalog.find(db, request.person.workspace, _name(request))
        definition = catalog.definition_of(db, fleet, query_number(request.http, "version"))
        return msgspec.structs.asdict(fleet) | {
            "definition": definition,
            "versions": catalog.list_versions(db, fleet),
            "spend": catalog.spending_of(db, [fleet])[0],
        }

    return await request.team.read(read)


async def _save(request: ApiRequest) -> Any:
    new, ignored = read_definition(await request.body(dict[str, Any]), request.person.is_admin)
    resources.check(request.team.context.settings, request.person.workspace, new)
    fleet = await request.team.write(
        lambda db: catalog.save(db, request.person, _name(request), new)
    )
    return msgspec.structs.asdict(fleet) | {"ignored": ignored}


async def _remove(request: ApiRequest) -> Any:
    fleet = await request.team.write(lambda db: catalog.remove(db, request.person, _name(request)))
    await off_loop(request.team.context.delete_owner, fleet.owner)


async def _limit(request: ApiRequest) -> Any:
    limit, where = (await request.body(NewLimit)).limit, (request.person.workspace, _name(request))
    await request.team.write(lambda db: set_limit(db, catalog.find(db, *where).owner, limit))


async def _send(request: ApiRequest) -> Any:
    if not (key := request.http.headers.get("idempotency-key")):
        raise InputError("an event needs an Idempotency-Key header, so that a retry runs only once")
    text = (await request.body(_EventBody)).text
    run, new = await request.team.write(
        lambda db: runs.start(db, request.person, _name(request), text, key)
    )
    return web.json_response(msgspec.to_builtins(run), status=202 if new else 200)


async def _runs(request: ApiRequest) -> Any:
    which = (
        request.person.workspace,
        request.http.match_info.get("fleet"),
        query_number(request.http, "skip"),
    )
    return await request.team.read(lambda db: runs.newest(db, *which))


async def _run(request: ApiRequest) -> Any:
    def read(db: sa.Connection) -> Any:
        run = runs.find(db, request.person.workspace, _id(request))
        return msgspec.structs.asdict(run) | runs.balance(db, run)._asdict()

    return await request.team.read(read)


async def _history(request: ApiRequest) -> Any:
    team, workspace = request.team, request.person.workspace
    run = await team.read(lambda db: runs.find(db, workspace, _id(request)))
    fleet = await team.read(lambda db: catalog.find(db, workspace, run.fleet))
    if not run.conversation:
        raise NotFound("the run has no history yet")
    originals = await off_loop(team.context.history, run.conversation, owner=fleet.owner)
    return web.Response(body=originals.encode(originals.entries), content_type="application/json")


async def _stop(request: ApiRequest) -> Any:
    return await request.team.write(lambda db: runs.stop(db, request.person, _id(request)))


async def _resume(request: ApiRequest) -> Any:
    return await request.team.write(lambda db: runs.resume(db, request.person, _id(request)))


async def _findings(request: ApiRequest) -> Any:
    query = request.http.query.get("q", "")
    found = await request.team.read(lambda db: memory.read(db, [_memory(db, request)], query))
    return found[: memory.HITS] if query.strip() else found


async def _remember(request: ApiRequest) -> Any:
    new, author = await request.body(_FindingBody), request.person.name
    await request.team.write(
        lambda db: memory.save(db, _memory(db, request), new.key, new.text, author)
    )


async def _forget(request: ApiRequest) -> Any:
    key = request.http.query.get("key")
    await request.team.write(lambda db: memory.forget(db, _memory(db, request), key))


def _memory(db: sa.Connection, request: ApiRequest) -> str:
    return memory.name_of(db, request.person.workspace, request.http.match_info.get("fleet"))


def _name(request: ApiRequest) -> str:
    return request.http.match_info["fleet"]


def _id(request: ApiRequest) -> str:
    return request.http.match_info["run"]
