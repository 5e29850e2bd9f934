"""The status line, as a client runs it: a new process, with the session's JSON on its input."""

import json
import subprocess
import sys

from suite import archives, inputs, timer
from suite.table import Row

from fanfold import Context
from fanfold.dialects import CHAT, Endpoint
from fanfold.upstream import Upstream

SESSION = "timed"


def rows():
    state = {"session_id": SESSION, "context_window": {"current_usage": {"input_tokens": 9}}}
    for count in (100, 1_000, 10_000):
        with Context.stored() as context:
            archives.add_short(context, count)
            exchange = context.exchange(Endpoint(CHAT), Upstream(headers={"session-id": SESSION}))
            request = inputs.request("chat", inputs.history("chat", 2_000))
            exchange.prepare(json.dumps(request).encode())
            exchange.close()
        assert "fold 1" in python(state, "-m", "fanfold", "status")
        bare = timer.typical(python, state, "-c", "")
        seconds = timer.typical(python, state, "-m", "fanfold", "status")
        yield Row("status", "a session", f"{count:,} conversations", seconds, bare, "bare Python")


def python(given, *arguments):
    command = [sys.executable, *arguments]
    return subprocess.check_output(command, input=json.dumps(given), text=True)
