"""The command line. Each module in `commands/` is one command."""

import gc
import sys
from collections.abc import Sequence


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None and sys.argv[1:] == ["status"]:
        from fanfold.status.quick import print_status

        if print_status():
            gc.freeze()  # spares the exit a collection
            return 0
    from fanfold.cli import app

    return app.main(argv)
