"""The queue of runs, on DBOS. It holds a run's id and attempt, and nothing that anyone wrote."""

import logging
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from fanfold.errors import ArchiveError

if TYPE_CHECKING:
    from dbos import DBOSClient

CONCURRENCY = 16  # runs on one server
POLL = 1.0  # seconds

_NAME = "fanfold"
_VERSION = "1"  # fixed, so that a new release takes over the runs of the one before
_WORKFLOW = "run"


def enqueue(db: sa.Connection, run: str, attempt: int) -> None:
    """Queues a run when `db` commits."""
    _client(db.engine).enqueue_in_transaction(
        db,
        {"queue_name": _NAME, "workflow_name": _WORKFLOW, "app_version": _VERSION},
        run,
        attempt,
    )


def prepare(url: sa.URL) -> None:
    """Make the queue's tables, for a program that only puts runs in it."""
    from dbos import DBOS

    _redirect_log()
    try:
        DBOS.migrate(url.render_as_string(hide_password=False))
    except Exception as error:
        raise _failed(error) from None


def launch(url: sa.URL, worker: str, work: Callable[[str, int], None]) -> None:
    """Starts DBOS, which calls `work` on a thread for each run that this worker takes."""
    from dbos import DBOS, DBOSPortableJSONSerializer

    _redirect_log()
    on_connect = (
        [(_disable_autocheckpoint, "connect")] if url.get_backend_name() == "sqlite" else []
    )
    try:
        # With no key for its Conductor and no OTLP, DBOS talks to the database alone.
        DBOS(
            config={
                "name": _NAME,
                "system_database_url": url.render_as_string(hide_password=False),
                "application_version": _VERSION,
                "executor_id": worker,
                "serializer": DBOSPortableJSONSerializer(),
                "sys_db_pool_size": 4,
                "db_engine_kwargs": {"pool_events": on_connect},
                "use_listen_notify": False,
                "enable_otlp": False,
                "log_level": "ERROR",
            }
        )
        DBOS.workflow(name=_WORKFLOW, max_recovery_attempts=None)(work)
        DBOS.launch()
        DBOS.register_queue(_NAME, worker_concurrency=CONCURRENCY, polling_interval_sec=POLL)
    except Exception as error:
        shut_down()
        raise _failed(error) from None


def requeue(worker: str) -> None:
    """Queues the runs of a dead worker again."""
    from dbos import DBOS

    DBOS.recover_workflows([worker])


def shut_down() -> None:
    from dbos import DBOS

    DBOS.destroy(destroy_registry=True)
    _client.cache_clear()


@cache
def _client(engine: sa.Engine) -> "DBOSClient":
    from dbos import DBOSClient, DBOSPortableJSONSerializer

    return DBOSClient(
        system_database_engine=engine,
        application_name=_NAME,
        serializer=DBOSPortableJSONSerializer(),
        lazy=True,
        retry_connection_errors=False,
    )


def _disable_autocheckpoint(connection: Any, _: object) -> None:
    """Leaves checkpoints to `Archive.checkpoint`, which is safe on every SQLite."""
    connection.execute("PRAGMA wal_autocheckpoint=0")


def _redirect_log() -> None:
    """Sends DBOS's log through fanfold's, so that it is masked and formatted alike."""
    log = logging.getLogger("dbos")
    log.handlers, log.parent = [logging.NullHandler()], logging.getLogger("fanfold")
    log.propagate = True
    log.setLevel(logging.ERROR)


def _failed(error: Exception) -> ArchiveError:
    cause = str(getattr(error, "orig", None) or error).partition("\n")[0]
    return ArchiveError(f"the queue of runs can't be opened: {cause}")
