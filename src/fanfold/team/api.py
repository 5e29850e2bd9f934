"""The JSON API for people, keys, spending and recall."""

from typing import Any

import msgspec
from aiohttp import web

from fanfold.team import actions, keys, people
from fanfold.team.people import Role
from fanfold.team.rules import Rule
from fanfold.team.spend import NewLimit
from fanfold.team.team import ApiRequest, Team


class _JoinBody(msgspec.Struct, forbid_unknown_fields=True):
    """The body of a request to redeem an invitation."""

    invitation: str


class _PersonBody(msgspec.Struct, forbid_unknown_fields=True):
    """The body of a request to invite a person."""

    name: str
    role: Role = "member"


class _RoleBody(msgspec.Struct, forbid_unknown_fields=True):
    """The body of a request to change a role."""

    role: Role


def add_api(team: Team) -> None:
    team.api("POST", "/join", Rule.PUBLIC, _join)
    team.api("GET", "/me", Rule.MEMBER, _me)
    team.api("GET", "/keys", Rule.MEMBER, _keys)
    team.api("POST", "/keys", Rule.MEMBER, _new_key)
    team.api("DELETE", "/keys/{key}", Rule.MEMBER, _revoke)
    team.api("GET", "/people", Rule.MEMBER, _people)
    team.api("POST", "/people", Rule.ADMIN, _invite)
    team.api("POST", "/people/{person}/invitation", Rule.ADMIN, _invite_again)
    team.api("PATCH", "/people/{person}", Rule.ADMIN, _change_role)
    team.api("DELETE", "/people/{person}", Rule.ADMIN, _remove)
    team.api("PUT", "/people/{person}/limit", Rule.ADMIN, _change_limit)
    team.api("PUT", "/limit", Rule.ADMIN, _change_limit)
    team.api("GET", "/spend", Rule.MEMBER, _spend)
    team.api("POST", "/recall", Rule.MEMBER, _recall)


async def _join(request: ApiRequest) -> Any:
    invitation = (await request.body(_JoinBody)).invitation
    if not (key := await request.team.write(lambda db: keys.redeem(db, invitation))):
        raise web.HTTPUnauthorized(text="this invitation is wrong, used or out of date.")
    return {"key": key}


async def _me(request: ApiRequest) -> Any:
    return request.person


async def _keys(request: ApiRequest) -> Any:
    return await request.team.read(lambda db: actions.visible_keys(db, request.person))


async def _new_key(request: ApiRequest) -> Any:
    return {"key": await request.team.write(lambda db: keys.issue(db, request.person.id))}


async def _revoke(request: ApiRequest) -> Any:
    id = request.http.match_info["key"]
    await request.team.write(lambda db: actions.revoke_key(db, request.person, id))


async def _people(request: ApiRequest) -> Any:
    return await request.team.read(lambda db: people.list_people(db, request.person.workspace))


async def _invite(request: ApiRequest) -> Any:
    new = await request.body(_PersonBody)
    made = await request.team.write(
        lambda db: actions.invite(db, request.person, new.name, new.role)
    )
    return {"person": made[0], "invitation": made[1]}


async def _invite_again(request: ApiRequest) -> Any:
    id = request.http.match_info["person"]
    made = await request.team.write(lambda db: actions.invite_again(db, request.person, id))
    return {"person": made[0], "invitation": made[1]}


async def _change_role(request: ApiRequest) -> Any:
    id, role = request.http.match_info["person"], (await request.body(_RoleBody)).role
    await request.team.write(lambda db: actions.change_role(db, request.person, id, role))


async def _remove(request: ApiRequest) -> Any:
    id = request.http.match_info["person"]
    await request.team.write(lambda db: actions.remove(db, request.person, id))


async def _change_limit(request: ApiRequest) -> Any:
    id, limit = request.http.match_info.get("person"), (await request.body(NewLimit)).limit
    await request.team.write(lambda db: actions.change_limit(db, request.person, id, limit))


async def _spend(request: ApiRequest) -> Any:
    return await request.team.read(lambda db: actions.visible_spend(db, request.person))


async def _recall(request: ApiRequest) -> Any:
    arguments, recall = await request.body(dict[str, Any]), request.team.context.arecall
    return {
        "text": await recall(arguments.get("handle", ""), arguments, owner=request.person.owner)
    }
