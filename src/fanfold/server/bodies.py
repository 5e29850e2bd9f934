"""Reads and writes the JSON of a server's own APIs."""

from typing import Any, TypeVar

import msgspec
from aiohttp import web

from fanfold.errors import InputError

T = TypeVar("T")


async def read_json(request: web.Request, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(await request.read(), type=kind)
    except (ValueError, RecursionError) as error:
        raise InputError(f"the body can't be read: {error}") from None


def json_response(value: Any) -> web.Response:
    return web.Response(body=msgspec.json.encode(value), content_type="application/json")
