"""`list` and `usage` over many conversations, each in a new process."""

from suite import archives, timer
from suite.table import Row

from doors.commands import python
from fanfold import Context


def rows():
    for count in (100, 1_000, 10_000):
        with Context.stored() as context:
            archives.add_short(context, count)
        for command in ("list", "usage"):
            seconds = timer.typical(python, "-m", "fanfold", command)
            yield Row(command, "an archive", f"{count:,} conversations", seconds)
