"""Replicas of a team's server on one database."""

import contextlib
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))

from support.doors import Process
from support.team import populate


@contextlib.contextmanager
def cluster(replicas, upstream, database, *flags):
    """Yields the processes, and the people who may call them. The database must be empty."""
    with contextlib.ExitStack() as stack:
        serve = ("serve", "--team", "--port", 0, "--upstream", upstream, "--database", database)
        processes = [Process(*serve, *flags) for _ in range(replicas)]
        for process in processes:
            stack.callback(process.stop)
        yield processes, populate(database)
