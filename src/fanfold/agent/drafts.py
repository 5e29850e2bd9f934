"""Checkpoints a turn's draft in the archive."""

import asyncio
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from fanfold.agent.calling import Estimate, run_to_completion
from fanfold.archive.database import Archive
from fanfold.archive.drafts import Draft, book_call, save_draft
from fanfold.concurrency import off_loop
from fanfold.errors import ArchiveError

_INTERVAL = 0.25  # seconds between two writes, and so the most text that a crash can lose
_LONGEST_INTERVAL = 2.0  # while no text comes, since the call's cost still grows


def book_crashed_call(archive: Archive, conversation: str, call: str) -> None:
    with archive.writing() as db:
        book_call(db, conversation, call)


class DraftCheckpoint:
    """Keeps one draft stored while a reply is streamed or a tool call waits for approval."""

    def __init__(self, archive: Archive, conversation: str | None, position: int) -> None:
        self._archive, self._conversation = archive, conversation
        self._draft: Draft | None = Draft(position)
        self._changed = asyncio.Event()
        self._stored = False
        self._estimate: Estimate = lambda later: None
        self._writing = threading.Lock()  # a cancelled write goes on in its thread

    @asynccontextmanager
    async def streaming(self) -> AsyncIterator[None]:
        """Writes each `update` in the background. Save the reply before leaving this."""
        writer = asyncio.create_task(self._write_changes())
        try:
            yield
        finally:
            writer.cancel()
            with suppress(ArchiveError):  # the next message outdates it anyway
                await self._remove()

    async def asking(self, approve: Callable[[], Awaitable[bool]]) -> bool:
        """Records that a call has not run, for as long as its approval takes.

        Raises `ArchiveError` if the record can't be removed, since the call must then not run.
        """
        self.update(unapproved=True)
        with suppress(ArchiveError):
            await off_loop(self._write)
        answer = await approve()  # if this raises, the record stays true
        await self._remove()
        return answer

    def update(self, **fields: Any) -> None:
        self._draft = self._draft and replace(self._draft, **fields)
        self._changed.set()

    def track_cost(self, estimate: Estimate) -> None:
        """Keeps the cost of the call that is being sent in the draft too."""
        self._estimate = estimate
        self._changed.set()

    async def _write_changes(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_LONGEST_INTERVAL):
                    await self._changed.wait()
            self._changed.clear()
            with suppress(ArchiveError):
                await off_loop(self._write)
            await asyncio.sleep(_INTERVAL)

    async def _remove(self) -> None:
        self._draft = None
        await run_to_completion(lambda: None, self._write)

    def _write(self) -> None:
        with self._writing:
            if (id := self._conversation) and ((draft := self._draft) or self._stored):
                if draft and (call := self._estimate(_LONGEST_INTERVAL)):
                    draft = replace(draft, call=msgspec.json.encode(call).decode())
                with self._archive.writing() as db:
                    save_draft(db, id, draft)
                self._stored = bool(draft)
