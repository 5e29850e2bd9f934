"""Runs each page's shell examples in bash. Its commands call back here, to save start-up time."""

import json
import os
import re
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import pytest

from support import Conversation, Raw, Result, wait_for
from support.manager import Manager

# Nothing else is on the PATH, so an example can't install, download or measure anything.
REAL = ("cat", "dirname", "env")
CLIENTS = ("claude", "codex")
STOOD_IN = ("curl", "git", "jq", "make", "openssl", "pip", "pytest", "uv", "python")
STOOD_IN += (".venv/bin/python", ".venv-recipes/bin/python")
CALL_BACK = """
set -euo pipefail
call() {
    local id=$BASHPID status
    printf '%s\\0' "$@" > calls/$id.words; env -0 > calls/$id.env; cat > calls/$id.in
    echo $id >&$ASK; read -r status <&$ANSWER; cat calls/$id.out; return $status
}
"""
LISTENING = {"serve": ["--port", "0", "--host", "127.0.0.1"], "ui": ["--port", "0", "--no-browser"]}


@contextmanager
def standard_input(path):
    earlier = os.dup(0)
    try:
        with path.open() as file, mock.patch("sys.stdin", file):
            os.dup2(file.fileno(), 0)
            yield
    finally:
        os.dup2(earlier, 0)
        os.close(earlier)


class Shell:
    def __init__(self, cli, upstreams, root):
        self._cli, self._upstreams, self._root = cli, upstreams, root

    def run(self, script):
        """What it printed."""
        (asked, ask), (answer, answers) = os.pipe(), os.pipe()
        functions = "".join(
            f'{name}() {{ call {name} "$@"; }}\n' for name in ("fanfold", *STOOD_IN)
        )
        given = {"PATH": os.path.abspath("bin"), "ASK": str(ask), "ANSWER": str(answer), "KEY": "k"}
        with open("printed", "w") as printed:
            bash = subprocess.Popen(
                [shutil.which("bash"), "-c", CALL_BACK + functions + script],
                env=os.environ | given,
                stdin=subprocess.DEVNULL,
                stdout=printed,
                pass_fds=(ask, answer),
            )
        os.close(ask)
        os.close(answer)
        with bash, open(asked) as calls, open(answers, "w", buffering=1) as statuses:
            for id in calls:
                print(self._answer(Path("calls", id.strip())), file=statuses)
        assert bash.returncode == 0
        return Path("printed").read_text()

    def _answer(self, call):
        def parts(suffix):
            return call.with_suffix(suffix).read_text().split("\0")[:-1]

        program, *words = parts(".words")
        if not (typed := call.with_suffix(".in")).stat().st_size:
            typed.write_text("y\n")
        if program == "fanfold":
            result = self._fanfold(words, dict(pair.split("=", 1) for pair in parts(".env")), typed)
            assert result.status == 0, (words, result.err)
        else:
            result = Result(0, self._stand_in(program, words, typed), "")
        call.with_suffix(".out").write_text(result.out)
        return result.status

    def _fanfold(self, words, variables, typed):
        """A server stops as soon as it listens, and every database is the one in the home."""
        variables = variables | self._upstreams | {"FANFOLD_DATABASE": ""}
        with (
            mock.patch.dict(os.environ, variables, clear=True),
            standard_input(typed),
            mock.patch("fanfold.proxy.server.until_stopped", mock.AsyncMock()),
        ):
            return self._cli(*words, *LISTENING.get(words[0], ()))

    def _stand_in(self, program, words, typed):
        if program == "make":
            assert f"\n{words[0]}:" in (self._root / "Makefile").read_text()
        elif program.endswith("python"):
            assert (self._root / words[0]).is_file()
        elif program == "jq":
            assert words[0].lstrip(".") in json.loads(typed.read_text())
        return {"openssl": "0123456789abcdef" * 3, "git": "+ a new line"}.get(program, "")


@pytest.fixture
def shell(page, cli, upstreams, root, folder, serve, provider):
    """In a folder with the files that the examples name, and with a conversation in the archive."""
    provider.routes["/v1/models"] = Raw(200, {"data": [{"id": "gpt-5.5"}]})
    proxy = serve(budget=3_000, log_requests=True, summary_enabled=False)
    task = "Look at apply_discount. Never touch the tests."
    Conversation("chat", proxy.url).user(task).work(30).send()
    wait_for(lambda: "fold 1" in cli("status").out)
    proxy.stop()

    request = json.dumps(json.loads((folder / "examples/session.json").read_text()))
    named = ["FILE", "request.json", "first.json", "second.json", "session.jsonl"]
    for name in [*named, ".claude/projects/a.json", ".local/state/goose/logs/llm_request.0.jsonl"]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(request)
    for name in ("calls", "bin"):
        (folder / name).mkdir()
    for name in REAL + CLIENTS:
        (folder / "bin" / name).symlink_to(shutil.which(name if name in REAL else "true"))
    turns_on = "fanfold on" in "".join(page.examples("sh", "shell-session"))
    manager = Manager(folder / "bin") if turns_on else None
    yield Shell(cli, upstreams, root)
    if manager:
        manager("stop")


@pytest.mark.languages("sh")
def test_commands_succeed(page, shell, folder):
    for definition in page.examples("yaml"):
        (folder / "triage.yaml").write_text(definition)
    shell.run("".join(page.examples("sh")))


@pytest.mark.languages("console")
def test_commands_print_what_is_shown(page, shell):
    def shape(text):
        """A gauge's figures and age depend on the conversation."""
        gauge = r"[█░]+|[\d.]+[k%]?(?: min ago)?|just now"
        return re.sub(gauge, "#", text) if "░" in text else text

    for example in page.examples("console"):
        command, _, shown = example.removeprefix("$ ").partition("\n")
        assert shape(shell.run(command)) == shape(shown)


@pytest.mark.languages("shell-session")
def test_the_commands_of_a_recorded_session_succeed(page, shell):
    """Its output came from a real agent's conversation, so it isn't compared."""
    typed = re.findall(r"^\$ (.*\n)", "".join(page.examples("shell-session")), re.MULTILINE)
    printed = shell.run("".join(typed))
    for phrase in ("Should you turn it on?", "is on for claude", "fold 1:", "m1 user", "is off."):
        assert phrase in printed and phrase in page.path.read_text("utf-8")
