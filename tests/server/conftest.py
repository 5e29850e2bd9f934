import contextlib
from types import SimpleNamespace

import pytest

from fanfold import Context
from fanfold.server.plain import serving_plain
from support.doors import on_thread


@pytest.fixture
def serve_plain(provider, home):
    """`serve_plain(**settings)` starts what `fanfold serve` does, in this process."""
    with contextlib.ExitStack() as stack:

        def start(**settings):
            usual = {"upstream": provider.url, "budget": 3000, "summary": {"enabled": False}}
            context = stack.enter_context(Context.stored(**usual | settings))
            addresses = stack.enter_context(on_thread(serving_plain(context)))
            return SimpleNamespace(context=context, **addresses._asdict())

        yield start
