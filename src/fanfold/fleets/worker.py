"""Executes a server's share of the runs, and requeues a dead server's, which DBOS can't detect."""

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
from fanfold.fleets.runner import execute_run
from fanfold.fleets.tables import workers
from fanfold.team.team import Team

log = logging.getLogger("fanfold")

HEARTBEAT_SECONDS = 2.0  # seconds
MOST_MISSED = 10


@asynccontextmanager
async def working(team: Team) -> AsyncIterator[None]:
    worker = _Worker(team)
    await team.write(worker.heartbeat)
    url = await team.read(lambda db: db.engine.url)
    await off_loop(queue.launch, url, worker.id, lambda run, attempt: worker.work(run, attempt))
    watching = asyncio.create_task(worker.watch())
    try:
        yield
    finally:
        watching.cancel()
        await worker.shut_down()


class _Worker:
    """Takes runs from the queue, sends heartbeats and watches those of other servers."""

    def __init__(self, team: Team) -> None:
        self.id = secrets.token_hex(8)
        self._team, self._loop = team, asyncio.get_running_loop()
        self._tasks: set[asyncio.Task[None]] = set()
        self._stopping = False

    def work(self, run: str, attempt: int) -> None:
        """Executes a run on the event loop. DBOS calls this on one of its threads."""
        try:
            if not self._stopping:
                return asyncio.run_coroutine_threadsafe(
                    self._execute(run, attempt), self._loop
                ).result()
        except concurrent.futures.CancelledError:
            pass
        raise SystemExit  # DBOS records neither a result nor an error, so the run stays pending

    def heartbeat(self, db: sa.Connection) -> dict[str, int | None]:
        """Records a heartbeat, and returns every worker's count of them."""
        new, more = insert(db, workers).values(id=self.id, beats=0), {"beats": workers.c.beats + 1}
        db.execute(new.on_conflict_do_update(index_elements=["id"], set_=more))
        return {row.id: row.beats for row in db.execute(workers.select())}

    async def watch(self) -> None:
        """Requeues the runs of workers whose heartbeats have stopped.

        It counts beats and not time: clocks differ, and in an outage nobody can beat.
        """
        before: dict[str, int | None] = {}
        missed: dict[str, int] = {}
        while True:
            try:
                now = await self._team.write(self.heartbeat)
                missed = {id: missed.get(id, 0) + 1 for id in now if now[id] == before.get(id)}
                before = now
                for id in now:
                    if now[id] is None or missed.get(id, 0) >= MOST_MISSED:
                        await off_loop(self._take_over, id)
            except ArchiveError:
                before = {}
            except Exception:
                log.exception("The runs of a server that is gone could not be queued again.")
            await asyncio.sleep(HEARTBEAT_SECONDS)

    async def shut_down(self) -> None:
        """Saves this worker's runs, and leaves them for another server to take."""
        self._stopping = True
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await off_loop(queue.shut_down)
        left = workers.update().filter_by(id=self.id).values(beats=None)
        with suppress(ArchiveError):
            await self._team.write(lambda db: db.execute(left))

    async def _execute(self, run: str, attempt: int) -> None:
        if self._stopping:
            raise asyncio.CancelledError
        task = asyncio.create_task(execute_run(self._team, run, attempt))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        await task

    def _take_over(self, id: str) -> None:
        queue.requeue(id)
        with self._team.store.writing() as db:
            db.execute(workers.delete().filter_by(id=id))
