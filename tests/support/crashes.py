"""Fanfold hides its own faults from clients, so tests have to look for them in the log."""

import logging

import pytest


@pytest.fixture(autouse=True)
def no_crash(caplog):
    """Holds for every test under a conftest that imports it."""
    yield
    crashes = [record for record in caplog.get_records("call") if record.exc_info]
    assert not crashes, "\n".join({logging.Formatter().format(crash) for crash in crashes})
