from pathlib import Path
from typing import Annotated, Any

import typer

from fanfold.cli.options import AsJson, with_settings
from fanfold.cli.reading import files_in, finish, progress
from fanfold.cli.reports.replay import SHOWN, as_data, print_report
from fanfold.cli.terminal import print_json
from fanfold.errors import InputError
from fanfold.settings import Settings, load_settings, override, reset


@with_settings()
def command(
    given: dict[str, Any],
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[PATH]…",
            help="Transcripts, or folders of them. By default, the installed clients'.",
        ),
    ] = None,
    budgets: Annotated[
        str | None,
        typer.Option(metavar="LIST", help="Compare these, such as 48k,64k,100k, with the default."),
    ] = None,
    model: Annotated[
        str, typer.Option(metavar="NAME", help="Use this model's window and prices for all.")
    ] = "",
    from_text: Annotated[
        bool,
        typer.Option("--from-text", help="Count the text: ignore recorded usage and compactions."),
    ] = False,
    everything: Annotated[
        bool, typer.Option("--all", "-a", help=f"More than the costliest {SHOWN}, on a terminal.")
    ] = False,
    as_json: AsJson = False,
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
