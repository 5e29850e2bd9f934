"""Puts a gauge into words."""

import os
import time

from fanfold.phrases import ago, short
from fanfold.status.client import ClientState
from fanfold.status.reading import FoldSizes, Query, Reading, awaits_fold, missed_reply, read_latest

BYPASSED = "not through fanfold: nothing is folded"
NO_CONVERSATION = "no conversation yet"

_CELLS = 10
_FRESH = 60  # seconds for which a fold stands out
_GREEN, _YELLOW = "1;32", "1;33"


def describe(reading: Reading | None, coloured: bool = False) -> str:
    if not reading:
        return NO_CONVERSATION
    due = [f"folds at {short(reading.due)}"] if reading.due else []
    gauge = _gauge(reading.tokens, reading.window)
    return " · ".join([gauge, *due, _last_fold(reading.folds, coloured)])


def describe_session(query: Query, owner: str, client: ClientState) -> str:
    """The line for the session that it is shown in, whatever other sessions do."""
    reading = read_latest(query, owner, session=client.session)
    if client.has_plugin:  # fanfold sees no request, so the gauge is the client's
        gauge = [_gauge(client.tokens, client.window)] if client.tokens and client.window else []
        last = _last_fold(reading.folds if reading else [], True)
        return " · ".join([*gauge, "folds when Claude Code compacts", last])
    proxied = client.proxied
    if proxied is None and client.tokens:  # then its last reply tells
        proxied = bool(reading) and not missed_reply(query, owner, client.session, client.tokens)
    if proxied is False:
        return _coloured(BYPASSED, _YELLOW)
    if not reading:
        return "fanfold: no request yet"
    if awaits_fold(query, reading.id):
        ordered = _coloured("folds at the next request", _GREEN)
        return f"{_gauge(reading.tokens, reading.window)} · {ordered}"
    return describe(reading, True)


def _gauge(tokens: int, window: int) -> str:
    share = tokens / max(1, window)
    filled = min(_CELLS, round(share * _CELLS))
    return f"{'█' * filled}{'░' * (_CELLS - filled)} {share:.0%} {short(tokens)}/{short(window)}"


def _last_fold(folds: list[FoldSizes], coloured: bool) -> str:
    if not folds:
        return "no fold yet"
    before, after, at = folds[-1]
    text = f"fold {len(folds)}: {short(before)} → {short(after)}, {ago(at)}"
    return _coloured(text, _GREEN) if coloured and time.time() - at < _FRESH else text


def _coloured(text: str, colour: str) -> str:
    return text if os.environ.get("NO_COLOR") else f"\x1b[{colour}m{text}\x1b[0m"
