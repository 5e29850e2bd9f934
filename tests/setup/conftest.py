"""An empty home, with no client on the PATH. The vendors' addresses are paths on the provider."""

import os
from pathlib import Path

import pytest

from support.manager import Manager


@pytest.fixture
def user(tmp_path, monkeypatch, provider, home):
    for name in ("user", "project", "bin"):
        (tmp_path / name).mkdir()
    for name in [name for name in os.environ if name.startswith(("XDG_", "PI_", "OPENCODE_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("FANFOLD_OFFLINE", "1")
    monkeypatch.chdir(tmp_path / "project")
    vendors = ("openai", "anthropic", "chatgpt", "openrouter", "gemini")
    home.mkdir()
    named = "".join(f'{name} = "{provider.url}/{name}"\n' for name in vendors)
    (home / "fanfold.toml").write_text(f"[upstreams]\n{named}")
    return tmp_path / "user"


@pytest.fixture
def write(user):
    def write(name, text):
        (path := Path(user, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
        return path

    return write


@pytest.fixture
def manager(user, tmp_path):
    yield (running := Manager(tmp_path / "bin"))
    running("stop")


@pytest.fixture
def on(user, cli, closed_url):
    """Runs `fanfold on` with no service, at a port where nothing listens."""
    port = closed_url.rpartition(":")[2]
    return lambda *more: cli("on", "--yes", "--no-service", "--port", port, *more)
