import json
from pathlib import Path
from typing import Any

import click

from fanfold.cli import options
from fanfold.cli.terminal import complain, print_json, say
from fanfold.settings import (
    Settings,
    load_settings,
    overriding_variable,
    printable,
    save_settings,
    settings_path,
)
from fanfold.settings.plausible import refuse_slips, slips

name_argument = click.argument("name", help="A setting, such as budget or summary.model.")


@options.with_settings()
@click.group("config", invoke_without_command=True)
@options.as_json
@click.pass_context
def group(context: click.Context, given: dict[str, Any], as_json: bool) -> None:
    """Show each setting and where its value came from, or change the settings file."""
    if context.invoked_subcommand:
        return
    settings = load_settings(**given)
    rows = {name: _in_force(settings, name) for name in settings.names()}
    if as_json:
        print_json({name: {"value": v, "source": source} for name, (v, source) in rows.items()})
        return
    path = settings_path()
    say(f"Settings file: {path}{'' if path.exists() else ' (not there yet)'}\n")
    name_width, source_width = max(map(len, rows)), max(len(s) for _, s in rows.values())
    for name, (value, source) in rows.items():
        say(f"{name:{name_width}}  {source:{source_width}}  {_written(value)}")
    for slip in slips({name: value for name, (value, _) in rows.items()}).values():
        complain(slip)


@group.command("set", context_settings={"ignore_unknown_options": True})
@name_argument
@click.argument("value")
def set_value(name: str, value: str) -> None:
    """Save a value in the settings file."""
    refuse_slips({name: value})
    _save({name: value})


@group.command()
@name_argument
def unset(name: str) -> None:
    """Remove a value from the settings file."""
    _save({name: None})


@group.command("path")
def print_path() -> None:
    """Print where the settings file is."""
    say(str(settings_path()))


@group.command("import")
@click.argument(
    "file", type=options.PATH, help="A settings file of goose, rousseau or agentsfleet."
)
@click.option("--dry-run", is_flag=True, help="Save nothing.")
def import_file(file: Path, dry_run: bool) -> None:
    """Translate another tool's settings into the settings file, and list what has no equivalent."""
    from fanfold.settings.foreign import translate_file

    result = translate_file(file)
    values = {"preset": result.preset} | result.values
    replaced = {} if dry_run else save_settings(values)
    say(f"{'Would save' if dry_run else 'Saved'} in {settings_path()}:")
    for name, value in values.items():
        notes = [f"from {result.keys[name]}"] if name in result.keys else []
        notes += [f"was {_written(replaced[name])}"] if name in replaced else []
        line = f"{name} is the preset's" if value is None else f"{name} = {_written(value)}"
        say(f"  {line}  ({'; '.join(notes)})" if notes else f"  {line}")
    if values.get("enabled") is False:
        say("Folding is off, as it was there. `fanfold config unset enabled` turns it on.")
    if result.left:
        say("Not translated:")
    for key, reason in result.left.items():
        say(f"  {key}: {reason}")


def _save(change: dict[str, Any]) -> None:
    replaced = save_settings(change)
    was = "".join(f" (was {_written(printable(n, v))})" for n, v in replaced.items())
    say(f"Saved in {settings_path()}{was}")
    for variable in filter(None, map(overriding_variable, change)):
        say(f"{variable} is set, and wins over the file.")


def _in_force(settings: Settings, name: str) -> tuple[Any, str]:
    value, source = settings.value(name), settings.source(name)
    if name == "budget" and value and not settings.effective_budget:
        return 0, "off: threshold is set"
    return printable(name, value), source


def _written(value: Any) -> str:
    if value is None:
        return "not set"
    return json.dumps(value, ensure_ascii=False, default=str)
