"""The size at which a known client compacts a conversation by itself, whatever the model takes."""

import re
from collections.abc import Mapping

from fanfold.models.names import canonical
from fanfold.models.traits import claude_release

CLAUDE_CODE_WINDOW = 200_000  # the least that it assumes
CLAUDE_CODE_RESERVE = 33_000  # it compacts this far below its window
CODEX_SHARE = 0.9  # of its window
PI_RESERVE = 16_384
OPENCODE_RESERVE = 32_000
GOOSE_SHARE, GOOSE_LIMIT = 0.8, 225_000
GEMINI_CLI_WINDOW, GEMINI_CLI_SHARE = 1_048_576, 0.5
_LARGE = 100_000  # a client seldom knows a smaller window, which is a local server's

_CODEX_WINDOWS = {
    **dict.fromkeys(("gpt-6-1-sol", "gpt-6-1-terra", "gpt-6-2-sol"), 500_000),
    "gpt-daybreak-red-latest": 372_000,
}
_GPT_WINDOW = 272_000  # Codex assumes it of any other model, and pi of the main GPT ones
_MAIN_GPT = re.compile(r"gpt-(5-[4-9]|[6-9](-\d)?)(-(astra|sol|terra|luna))?")


def find_client_limit(headers: Mapping[str, str], model: str, window: int) -> int | None:
    """By the client's default settings. None for an unknown client.

    `headers` has lower-case names.
    """
    agent = headers.get("user-agent", "").lower()
    if agent.startswith("claude-cli/") or "sk-ant-oat" in headers.get("authorization", ""):
        own = _claude_code_window(model, headers.get("anthropic-beta", ""))
        return min(own, max(window, CLAUDE_CODE_WINDOW)) - CLAUDE_CODE_RESERVE
    if agent.startswith(("pi/", "pi (")) and "chatgpt-account-id" not in headers:
        own = _GPT_WINDOW if _MAIN_GPT.fullmatch(canonical(model)) else window
        return own - PI_RESERVE if own >= _LARGE else None
    if agent.startswith("opencode/"):
        return window - OPENCODE_RESERVE if window >= _LARGE else None
    if agent.startswith("geminicli") or "proxy_client=geminicli" in agent:
        return int((window if "gemma" in model else GEMINI_CLI_WINDOW) * GEMINI_CLI_SHARE)
    codex = agent.startswith("codex") or headers.get("originator", "").lower().startswith("codex")
    if codex or "chatgpt-account-id" in headers:
        return int(_CODEX_WINDOWS.get(canonical(model), _GPT_WINDOW) * CODEX_SHARE)
    if "agent-session-id" in headers:
        return min(GOOSE_LIMIT, int(window * GOOSE_SHARE))
    return None


def _claude_code_window(model: str, betas: str) -> int:
    release = claude_release(model)
    if not release or "context-1m" in betas:
        return 1_000_000
    return 400_000 if release.version >= (4, 7) else CLAUDE_CODE_WINDOW
