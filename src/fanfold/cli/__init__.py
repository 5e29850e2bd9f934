"""The command line. Each module in `commands/` is one command."""

from fanfold.cli.app import main

__all__ = ["main"]
