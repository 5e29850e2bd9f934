import pytest

from fanfold import Context
from support.postgres import database, postgres  # noqa: F401


@pytest.fixture
def open_context(database, request):  # noqa: F811
    """Each call is like another server on the same archive."""

    def opened(**settings):
        context = Context(archive=database, **{"budget": 3000, **settings})
        request.addfinalizer(context.close)
        return context

    return opened


@pytest.fixture
def context(open_context):
    return open_context()
