from pathlib import Path
from typing import Any

import click

from fanfold.cli import options
from fanfold.cli.reading import files_in, finish, progress
from fanfold.cli.reports.replay import SHOWN, as_data, print_report
from fanfold.cli.terminal import print_json
from fanfold.errors import InputError
from fanfold.settings import Settings, load_settings, override, reset


@options.with_settings()
@click.command("replay")
@click.argument(
    "paths",
    nargs=-1,
    type=options.PATH,
    metavar="[PATH]…",
    help="Transcripts, or folders of them. By default, the installed clients'.",
)
@click.option(
    "--budgets", metavar="LIST", help="Compare these, such as 48k,64k,100k, with the default."
)
@click.option(
    "--model", metavar="NAME", default="", help="Use this model's window and prices for all."
)
@click.option(
    "--from-text", is_flag=True, help="Count the text: ignore recorded usage and compactions."
)
@click.option(
    "--all",
    "-a",
    "everything",
    is_flag=True,
    help=f"More than the costliest {SHOWN}, on a terminal.",
)
@options.as_json
def command(
    given: dict[str, Any],
    paths: tuple[Path, ...],
    budgets: str | None,
    model: str,
    from_text: bool,
    everything: bool,
    as_json: bool,
) -> None:
    """See what fanfold would have saved on past conversations. Needs no key, and writes nothing."""
    from fanfold.transcripts.replay.batch import Options, replay_files
    from fanfold.transcripts.replay.report import Report, budget_of

    if budgets is not None and "budget" in given:
        raise InputError("give either --budget or --budgets")
    settings = load_settings(**given)
    trials = [settings] if budgets is None else _trials(settings, budgets)
    files, results = files_in(paths), []
    with progress("Replaying", files) as advance:
        for result in replay_files(files, Options(trials, model, from_text)):
            results.append(result)
            advance(result.file.size / result.shares)
    report = Report(results, list(map(budget_of, trials)))
    if not (report.rows or report.errors):
        raise InputError("there is nothing to replay: no conversation with a reply was found")
    if report.rows and as_json:
        print_json(as_data(report))
    elif report.rows:
        print_report(report, everything)
    finish(report.errors, bool(report.rows))


def _trials(settings: Settings, budgets: str) -> list[Settings]:
    """Make settings for each budget: the default first, then the sizes in order."""
    words = budgets.replace(",", " ").split()
    if not words or "000" in words:
        raise InputError(f"--budgets takes sizes such as 48k,64k,100k, not {budgets!r}")
    chosen = (override(settings, budget=word) for word in words if word != "default")
    trials = {trial.budget: trial for trial in chosen}
    ordered = [trials[budget] for budget in sorted(trials, key=lambda size: size or float("inf"))]
    return [reset(settings, "budget"), *ordered]
