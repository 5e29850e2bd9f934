"""Finds the files to read: named ones, those in folders, or the installed clients'."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from fanfold.errors import InputError
from fanfold.transcripts.formats.cline import TASK_FILE
from fanfold.transcripts.reading import read_transcripts
from fanfold.transcripts.refusals import NoConversationError
from fanfold.transcripts.transcript import Transcript

_SUFFIXES = (".json", ".jsonl", ".ndjson", ".gz", ".zst", ".db", ".sqlite", ".sqlite3")
_MAC_SETTINGS = "Library/Application Support"
_IGNORED_FOLDERS = (".git", "node_modules")


class File(NamedTuple):
    path: Path
    named: bool = True  # and not just come across in a folder
    size: int = 0

    def read(self) -> list[Transcript]:
        """Read its conversations. Having none is an error only for a named file."""
        try:
            return read_transcripts(self.path)
        except NoConversationError:
            if self.named:
                raise
            return []


def find_files(paths: Sequence[Path]) -> list[File]:
    """List each file once: a folder's own first, so that parents come before sub-agents."""
    found: dict[str, File] = {}
    for path in paths:
        for file in _walk(path) if os.path.isdir(path) else [File(path, size=_size(path))]:
            found.setdefault(os.path.realpath(file.path), file)
    return list(found.values())


def client_places() -> list[Path]:
    """Return the paths where the installed clients keep their transcripts."""
    home = Path.home()

    def place(variable: str, usual: Path) -> Path:
        return Path(os.environ.get(variable) or usual).expanduser()

    codex, data = place("CODEX_HOME", home / ".codex"), home / ".local/share"
    shared = place("XDG_DATA_HOME", data)
    root = os.environ.get("GOOSE_PATH_ROOT")
    goose = Path(root, "data") if root else shared / "goose"
    cline = place("CLINE_DATA_DIR", place("CLINE_DIR", home / ".cline") / "data")
    settings = place("XDG_CONFIG_HOME", home / ".config"), place("APPDATA", home / _MAC_SETTINGS)
    editors = [*(path for folder in settings for path in folder.glob("*")), *home.glob(".*/data")]
    places = [
        place("CLAUDE_CONFIG_DIR", home / ".claude") / "projects",
        codex / "sessions",
        codex / "archived_sessions",
        place("PI_CODING_AGENT_DIR", home / ".pi/agent") / "sessions",
        *sorted(shared.glob("opencode/opencode*.db")),
        *sorted(place("GEMINI_CLI_HOME", home).glob(".gemini/tmp/*/chats")),
        *sorted(place("CLINE_SESSION_DATA_DIR", cline / "sessions").glob("*/*.messages.json")),
        *sorted(cline.glob(f"tasks/*/{TASK_FILE}")),
        *sorted(task for editor in editors for task in _cline_tasks(editor)),
        goose / "sessions/sessions.db",
        data / "rousseau/sessions.db",
    ]
    if not (found := list(filter(os.path.exists, places))):
        raise InputError(
            "found no transcripts of Claude Code, Codex, pi, opencode, Gemini CLI, Cline, goose "
            "or rousseau: name a file or a folder"
        )
    return found


def _cline_tasks(editor: Path) -> Iterator[Path]:
    """List the tasks in the folder of VS Code, or of one of its forks or servers."""
    tasks = editor / "User/globalStorage/saoudrizwan.claude-dev/tasks"
    return tasks.glob(f"*/{TASK_FILE}") if os.path.isdir(tasks) else iter(())


def _walk(folder: Path) -> Iterator[File]:
    unlistable: list[OSError] = []
    for root, folders, names in os.walk(folder, onerror=unlistable.append):
        folders[:] = sorted(set(folders).difference(_IGNORED_FOLDERS))
        for path in (Path(root, name) for name in sorted(names)):
            # A client creates its file before it writes to it, and a pipe would never end.
            if path.suffix.lower() in _SUFFIXES and os.path.isfile(path) and (size := _size(path)):
                yield File(path, False, size)
    yield from (File(Path(error.filename), False) for error in unlistable)  # reading tells why


def _size(path: Path) -> int:
    return os.path.getsize(path) if os.path.isfile(path) else 0
