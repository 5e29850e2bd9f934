"""Real agents, each in an empty home, where nothing but loopback can be reached."""

import os
import shutil
import socket
import subprocess

import pytest

from support.agents import NOTES, note
from support.conversation import KEY
from support.tmux import Tmux


@pytest.fixture
def start(tmp_path, home, provider):
    """`start(agent, *command)` runs a command in a small project, as the agent's user."""
    # A client that ignores a setting falls back to its vendor's host.
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.skip("real agents run only in a network namespace: use make test-clients")
    user, project = tmp_path / "user", tmp_path / "project"
    user.mkdir()
    subprocess.run(["git", "init", "--quiet", project], check=True)
    for number in range(NOTES):
        (project / f"note{number}.txt").write_text(note(number))

    def settle_in(agent):
        """Writes the agent's files, and returns its environment."""
        if not shutil.which(agent.name):
            pytest.skip(f"{agent.name} is not on the PATH")
        for name, content in agent.files.items():
            if not (path := user / name).exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(content.replace("$URL", provider.url))
        environment = {name: os.environ[name] for name in ("PATH", "FANFOLD_HOME")}
        environment |= {"HOME": str(user), "FANFOLD_OFFLINE": "1"}
        environment |= {"ANTHROPIC_API_KEY": KEY, "OPENAI_API_KEY": KEY}
        environment |= {k: v.replace("$URL", provider.url) for k, v in agent.variables.items()}
        return {name: value for name, value in environment.items() if value}

    def run(agent, *command):
        done = subprocess.run(
            command,
            cwd=project,
            env=settle_in(agent),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, f"{provider.invalid}\n{done.stdout}\n{done.stderr}"
        return done

    run.user, run.project, run.settle_in = user, project, settle_in
    return run


@pytest.fixture
def screens(start, tmp_path):
    """`screens(agent, *command)` starts a command in a new pane, beside those before it."""
    if not shutil.which("tmux"):
        pytest.skip("tmux is not on the PATH")
    with Tmux(start.project) as tmux:
        yield lambda agent, *command: tmux.pane(command, start.settle_in(agent))
