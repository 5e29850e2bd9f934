"""A folder's own settings, hooks and servers. They can run programs, so they need trust."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from fanfold.cli.terminal import complain, escape_controls, say
from fanfold.errors import InputError, why_unreadable
from fanfold.settings import Settings, home, make_home, override, replace_file, settings_path
from fanfold.settings.loading import load_for_project
from fanfold.settings.reading import check, read_text

SETTINGS, SERVERS = "fanfold.toml", ".mcp.json"


def settings_for(
    folder: Path, given: dict[str, Any], mcp_config: Path | None, trust: bool, may_ask: bool
) -> Settings:
    files = [folder / name for name in (SETTINGS, SERVERS) if (folder / name).is_file()]
    files = [file for file in files if file.resolve() != settings_path().resolve()]
    if files and not _is_trusted(folder, files, trust, may_ask):
        files = []
    own = next((file for file in files if file.name == SETTINGS), None)
    settings = load_for_project(own, given)
    servers = dict(load_for_project(None, {}).mcp_servers if own else ()) | dict(
        settings.mcp_servers
    )
    for file in (*(file for file in files if file.name == SERVERS), *filter(None, [mcp_config])):
        servers |= _read_servers(file)
    return override(settings, mcp_servers=servers) if servers else settings


def _is_trusted(folder: Path, files: list[Path], trust: bool, may_ask: bool) -> bool:
    """Trust covers the files as they were, so a pull that changes them asks again."""
    texts = {file.name: read_text(file) for file in files}
    digest = hashlib.sha256(json.dumps(texts).encode()).hexdigest()
    record, trusted = home() / "trusted.json", dict[str, str]()
    with suppress(OSError, ValueError, TypeError):
        trusted = dict(json.loads(record.read_bytes()))
    place = str(folder.resolve())
    if trusted.get(place) == digest:
        return True
    if not (trust or (may_ask and _ask(texts, changed=place in trusted))):
        complain(f"ignoring {' and '.join(texts)}: this folder is not trusted (--trust)")
        return False
    make_home()
    replace_file(record, json.dumps(trusted | {place: digest}, indent=1).encode())
    return True


def _ask(texts: dict[str, str], changed: bool) -> bool:
    for name, text in texts.items():
        say(f"{name}:")
        say("\n".join(f"  {line}" for line in text.splitlines() if line.strip()))
    since = "have changed since you trusted them, and " * changed
    question = f"\nThese {since}can run programs and choose where your messages and keys go."
    try:
        return input(escape_controls(f"{question}\nTrust this folder? [y/N] ")).lower() in (
            "y",
            "yes",
        )
    except EOFError:
        return False


def _read_servers(file: Path) -> dict[str, Any]:
    try:
        document = json.loads(read_text(file))
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{file} is not valid JSON: {why_unreadable(error)}") from error
    if not isinstance(document, dict) or document.get("mcpServers") is None:
        raise InputError(f'{file} has no "mcpServers"')
    return dict(check({"mcp_servers": document["mcpServers"]}, str(file))["mcp_servers"])
