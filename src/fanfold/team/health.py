"""What a load balancer asks. Neither answer needs a key, or says more than yes or no."""

import asyncio

import sqlalchemy as sa
from aiohttp import web

from fanfold.engine.context import Context
from fanfold.engine.waiting import off_loop
from fanfold.errors import ArchiveError

_PATIENCE = 3.0  # seconds


async def alive(_: web.Request) -> web.Response:
    return web.json_response({"alive": True})


async def ready(context: Context, _: web.Request) -> web.Response:
    try:
        async with asyncio.timeout(_PATIENCE):
            await off_loop(context.core.journal.read, lambda db: db.scalar(sa.select(1)))
    except (ArchiveError, TimeoutError):
        return web.json_response({"ready": False}, status=503)
    return web.json_response({"ready": True})
