import os
import shlex
import subprocess
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from fanfold.cli.layout import paragraph
from fanfold.cli.stored import LOCAL, NEXT_REQUEST, AsJson, Database, Id, Owner, existing
from fanfold.cli.terminal import print_json, say
from fanfold.errors import FanfoldError, InputError
from fanfold.items import ref


def command(
    id: Id,
    edit: Annotated[
        bool, typer.Option("--edit", help="Open it, or an empty one, in $VISUAL or $EDITOR.")
    ] = False,
    as_json: AsJson = False,
    owner: Owner = LOCAL,
    database: Database = None,
) -> None:
    """Show or edit a conversation's narrative."""
    from fanfold.engine import controls

    with existing(database) as context:
        found = context.conversation(id, owner=owner)
        narrative = controls.summary(context.core, found)
        if edit:
            old = narrative.text.strip() if narrative else ""
            draft = edited(old)
            try:
                text = draft.read_text("utf-8-sig").strip()
                if text and text != old:
                    controls.edit_summary(context.core, found, text)
            except (FanfoldError, UnicodeError) as error:
                raise InputError(f"{error}; your text is in {draft}") from error
            draft.unlink()
            if text and text != old:
                paragraph(f"Saved. {NEXT_REQUEST} Later narratives keep what you wrote.")
            else:
                paragraph(f"Nothing was changed{'' if text else ': the text is empty'}.")
        elif as_json:
            print_json(narrative)
        elif narrative:
            author = "Edited by a person" if narrative.edited else "Written by a model"
            typer.secho(f"{author}, up to {ref(narrative.covers - 1)}:", dim=True, err=True)
            say(narrative.text)
        else:
            paragraph(
                f"There is no narrative yet. `fanfold compact {found.id}` asks for one, and "
                "--edit lets you write it."
            )


def edited(text: str) -> Path:
    """A private file with the text as the editor left it."""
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
