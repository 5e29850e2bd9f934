"""A server's share of the runs. DBOS hands them out, but can't tell that a server has died."""

import asyncio
import concurrent.futures
import logging
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import sqlalchemy as sa

from fanfold.archive.statements import insert
from fanfold.concurrency import off_loop
from fanfold.errors import ArchiveError
from fanfold.fleets import queue
from fanfold.fleets.running import carry_out
from fanfold.fleets.tables import workers
from fanfold.team.team import Team

log = logging.getLogger("fanfold")

BEAT = 2.0  # seconds
MOST_MISSED = 10


@asynccontextmanager
async def working(team: Team) -> AsyncIterator[None]:
    worker = _Worker(team)
    await team.write(worker.beat)
    url = await team.read(lambda db: db.engine.url)
    await off_loop(queue.launch, url, worker.id, lambda run, attempt: worker.work(run, attempt))
    watching = asyncio.create_task(worker.watch())
    try:
        yield
    finally:
        watching.cancel()
        await worker.leave()


class _Worker:
    def __init__(self, team: Team) -> None:
        self.id = secrets.token_hex(8)
        self._team, self._loop = team, asyncio.get_running_loop()
        self._tasks: set[asyncio.Task[None]] = set()
        self._leaving = False

    def work(self, run: str, attempt: int) -> None:
        """On a thread of DBOS."""
        try:
            if not self._leaving:
                return asyncio.run_coroutine_threadsafe(self._do(run, attempt), self._loop).result()
        except concurrent.futures.CancelledError:
            pass
        raise SystemExit  # DBOS records neither a result nor an error, so the run stays pending

    def beat(self, db: sa.Connection) -> dict[str, int | None]:
        """Every worker's count of beats."""
        new, more = insert(db, workers).values(id=self.id, beats=0), {"beats": workers.c.beats + 1}
        db.execute(new.on_conflict_do_update(index_elements=["id"], set_=more))
        return {row.id: row.beats for row in db.execute(workers.select())}

    async def watch(self) -> None:
        """Counts beats and not time: clocks differ, and in an outage nobody can beat."""
        before: dict[str, int | None] = {}
        missed: dict[str, int] = {}
        while True:
            try:
                now = await self._team.write(self.beat)
                missed = {id: missed.get(id, 0) + 1 for id in now if now[id] == before.get(id)}
                before = now
                for id in now:
                    if now[id] is None or missed.get(id, 0) >= MOST_MISSED:
                        await off_loop(self._take_over, id)
            except ArchiveError:
                before = {}
            except Exception:
                log.exception("The runs of a server that is gone could not be queued again.")
            await asyncio.sleep(BEAT)

    async def leave(self) -> None:
        """Its runs are saved, and the next server to look takes them."""
        self._leaving = True
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await off_loop(queue.shut_down)
        left = workers.update().filter_by(id=self.id).values(beats=None)
        with suppress(ArchiveError):
            await self._team.write(lambda db: db.execute(left))

    async def _do(self, run: str, attempt: int) -> None:
        if self._leaving:
            raise asyncio.CancelledError
        task = asyncio.create_task(carry_out(self._team, run, attempt))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        await task

    def _take_over(self, id: str) -> None:
        queue.take_back(id)
        with self._team.store.writing() as db:
            db.execute(workers.delete().filter_by(id=id))
