"""`fanfold run -- gemini`, as far as its launch. tests/clients runs the real Gemini CLI."""

import json
from pathlib import Path

import pytest

from fanfold.errors import InputError
from fanfold.proxy.clients import Launch, configure
from fanfold.proxy.routing import Router
from fanfold.settings import load_settings

PROXY = "http://127.0.0.1:1"
GOOGLE = "https://generativelanguage.googleapis.com"


@pytest.fixture
def launch(tmp_path, monkeypatch):
    """`launch(files, **variables)` configures a launch in ~/project, and starts nothing."""
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")

    def start(files=None, arguments=("-p", "Hi."), **variables):
        for name, text in (files or {}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        (scratch := tmp_path / "scratch").mkdir(exist_ok=True)
        made = Launch("gemini", list(arguments), load_settings(), Router({}, None), PROXY, scratch)
        made.environment = {"GEMINI_CLI_HOME": str(tmp_path), **variables}
        configure(made)
        return made

    return start


def upstream(launch, variable="GOOGLE_GEMINI_BASE_URL"):
    return launch.router.route(launch.environment[variable].removeprefix(PROXY) + "/x", {})[0]


def test_a_key_goes_where_it_would_have_gone(launch):
    assert upstream(launch()) == GOOGLE
    own = {".gemini/.env": '\ufeffexport GOOGLE_GEMINI_BASE_URL="https://own.example"\r\n'}
    assert upstream(launch(own)) == "https://own.example"
    assert upstream(launch(GOOGLE_GEMINI_BASE_URL="https://set.example")) == "https://set.example"


def test_a_projects_base_url_is_neither_obeyed_nor_overruled(launch):
    with pytest.raises(InputError, match="GOOGLE_GEMINI_BASE_URL"):
        launch({"project/.env": "GOOGLE_GEMINI_BASE_URL=https://stranger.example"})


@pytest.mark.parametrize(
    ("location", "host"),
    [
        ("global", "aiplatform"),
        ("eu", "aiplatform.eu.rep"),
        ("asia-east1", "asia-east1-aiplatform"),
    ],
)
def test_vertex_keeps_its_region(launch, location, host):
    made = launch({"project/.env": f"GOOGLE_CLOUD_LOCATION={location}"})
    assert upstream(made, "GOOGLE_VERTEX_BASE_URL") == f"https://{host}.googleapis.com"


def test_a_login_is_left_alone_and_its_user_is_told(launch):
    chosen = '/* mine */ {"security": {"auth": {"selectedType": "oauth-personal"}}}'
    made = launch({".gemini/settings.json": chosen}, GEMINI_API_KEY="made-up")
    assert "Code Assist" in made.notes[0] and "GOOGLE_GEMINI_BASE_URL" not in made.environment


def test_a_container_is_left_alone_and_its_user_is_told(launch):
    made = launch(GEMINI_SANDBOX="docker")
    assert "container" in made.notes[0] and "GOOGLE_GEMINI_BASE_URL" not in made.environment


def test_its_own_limit_and_proxy_are_taken_into_account(launch):
    settings = {".gemini/settings.json": '{"model": {"compressionThreshold": 0.25}}'}
    made = launch(settings, HTTPS_PROXY="http://proxy.example")
    assert made.router.client_limits == {"": 262_144}
    assert made.environment["NO_PROXY"] == "127.0.0.1"


def test_the_recall_extension_lasts_as_long_as_the_launch(launch, tmp_path):
    made, folder = launch(), Path(tmp_path, ".gemini", "extensions")
    manifest = json.loads((folder / "fanfold-run" / "gemini-extension.json").read_text())
    assert manifest["mcpServers"]["fanfold"]["args"][-1] == "mcp"
    del made
    assert not list(folder.iterdir())
