import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import click

from fanfold.cli import options
from fanfold.cli.layout import paragraph
from fanfold.cli.stored import open_archive
from fanfold.cli.terminal import print_json
from fanfold.errors import FanfoldError
from fanfold.settings import load_settings

if TYPE_CHECKING:
    from fanfold.setup.doctor import Diagnosis


@click.command("doctor")
@options.as_json
def command(as_json: bool) -> None:
    """Check that each client goes through fanfold, and say how to cure each problem."""
    diagnoses = list(_examine())
    if as_json:
        print_json(diagnoses)
    for diagnosis in () if as_json else diagnoses:
        paragraph(f"{diagnosis.subject:<9} {diagnosis.state}", hanging=10)
        for problem in diagnosis.problems:
            paragraph(f"{'':<10}Problem: {problem.rstrip('.')}.", hanging=10)
    sys.exit(int(any(diagnosis.problems for diagnosis in diagnoses)))


def _examine() -> Iterator["Diagnosis"]:
    from fanfold.setup import doctor
    from fanfold.setup.record import load_record

    def archive() -> list["Diagnosis"]:
        with open_archive() as context:
            return [doctor.check_archive(context)]

    checks: dict[str, Callable[[], list[Diagnosis]]] = {
        "clients": lambda: doctor.check_clients(load_settings(), load_record()),
        "service": lambda: [doctor.check_service(load_record())],
        "archive": archive,
    }
    for subject, check in checks.items():
        try:
            yield from check()
        except FanfoldError as error:
            yield doctor.Diagnosis(subject, "can't be checked", [str(error)])
