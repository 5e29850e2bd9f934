"""A real model behind a real llama.cpp server. See docs/development.md for how to run it."""

import pytest
from narrative.test_llama import WINDOW, llama  # noqa: F401

from fanfold import Context
from support import prose

pytestmark = [pytest.mark.llama, pytest.mark.timeout(3600)]


def test_a_chat_continues_past_a_discovered_window(request, cli_process, folder, monkeypatch):
    monkeypatch.setenv("LLAMA_ARG_N_PREDICT", "12")
    url, _ = request.getfixturevalue("llama")
    told = ""
    for turn in range(6):
        flags = ["--resume"] if turn else ["--upstream", url]
        text = f"{prose(WINDOW // 5, turn)}\nName one plant."
        result = cli_process("chat", *flags, "--summary-enabled", "false", input=text)
        assert (result.status, bool(result.out.strip())) == (0, True), result.err
        told += result.err
    assert "Auto-compacted context" in told
    with Context.stored() as context:
        (conversation,) = context.conversations()
    assert (conversation.window, conversation.length) == (WINDOW, 12)
