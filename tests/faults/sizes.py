"""A test runs briefly with the others, and at length under `make soak`."""

import pytest


def rounds(quick, long):
    """Gives a test the argument `rounds`."""
    soak = pytest.param(long, marks=[pytest.mark.soak, pytest.mark.timeout(3600)], id="soak")
    return pytest.mark.parametrize("rounds", [pytest.param(quick, id="quick"), soak])
