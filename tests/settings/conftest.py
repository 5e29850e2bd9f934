import pytest


@pytest.fixture
def file(home):
    """The settings file, in a home that exists."""
    home.mkdir()
    return home / "fanfold.toml"


@pytest.fixture(autouse=True)
def goose_config(home, tmp_path, monkeypatch):
    """Where goose would keep its config.yaml."""
    monkeypatch.setenv("GOOSE_PATH_ROOT", str(tmp_path))
    (tmp_path / "config").mkdir()
    return tmp_path / "config" / "config.yaml"
