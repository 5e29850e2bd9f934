"""The JSON API for people, keys, spending and recall."""

from typing import Any

import msgspec
from aiohttp import web

from fanfold.team import actions, keys, people
from fanfold.team.people import Role
from fanfold.team.rules import Rule
from fanfold.team.spend import NewLimit
from fanfold.team.team import Call, Team


class _Joining(msgspec.Struct, forbid_unknown_fields=True):
    invitation: str


class _NewPerson(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    role: Role = "member"


class _NewRole(msgspec.Struct, forbid_unknown_fields=True):
    role: Role


def add_api(team: Team) -> None:
    team.api("POST", "/join", Rule.PUBLIC, _join)
    team.api("GET", "/me", Rule.MEMBER, _me)
    team.api("GET", "/keys", Rule.MEMBER, _keys)
    team.api("POST", "/keys", Rule.MEMBER, _new_key)
    team.api("DELETE", "/keys/{key}", Rule.MEMBER, _revoke)
    team.api("GET", "/people", Rule.MEMBER, _people)
    team.api("POST", "/people", Rule.ADMIN, _invite)
    team.api("PATCH", "/people/{person}", Rule.ADMIN, _change_role)
    team.api("DELETE", "/people/{person}", Rule.ADMIN, _remove)
    team.api("PUT", "/people/{person}/limit", Rule.ADMIN, _change_limit)
    team.api("PUT", "/limit", Rule.ADMIN, _change_limit)
    team.api("GET", "/spend", Rule.MEMBER, _spend)
    team.api("POST", "/recall", Rule.MEMBER, _recall)


async def _join(call: Call) -> Any:
    invitation = (await call.body(_Joining)).invitation
    if not (key := await call.team.write(lambda db: keys.redeem(db, invitation))):
        raise web.HTTPUnauthorized(text="this invitation is wrong, used or out of date.")
    return {"key": key}


async def _me(call: Call) -> Any:
    return call.person


async def _keys(call: Call) -> Any:
    return await call.team.read(lambda db: actions.visible_keys(db, call.person))


async def _new_key(call: Call) -> Any:
    return {"key": await call.team.write(lambda db: keys.issue(db, call.person.id))}


async def _revoke(call: Call) -> Any:
    id = call.request.match_info["key"]
    await call.team.write(lambda db: actions.revoke_key(db, call.person, id))


async def _people(call: Call) -> Any:
    return await call.team.read(lambda db: people.list_people(db, call.person.workspace))


async def _invite(call: Call) -> Any:
    new = await call.body(_NewPerson)
    made = await call.team.write(lambda db: actions.invite(db, call.person, new.name, new.role))
    return {"person": made[0], "invitation": made[1]}


async def _change_role(call: Call) -> Any:
    id, role = call.request.match_info["person"], (await call.body(_NewRole)).role
    await call.team.write(lambda db: actions.change_role(db, call.person, id, role))


async def _remove(call: Call) -> Any:
    id = call.request.match_info["person"]
    await call.team.write(lambda db: actions.remove(db, call.person, id))


async def _change_limit(call: Call) -> Any:
    id, limit = call.request.match_info.get("person"), (await call.body(NewLimit)).limit
    await call.team.write(lambda db: actions.change_limit(db, call.person, id, limit))


async def _spend(call: Call) -> Any:
    return await call.team.read(lambda db: actions.visible_spend(db, call.person))


async def _recall(call: Call) -> Any:
    arguments, recall = await call.body(dict[str, Any]), call.team.context.arecall
    return {"text": await recall(arguments.get("handle", ""), arguments, owner=call.person.owner)}
