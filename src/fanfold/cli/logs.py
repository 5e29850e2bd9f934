"""Where fanfold's log goes, and in which form. Credentials in it are masked."""

import json
import logging
import os
import time
import traceback
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from fanfold.cli.terminal import complain, escape_controls
from fanfold.settings import make_home

KEPT_LOGS = 20

log = logging.getLogger("fanfold")


class _Masked(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        from fanfold.secrets import mask

        record.exc_text = None  # another handler's
        return mask(super().format(record))

    def formatException(self, info: Any) -> str:
        """Format the frames and the type, without the message: it may quote a conversation."""
        frames = "".join(traceback.format_tb(info[2]))
        return f"Traceback (most recent call last):\n{frames}{type(info[1]).__qualname__}"


class _Text(_Masked):
    def format(self, record: logging.LogRecord) -> str:
        return escape_controls(super().format(record))


class _JsonLines(_Masked):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": super().format(record),
        }
        return json.dumps(line | getattr(record, "fields", {}))


def start_log(verbose: bool = False, file: Path | None = None) -> None:
    """Send the log to standard error, or to a file."""
    handler = logging.FileHandler(file, encoding="utf-8") if file else logging.StreamHandler()
    handler.setFormatter(_Text("%(asctime)s %(message)s", "%H:%M:%S"))
    log.handlers = [handler]
    log.setLevel(logging.DEBUG if verbose else logging.INFO)


def log_as_json() -> None:
    """Write the log, and the libraries' warnings, as JSON Lines."""
    for handler in filter(None, [*log.handlers, logging.lastResort]):
        handler.setFormatter(_JsonLines())


def log_to_home(verbose: bool) -> Path:
    """Send every library's log to a new file, for when a client has the terminal."""
    try:
        (folder := make_home() / "logs").mkdir(mode=0o700, exist_ok=True)
        for old in sorted(folder.glob("run-*.log"))[: 1 - KEPT_LOGS]:
            old.unlink(missing_ok=True)
        (path := folder / f"run-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}.log").touch(0o600)
    except OSError as error:
        complain(f"there will be no log: {error.strerror}")
        path = Path(os.devnull)
    start_log(verbose, path)
    logging.raiseExceptions = False  # or a full disk would be reported over the client's screen
    logging.lastResort = log.handlers[0]
    return path
