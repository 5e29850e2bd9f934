"""Deleting conversations from every place that has their text: memory, the archive and the logs."""

from collections.abc import Sequence
from contextlib import nullcontext, suppress
from typing import TYPE_CHECKING

from fanfold.archive.deleting import run_erasure
from fanfold.archive.erasure import Erasure, stored_links
from fanfold.archive.records import Deleted
from fanfold.engine.state.request_log import scrubbing_log, tag
from fanfold.settings import home

if TYPE_CHECKING:
    from fanfold.engine.core import Core

# Logs that earlier releases wrote quote a narrative after these words.
_QUOTING = b"Removed from the narrative, for naming what occurs nowhere in the conversation: "


def delete(core: "Core", erasure: Erasure) -> Deleted:
    def stored(links: Sequence[bytes]) -> set[bytes]:
        return core.journal.read(lambda db: stored_links(db, links))

    logged = core.settings.log_requests or not core.archive.in_memory
    try:
        with scrubbing_log(tag(core.archive), stored) if logged else nullcontext():
            run_erasure(core.archive, erasure)
    finally:
        gone = set(erasure.deleted.conversations)
        core.threads.forget(lambda thread: thread.conversation in gone)
        core.journal.note_deletion()
    if not core.archive.in_memory:
        _blank_quotes()
    return erasure.deleted


def _blank_quotes() -> None:
    """In place, and at the same length: a program may still be appending."""
    for path in (home() / "logs").glob("run-*.log"):
        with suppress(FileNotFoundError), open(path, "rb") as log:
            for line in log:
                if quote := line.partition(_QUOTING)[2].strip():
                    with open(path, "r+b") as same:
                        same.seek(log.tell() - len(line) + line.rindex(quote))
                        same.write(b" " * len(quote))
