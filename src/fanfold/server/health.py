"""Liveness and readiness checks. They need no key, and say only yes or no."""

import asyncio

import sqlalchemy as sa
from aiohttp import web

from fanfold.concurrency import off_loop
from fanfold.engine import Context
from fanfold.errors import ArchiveError

_TIMEOUT = 3.0  # seconds


async def alive(_: web.Request) -> web.Response:
    return web.json_response({"alive": True})


async def ready(context: Context, _: web.Request) -> web.Response:
    try:
        async with asyncio.timeout(_TIMEOUT):
            await off_loop(_ping, context)
    except (ArchiveError, TimeoutError):
        return web.json_response({"ready": False}, status=503)
    return web.json_response({"ready": True})


def _ping(context: Context) -> None:
    with context.archive.reading() as db:
        db.scalar(sa.select(1))
