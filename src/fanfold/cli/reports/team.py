"""What `fanfold team list` shows."""

from typing import Any

import msgspec
import sqlalchemy as sa

from fanfold.archive.spending import Limit
from fanfold.cli.layout import table
from fanfold.cli.terminal import say
from fanfold.costs.spending import describe
from fanfold.phrases import dollars
from fanfold.team import keys, people
from fanfold.team.spend import read_spend

Report = list[dict[str, Any]]


def gather(db: sa.Connection) -> Report:
    report = []
    for workspace in people.list_workspaces(db):
        spend = msgspec.to_builtins(read_spend(db, workspace))
        standings = {standing["id"]: standing for standing in spend["people"]}
        issued = keys.list_keys(db, workspace)
        members = [
            {
                **standings[person.id],
                "role": person.role,
                "owner": person.owner,
                "keys": [key.id for key in issued if key.person == person.id],
            }
            for person in people.list_people(db, workspace)
        ]
        report.append({**spend["workspace"], "people": members})
    return report


def print_report(report: Report) -> None:
    if not report:
        return say("There is no workspace yet. Make one with `fanfold team create`.")
    rows = [["Name", "Role", "Spent", "Limit", "Keys"]]
    for workspace in report:
        rows.append([workspace["name"], "", *_money(workspace), ""])
        rows += [
            [f"  {person['name']}", person["role"], *_money(person), " ".join(person["keys"])]
            for person in workspace["people"]
        ]
    return table(rows, "<<><<")


def _money(standing: dict[str, Any]) -> list[str]:
    most = standing["limit"]
    limit = "none" if most is None else describe(Limit(most, standing["period"]))
    return [dollars(standing["spent"], standing["estimated"]), limit]
