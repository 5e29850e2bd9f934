"""One module a command, named like it: a Click `command`, or a `group` with subcommands.

`app.COMMANDS` lists them. `--help` imports them all, so they import the engine only
when they run.
"""
