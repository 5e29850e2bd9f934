"""One module a command, named like it: a function `command`, or a typer `app` with subcommands.

`app.COMMANDS` lists them. `--help` imports them all, so they import the engine only
when they run.
"""
