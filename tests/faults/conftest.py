import pytest

from support.crashes import no_crash  # noqa: F401


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    monkeypatch.setenv("FANFOLD_OFFLINE", "1")
