"""Times each door on small, usual and tenfold inputs, and prints one table.

    python benchmarks/run.py [DOOR...] [--cpu]

The inputs are seeded sessions of a coding agent (suite/inputs.py), with 900 bytes to a message on
average. Each door runs in a process of its own, with an empty home folder, and its module in doors/
says what is timed. A command is timed from the start of its process. A first request or a first
opening is one sample. --cpu leaves out servers and the browser, so it says nothing about proxy and
console.
"""

import argparse
import importlib
import os
import platform
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

from suite import table

# By name, the module under doors/ and its function.
DOORS = {
    "proxy": ("proxy", "rows"),
    "proxy-recall": ("proxy_recall", "rows"),
    "library": ("library", "rows"),
    "sdk": ("sdk", "rows"),
    "recall": ("recall", "rows"),
    "start": ("commands", "start"),
    "compact": ("commands", "compact"),
    "replay": ("commands", "replay"),
    "import": ("commands", "import_"),
    "readers": ("commands", "readers"),
    "inspect": ("commands", "inspect"),
    "show": ("commands", "show"),
    "list": ("listing", "rows"),
    "setup": ("setup", "rows"),
    "size": ("size", "rows"),
    "status": ("status", "rows"),
    "chat": ("chat", "rows"),
    "console": ("console", "rows"),
}
ONLY_BY_NAME = {"million": ("recall", "million")}


def time_door(module: str, function: str) -> list[table.Row]:
    """It runs in a process of its own, with an empty home and none of the user's settings."""
    for name in [name for name in os.environ if name.startswith("FANFOLD_") or "API_KEY" in name]:
        del os.environ[name]
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(FANFOLD_HOME=home, FANFOLD_OFFLINE="1")
        os.chdir(home)
        return list(getattr(importlib.import_module(f"doors.{module}"), function)())


def main() -> None:
    every = DOORS | ONLY_BY_NAME
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("doors", nargs="*", metavar="DOOR", help=", ".join(every))
    parser.add_argument(
        "--cpu",
        action="store_true",
        help="on a busy machine, count processor time, which leaves out that of servers",
    )
    options = parser.parse_args()
    if unknown := [name for name in options.doors if name not in every]:
        parser.error(f"there is no door {unknown[0]!r}: choose from {', '.join(every)}")
    os.environ["BENCH_CPU"] = "1" if options.cpu else ""
    began, load = time.monotonic(), os.getloadavg()[0]
    print(table.head(), flush=True)
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for name in options.doors or DOORS:
            print(*table.lines(pool.submit(time_door, *every[name]).result()), sep="\n", flush=True)
    print(
        f"\n{'Processor' if options.cpu else 'Wall-clock'} times on {os.cpu_count()} cores "
        f"({platform.machine()}, {sys.platform}, Python {platform.python_version()}). The run "
        f"began at a load average of {load:.1f} and took {time.monotonic() - began:.0f} s."
    )


if __name__ == "__main__":
    main()
