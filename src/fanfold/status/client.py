"""What a client tells its status line: Claude Code's JSON on standard input, and its variables."""

import json
import os
import re
import sys
import threading
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

from fanfold.session_ids import hash_session

# Set by the plug-in that supplies Claude Code's folds, so it shows that the plug-in has loaded.
PLUGIN_VARIABLE = "FOLDS_FROM_FANFOLD_PLUGIN"
# Set by the plug-in otherwise, to the address of the proxy that it came with.
PROXY_VARIABLE = "FOLDS_FROM_FANFOLD_AT"

_WAIT = 0.5  # seconds; a pipe that a script left open may never have anything in it
_MOST_BYTES = 1_000_000
_PROMPT = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


class ClientState(NamedTuple):
    session: str  # hashed
    tokens: int  # of the prompt that was answered last; 0 before the first reply
    window: int
    proxied: bool | None  # by its base URL; None if that doesn't tell
    has_plugin: bool


@cache  # standard input can be read only once
def read_client() -> ClientState | None:
    """None unless standard input names a session."""
    given = _piped_json()
    if not (isinstance(session := given.get("session_id"), str) and session):
        return None
    context = _table(given, "context_window")
    usage, agent = _table(context, "current_usage"), given.get("agent_id")
    return ClientState(
        session=hash_session(session, str(agent) if agent else None),
        tokens=sum(_number(usage, name) for name in _PROMPT),
        window=_number(context, "context_window_size"),
        proxied=_is_proxied(),
        has_plugin=os.environ.get(PLUGIN_VARIABLE) == "1",
    )


def _is_proxied() -> bool | None:
    if "CLAUDE_PROJECT_DIR" not in os.environ:
        return None
    base, proxy = os.environ.get("ANTHROPIC_BASE_URL"), os.environ.get(PROXY_VARIABLE)
    if not base or (proxy and not re.match(r"\w+://(127\.|localhost|\[::1])", base)):
        return False
    # Another address on this machine may be another fanfold's, and a cloud's switch overrules it.
    has_switch = any(name.startswith("CLAUDE_CODE_USE_") for name in os.environ)
    return True if proxy and base.startswith(f"{proxy}/") and not has_switch else None


def _piped_json() -> dict[str, Any]:
    found: dict[str, Any] = {}

    def read() -> None:
        data = b""
        with suppress(OSError, ValueError):
            while len(data) < _MOST_BYTES and (more := os.read(sys.stdin.fileno(), _MOST_BYTES)):
                data += more
                with suppress(ValueError, RecursionError):
                    value = json.loads(data)
                    found.update(value if isinstance(value, dict) else {})
                    break

    if sys.stdin and not sys.stdin.isatty():
        reader = threading.Thread(target=read, daemon=True)
        reader.start()
        reader.join(_WAIT)
    return found


def _table(source: dict[str, Any], key: str) -> dict[str, Any]:
    return value if isinstance(value := source.get(key), dict) else {}


def _number(source: dict[str, Any], key: str) -> int:
    return value if isinstance(value := source.get(key), int) and 0 < value < 10**12 else 0
