"""Says why a file isn't read: what it is instead, and what to do where there is a cure."""

import codecs
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from fanfold.errors import InputError
from fanfold.transcripts.records import Database, Records

_SHOWN = 6  # names of fields or tables
_BASE_MEMORY, _MEMORY_PER_BYTE = 130 << 20, 6  # about what a replay takes at its peak
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
_SIGNATURES = {
    b"PK\3\4": "a ZIP archive: unpack it first",
    b"BZh": "compressed with bzip2: unpack it first",
    b"\xfd7zXZ": "compressed with xz: unpack it first",
    b"7z\xbc\xaf": "a 7z archive: unpack it first",
    b"\x1f\x8b": "compressed twice: unpack it first",
    b"%PDF": "a PDF: it isn't JSON",
    b"PAR1": "a Parquet table: save it as JSON Lines",
    b"version https://git-lfs": "a Git LFS pointer: run `git lfs pull`",
    codecs.BOM_UTF16_LE: "text in UTF-16: save it as UTF-8",
    codecs.BOM_UTF16_BE: "text in UTF-16: save it as UTF-8",
}
_TAR = slice(257, 262)
# By the fields of their first record.
_OTHER_CONVERSATIONS = {
    ("mapping", "title"): "a ChatGPT export",
    ("chat_messages",): "a claude.ai export",
    ("conversations",): "a data set of conversations, such as ShareGPT",
    ("from", "value"): "a ShareGPT conversation",
    ("requests", "responderUsername"): "a Copilot Chat export",
    ("kind", "parts"): "a list of Pydantic AI's messages",
}
_COMPANIONS = {
    ("ts", "say"): "Cline's record of its display: name api_conversation_history.json beside it",
    ("source_message_count",): "Cline's latest compaction: name the .messages.json beside it",
    ("messageId", "sessionId", "message"): "Gemini CLI's list of prompts: name its chats folder",
    ("sessionID", "role", "time"): "a piece of opencode's old storage: use `opencode export`",
}


class NoConversationError(InputError):
    """The file can be read, but holds something else. In a folder it is passed over."""


def refuse_other_bytes(data: bytes) -> None:
    if what := next((what for start, what in _SIGNATURES.items() if data.startswith(start)), ""):
        raise InputError(f"it is {what}")
    if data[_TAR] == b"ustar" and b"\0" in data[:100]:
        raise InputError("it is a tar archive: unpack it first")


def refuse_past_memory(size: int) -> None:
    """Refuse ahead of time, since compiled libraries crash where Python raises `MemoryError`."""
    limits = []
    if sys.platform == "linux":
        import resource

        limits += [resource.getrlimit(of)[0] for of in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
        with suppress(OSError, ValueError):
            limits.append(int(_CONTAINER_LIMIT.read_text()))
    needed = _BASE_MEMORY + _MEMORY_PER_BYTE * size
    if exceeded := [limit for limit in limits if 0 < limit < needed]:
        raise InputError(
            f"it is too large for the memory: it needs about {needed >> 20:,} MB, and this "
            f"process may have {min(exceeded) >> 20:,} MB"
        )


def refuse_companion(record: Any) -> None:
    """Refuse a file that a client keeps beside its conversations, and that may look like one."""
    if what := _look_up(_COMPANIONS, record):
        raise NoConversationError(f"it is {what}")


def unknown_records(records: Records) -> InputError:
    first = next((value for value, _ in records if isinstance(value, dict | list)), None)
    if first is None and not records.document:
        return InputError(f"not a conversation: it isn't JSON in UTF-8 ({records.opening!r}…)")
    if what := _look_up(_OTHER_CONVERSATIONS, first):
        return InputError(f"it is {what}, a format that fanfold doesn't read")
    if records.document and not records.document.value:
        return NoConversationError("not a conversation: it has no messages")
    if not records.document and records.skipped:  # such as source code with a line of JSON
        return NoConversationError("not a conversation: some of it isn't JSON, and none a message")
    if not isinstance(first, dict):
        return NoConversationError("not a conversation: its JSON is a list of values, not messages")
    return NoConversationError(
        f'its JSON is in no format that fanfold reads: it has no "role" or "messages", '
        f"but {names(list(first))}"
    )


def unknown_database(database: Database) -> InputError:
    query = "SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY name"
    tables = [row["name"] for row in database.rows(query)]
    return NoConversationError(
        f"the database is not opencode's, goose's or rousseau's: its tables are {names(tables)}"
    )


def names(found: list[str]) -> str:
    shown = ", ".join(f"{name[:40]!r}" for name in found[:_SHOWN])
    return (shown or "none") + (" and more" if len(found) > _SHOWN else "")


def _look_up(table: dict[tuple[str, ...], str], record: Any) -> str:
    fields = record if isinstance(record, dict) else {}
    return next((what for own, what in table.items() if all(name in fields for name in own)), "")
