"""A fold comes before the client would compact by itself."""

import pytest

from support import Conversation

CLAUDE = {"user-agent": "claude-cli/2.1.358 (external, cli)"}
CLAUDE_LOGIN = {**CLAUDE, "authorization": "Bearer sk-ant-oat01-made-up"}
CODEX = {"user-agent": "codex_exec/0.177.4", "originator": "codex_exec"}
CODEX_LOGIN = {**CODEX, "chatgpt-account-id": "made-up"}


def folds_at(serve, dialect, model, headers, **settings):
    proxy = serve(**settings)
    client = Conversation(dialect, proxy.url, model=model)
    client.headers |= headers
    client.ask("Hello.")
    return proxy.context.conversations()[0].due


@pytest.mark.parametrize(
    ("dialect", "model", "headers", "compacts_at"),
    [
        ("responses", "gpt-6.3-astra", CODEX_LOGIN, 244_800),
        ("responses", "gpt-6.2-sol", CODEX_LOGIN, 450_000),
        ("responses", "deepseek-v4-pro", CODEX, 244_800),
        ("responses", "gpt-6.2-sol", {"user-agent": "pi/1.11.0 (linux)"}, 255_616),
        ("messages", "claude-opus-4-6", CLAUDE_LOGIN, 167_000),
        ("messages", "claude-sonnet-4-6", CLAUDE, 167_000),
        ("messages", "claude-opus-5-6", CLAUDE_LOGIN, 367_000),
        ("messages", "claude-sonnet-4-5", {"user-agent": "opencode/1.19.5"}, 168_000),
        ("chat", "gemini-3.8-flash", {"user-agent": "GeminiCLI-tui/0.72.0/m (linux)"}, 524_288),
        ("chat", "gpt-5.6", {"agent-session-id": "1"}, 225_000),
    ],
)
def test_a_known_client(serve, dialect, model, headers, compacts_at):
    due = folds_at(serve, dialect, model, headers, budget=0)
    assert 0.8 * compacts_at < due < compacts_at - 20_000


@pytest.mark.parametrize(
    ("headers", "settings", "due"),
    [
        ({}, {}, 800_000),
        ({**CLAUDE, "anthropic-beta": "context-1m-2025-08-07"}, {}, 800_000),
        (CLAUDE, {"client_limit": 0}, 800_000),
        ({}, {"client_limit": "100k"}, 85_000),
    ],
)
def test_other_clients_and_a_chosen_limit(serve, headers, settings, due):
    model = "claude-opus-4-6"
    assert folds_at(serve, "messages", model, headers, budget=0, **settings) == due


def test_on_a_login_codex_never_sees_the_size_at_which_it_compacts(serve, provider):
    client = Conversation("responses", serve().url, model="gpt-6.3-astra").user("Go.")
    client.headers |= CODEX_LOGIN
    client.loop(provider, 14, tokens=18_000)
    assert provider.folds and 190_000 < max(r.tokens for r in provider.requests) < 220_000
