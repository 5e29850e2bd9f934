import json
from concurrent.futures import ThreadPoolExecutor

import sqlalchemy as sa

from fanfold.fleets import runner, runs
from support import Call, Gate, Reply, Usage, error, prose, wait_for
from support.team import PROVIDER_KEY

SEARCH = Reply(calls=[Call("memory_search", {"query": "anything"})])
PRICED = {"*": {"input_price": 0, "output_price": 10}}


def long_work(steps, tokens=500):
    return [
        Reply(prose(tokens, seed=step), [Call("memory_search", {"query": f"step {step}"})])
        for step in range(steps)
    ]


def test_an_event_posted_twice_runs_once(serve_fleets, provider, database):
    server = serve_fleets(database)
    server.define()
    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(lambda _: server.send("Ticket 7.", key="seven"), range(6)))
    assert sorted(answer.status_code for answer in answers) == [200] * 5 + [202]
    (id,) = {answer.json()["id"] for answer in answers}
    assert server.ended(id)["outcome"] == "Done."
    assert server.send("Ticket 7.", key="seven").json()["state"] == "done"
    assert server.send("Another ticket.", key="seven").status_code == 409
    server.member.api("POST", "/fleets/triage/events", {"text": "No key."}, 400)

    assert server.run("Ticket 7.", key="eight")["id"] != id
    assert [len(request.messages) for request in provider.requests] == [1, 1]
    assert provider.last.headers["authorization"] == f"Bearer {PROVIDER_KEY}"


def test_compaction_continues_the_run_and_never_folds_the_instructions(server, provider, dialect):
    server.define(dialect=dialect, context={"context_cap": 5_000})
    provider.script(*long_work(14), "Sorted.")
    run = server.run("Sort ticket 4711.")
    assert (run["state"], run["outcome"], run["turns"]) == ("done", "Sorted.", 15)
    assert "Sort ticket 4711." in provider.last.fold
    assert provider.summaries
    assert all("Sort the tickets." in r.text.partition("[fanfold")[0] for r in provider.requests)
    assert len(server.member.api("GET", "/runs")) == 1
    history = json.dumps(server.member.api("GET", f"/runs/{run['id']}/history"))
    assert all(f"step {step}" in history for step in range(14))


def test_a_failed_summary_stops_only_that_run_and_it_can_be_resumed(server, provider):
    server.define(context={"context_cap": 5_000})
    server.define("other")
    working, provider.default_summary = provider.default_summary, error("chat", 400, "No.")
    provider.script(*long_work(12), "Sorted.")
    run = server.run()
    assert (run["state"], provider.folds) == ("stopped", [])
    assert "could not be summarised" in run["outcome"]

    provider.default_summary = working
    after = server.resume(run)
    assert (after["outcome"], after["conversation"]) == ("Sorted.", run["conversation"])
    assert len(provider.requests) == 13
    assert server.run(name="other")["state"] == "done"


def test_tool_window_keeps_recent_results_whole_at_a_fold(server, provider):
    def results_after_the_fold(window):
        server.define(context={"trigger_messages": 41, "tool_window": window})
        provider.script(*long_work(21, 300), "Sorted.")
        provider.requests.clear()
        server.run(f"With {window}.")
        folded = next(request for request in provider.requests if request.fold)
        return sum(message["role"] == "tool" for message in folded.messages)

    assert [results_after_the_fold(window) for window in (5, 7)] == [5, 7]


def test_the_limit_on_turns(server, provider):
    server.define(limits={"turns": 3})
    provider.script(*[SEARCH] * 4)
    run = server.run()
    assert (run["outcome"], len(provider.requests)) == ("it reached its limit of 3 turns", 3)
    assert server.resume(run)["outcome"] == "Done."
    server.member.api("POST", f"/runs/{run['id']}/resume", status=409)


def test_the_limit_on_time(server, provider):
    server.define(limits={"seconds": 1})
    provider.default = Reply("Late.", gate=Gate())
    assert server.run()["outcome"] == "it reached its limit of 1 second"


def test_limits_on_spending(serve_fleets, provider):
    server, fields = serve_fleets(models=PRICED), {"dialect": "messages", "model": "m"}
    provider.default = lambda request: Reply(
        calls=SEARCH.calls, usage=Usage(100, min(4_000, request.json["max_tokens"]))
    )
    server.define(**fields, limits={"dollars": 0.3})
    run = server.run()
    assert "limit of this run" in run["outcome"]
    assert 0 < wait_for(lambda: server.ended(run["id"])["spent"]) <= 0.3
    calls = len(provider.requests)
    assert ("this run" in server.resume(run)["outcome"], len(provider.requests)) == (True, calls)

    server.define(**fields)
    server.admin.api("PUT", "/fleets/triage/limit", {"dollars": 0})
    assert "limit of this fleet" in server.resume(run)["outcome"]
    server.admin.api("PUT", "/fleets/triage/limit", {"dollars": None})
    server.admin.api("PUT", f"/people/{server.member.person.id}/limit", {"dollars": 0})
    assert "limit of the person" in server.run("Another.")["outcome"]
    assert len(provider.requests) == calls


def test_a_reply_that_a_stop_cut_short_is_not_taken_for_the_result(server, provider):
    server.define()
    provider.script(Reply("Half of a long answer.", pause=(gate := Gate())), "The whole answer.")
    run = server.send().json()
    wait_for(gate.reached.is_set)
    server.define(instructions="Newer instructions.")
    server.admin.api("DELETE", "/fleets/triage", status=409)
    server.colleague.api("POST", f"/runs/{run['id']}/stop")
    assert server.ended(run["id"])["outcome"] == "it was stopped by The colleague"
    assert server.resume(run)["outcome"] == "The whole answer."
    assert "Sort the tickets." in provider.last.text


def test_a_stalled_worker_that_has_lost_its_run_calls_no_tool(server, provider, monkeypatch):
    monkeypatch.setattr(runner, "CHECK_EVERY", 600)
    server.define()
    ended, finish = [], runs.finish
    monkeypatch.setattr(runs, "finish", lambda *given: ended.append(finish(*given)))
    save = Call("memory_save", {"key": "k", "text": "Too late."})
    provider.script(Reply(calls=[save], gate=(gate := Gate())))
    id = server.send().json()["id"]
    wait_for(gate.reached.is_set)
    with server.team.store.writing() as db:
        assert runs.claim(db, id, 1)
    gate.set()
    wait_for(lambda: ended)
    assert server.member.api("GET", "/fleets/triage/memory") == []
    assert server.member.api("GET", f"/runs/{id}")["state"] == "running"


def test_a_tool_that_does_not_start_stops_the_run(serve_fleets, provider, tmp_path):
    gone = {"command": str(tmp_path / "missing"), "workspaces": ["*"]}
    server = serve_fleets(mcp_servers={"gone": gone})
    server.define(tools=["gone"])
    assert ("did not start" in server.run()["outcome"], provider.requests) == (True, [])


def test_a_run_waits_out_an_outage_of_the_database(serve_fleets, provider, postgres):
    server = serve_fleets(postgres.new_database())
    server.define()
    save = Call("memory_save", {"key": "k", "text": "Kept."})
    provider.script(Reply(calls=[save], gate=(gate := Gate())), "Sorted.")
    id = server.send().json()["id"]
    wait_for(gate.reached.is_set)
    postgres.stop()
    try:
        gate.set()
        assert server.send("Meanwhile.").status_code == 503
    finally:
        postgres.start()
    assert server.ended(id)["outcome"] == "Sorted."
    assert server.member.api("GET", "/fleets/triage/memory")[0]["text"] == "Kept."
    assert server.run("Afterwards.")["state"] == "done"


def test_removing_a_fleet_erases_all_of_it(server, provider):
    fleet = server.define()
    provider.script(Reply(calls=[Call("memory_save", {"key": "k", "text": "Kept."})]))
    run = server.run()
    server.admin.api("DELETE", "/fleets/triage")
    server.define()
    server.member.api("GET", f"/runs/{run['id']}", status=404)
    assert server.member.api("GET", "/fleets/triage/memory") == []
    assert server.context.conversations(owner=f"north/fleet/{fleet['id']}") == []


def test_the_queue_leaves_sqlites_checkpoints_to_the_archive(serve_fleets):
    found = set()

    def note(connection, *_):
        found.add(connection.execute("PRAGMA wal_autocheckpoint").fetchone()[0])

    server = serve_fleets()
    server.define()
    sa.event.listen(sa.Pool, "checkout", note)
    try:
        assert server.run()["state"] == "done"
    finally:
        sa.event.remove(sa.Pool, "checkout", note)
    assert found == {0}
