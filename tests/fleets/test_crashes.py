"""Servers in processes of their own, and the operator's commands."""

import json
import subprocess
import sys
from contextlib import closing

import pytest

from fanfold.agent.history import UNKNOWN
from fanfold.archive.database import Archive
from fanfold.fleets.tables import workers
from fanfold.fleets.worker import MOST_MISSED
from support import Call, Gate, Reply, wait_for
from support.team import populate

IMPATIENT = """
import sys
from fanfold.cli import main
from fanfold.fleets import worker
worker.HEARTBEAT_SECONDS = 0.5
sys.exit(main())
"""


def pay(to):
    return Reply(calls=[Call("bank__pay", {"to": to})])


@pytest.fixture
def start(database, serve_process, monkeypatch, cli, tmp_path):
    """Defines a fleet, and returns the way to start a server."""
    monkeypatch.setenv("FANFOLD_DATABASE", database)
    populate(database)

    def define(**fields):
        file = tmp_path / "fleet.json"
        file.write_text(json.dumps({"instructions": "Pay up.", "model": "gpt-4o", **fields}))
        assert cli("fleet", "apply", "north", "payer", file).out == "payer is at version 1.\n"
        return lambda: serve_process("--team", command=[sys.executable, "-c", IMPATIENT])

    return define


def the_run(cli):
    (run,) = json.loads(cli("fleet", "runs", "north", "--json").out)
    return run


def test_a_killed_workers_run_is_resumed_with_its_history_whole(
    start, cli, provider, bank, database, monkeypatch
):
    servers, book = bank
    monkeypatch.setenv("FANFOLD_MCP_SERVERS", json.dumps(servers))
    serve = start(tools=["bank"])
    provider.script(pay("alice"), pay("limbo"), pay("bob"), "All paid.")
    send = ("fleet", "send", "north", "payer", "Pay the three.", "--key", "bills")
    id = cli(*send).out.strip()  # no server is up yet
    first = serve()
    wait_for(lambda: "limbo" in book.read_text() or first.poll(), 200)
    second = serve()
    assert second.url
    with closing(Archive(database)) as archive:

        def fewest_beats():
            with archive.reading() as db:
                return min(row.beats for row in db.execute(workers.select()))

        wait_for(lambda: fewest_beats() > MOST_MISSED + 3)
    before = provider.last
    assert len(provider.requests) == 2  # a worker that is alive keeps its run
    first.kill()

    assert cli(*send, "--wait")[:2] == (0, "All paid.\n")
    assert book.read_text().split() == ["alice", "limbo", "bob"]
    resumed = provider.requests[2]
    assert resumed.extends(before)
    assert UNKNOWN in resumed.messages[-1]["content"]
    assert provider.last.extends(resumed)
    assert (the_run(cli)["id"], the_run(cli)["turns"]) == (id, 4)
    assert "Traceback" not in second.log


def test_a_server_that_is_shut_down_hands_its_run_on(start, cli, provider):
    serve = start()
    provider.script(Reply("Lost.", gate=(gate := Gate())), "Found.")
    first = serve()
    assert first.url
    send = ("fleet", "send", "north", "payer", "Look.", "--key", "one")
    cli(*send)
    wait_for(gate.reached.is_set, 120)
    first.terminate()
    assert (first.wait(120), the_run(cli)["state"]) == (0, "running")
    assert "Traceback" not in first.log
    serve()
    assert cli(*send, "--wait")[:2] == (0, "Found.\n")


def test_one_person_loads_nothing_of_this():
    program = (
        "import sys; from fanfold.cli.app import build; build(); import fanfold.console;"
        "print([name for name in sys.modules if name.startswith(('dbos', 'fanfold.fleets'))])"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
