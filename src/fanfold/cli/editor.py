"""Lets the user change a text in their own editor."""

import os
import shlex
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from fanfold.errors import FanfoldError, InputError


def edit(text: str, save: Callable[[str], object]) -> bool:
    """Edit a text and `save` it if it changed. If saving fails, the error names the draft."""
    draft = _edited(text)
    try:
        if changed := (new := draft.read_text("utf-8-sig").strip()) not in ("", text):
            save(new)
    except (FanfoldError, UnicodeError) as error:
        raise InputError(f"{error}; your text is in {draft}") from error
    draft.unlink()
    return changed


def _edited(text: str) -> Path:
    """Run the editor on a private file with the text, and return that file."""
    editor = (
        os.environ.get("VISUAL") or os.environ.get("EDITOR") or ("vi", "notepad")[os.name == "nt"]
    )
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".md", delete=False) as file:
        file.write(f"{text}\n" if text else "")
    draft = Path(file.name)
    quoted = f'"{draft}"' if os.name == "nt" else shlex.quote(str(draft))
    # As for git, the variable is a command line, and may carry arguments.
    if status := subprocess.call(f"{editor} {quoted}", shell=True):
        draft.unlink(missing_ok=True)
        raise InputError(f"nothing was changed: the editor ({editor}) ended with status {status}")
    return draft
