"""Unattended agents on a team's server: their definitions, runs and memory."""

from typing import TYPE_CHECKING

from fanfold.errors import require_extra

if TYPE_CHECKING:
    from fanfold.team.team import Team


def add_fleets(team: "Team") -> None:
    """Adds fleets to a team's server. DBOS allows one such server in a process."""
    require_extra("team", "dbos", "a fleet")
    from fanfold.fleets import tables
    from fanfold.fleets.api import add_api
    from fanfold.fleets.pages import add_pages
    from fanfold.fleets.setup import add_setup
    from fanfold.fleets.worker import working

    team.store.add(tables.metadata)
    team.services.append(working(team))
    for add in (add_api, add_pages, add_setup):
        add(team)
