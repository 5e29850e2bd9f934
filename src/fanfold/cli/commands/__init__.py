"""One module a command, named like it: a function `command`, or a typer `app` with subcommands.

`--help` imports them all, so they import the engine only when they run.
"""
