"""Write docs/commands.md from the commands' own help."""

import inspect
from pathlib import Path

import click

from fanfold.cli.app import build
from fanfold.cli.options import OTHER_SETTINGS

PAGE = Path(__file__).parents[1] / "docs" / "commands.md"
OPENING = """\
# Commands

<!-- Written by scripts/make_command_reference.py -->

`fanfold COMMAND --help` prints the same, and `fanfold --version` the version. Bad input exits with
status 2. Where a command says that it takes settings, each of the [settings](settings.md) works as
a flag, such as `--budget 64k` or `--summary-model NAME`.

Many commands share these:
"""


def is_setting(parameter):
    return parameter.param_type_name == "option" and parameter.metavar == "VALUE"


def spelling(parameter):
    choices = "|".join(parameter.type.choices) if isinstance(parameter.type, click.Choice) else ""
    value = parameter.metavar or choices or parameter.name.upper()
    if parameter.param_type_name == "argument":
        value += "..." if parameter.nargs < 0 and not value.rstrip("]").endswith(("…", ".")) else ""
        return value if parameter.required or value.startswith("[") else f"[{value}]"
    flags = ", ".join([*parameter.opts, *parameter.secondary_opts])
    return flags if parameter.is_flag else f"{flags} {value}"


def row(parameter):
    meaning, default = parameter.help, parameter.default
    if default and isinstance(default, str | int | float):
        shown = "on" if default is True else f"`{default}`"
        meaning += f" Default: {shown}."
    if parameter.required and parameter.param_type_name == "option":
        meaning += " Required."
    cells = f"`{spelling(parameter)}`", " ".join(meaning.split())
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def table(rows):
    return "\n".join(["| argument | meaning |", "|---|---|", *rows])


def sections(group, prefix, shared):
    for name, command in sorted(group.commands.items()):
        if command.hidden:
            continue
        own = [p for p in command.params if not (is_setting(p) or getattr(p, "hidden", False))]
        arguments = [spelling(p) for p in own if p.param_type_name == "argument"]
        yield f"## `{' '.join([prefix, name, *arguments])}`"
        rows = {row(parameter): parameter for parameter in own if parameter.help}
        takes = [f"`{p.opts[0]}`" for text, p in rows.items() if text in shared and p.name != "id"]
        takes += ["settings"] * any(map(is_setting, command.params))
        about = inspect.cleandoc(command.help or "").removesuffix(OTHER_SETTINGS)
        yield about + f" It takes {', '.join(takes)}." * bool(takes)
        if particular := [text for text in rows if text not in shared]:
            yield table(particular)
        if hasattr(command, "commands"):
            yield from sections(command, f"{prefix} {name}", shared)


def page():
    root = build()
    shared = list(map(row, root.commands["delete"].params))  # it has those, and no others
    return "\n\n".join([OPENING.rstrip(), table(shared), *sections(root, "fanfold", shared)]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
