"""Two server processes on one PostgreSQL."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from fanfold.engine import Context
from fanfold.team.server import serving_team
from support import Gate, Reply, wait_for
from support.doors import on_thread
from support.replies import Usage
from support.team import TOKEN, Caller, populate

SETTINGS = """
budget = 3000
log_format = "json"
summary.enabled = false
[models."*"]
input_price = 0
output_price = 1000
"""


@pytest.fixture
def replicas(postgres, serve_process, server_environment, monkeypatch, home):
    home.mkdir()
    (home / "fanfold.toml").write_text(SETTINGS)
    monkeypatch.setenv("FANFOLD_DATABASE", database := postgres.new_database())
    processes = [serve_process("--team") for _ in range(2)]
    return processes, [process.url for process in processes], populate(database)


def test_two_hundred_parallel_calls_never_pass_a_limit(replicas, provider):
    _, urls, people = replicas
    admin, gate = people["admin"].at(urls[0]), Gate()
    admin.api("PUT", "/limit", {"dollars": 5.05})
    admin.api("PUT", f"/people/{people['member'].person.id}/limit", {"dollars": 1.05})
    # Every call costs the most that it can, and none settles until all have been let in or not.
    provider.default = Reply("Done.", usage=Usage(50, 100), gate=gate)

    def call(number):
        caller = people["member" if number % 4 < 2 else "colleague"].at(urls[number % 2])
        talk = caller.conversation(max_tokens=100).user(f"{caller.person.name}: {number}")
        body = talk.body()
        with httpx2.Client(trust_env=False, verify=False, timeout=200) as own:
            answer = own.post(f"{talk.url}/v1/chat/completions", json=body, headers=talk.headers)
        return answer.status_code

    with ThreadPoolExecutor(200) as pool:
        calls = [pool.submit(call, number) for number in range(200)]
        try:
            wait_for(lambda: sum(c.done() for c in calls) + len(provider.requests) >= 200, 200)
        finally:
            gate.set()
    statuses = [call.result() for call in calls]

    assert statuses.count(200) == len(provider.requests) == 50
    assert sum("The member" in request.text for request in provider.requests) <= 10
    assert set(statuses) == {200, 402}
    wait_for(lambda: not admin.api("GET", "/spend")["workspace"]["held"])
    assert admin.api("GET", "/spend")["workspace"]["spent"] == pytest.approx(5)


def test_replicas_send_one_fold_and_survive_each_other(replicas, provider):
    processes, urls, people = replicas
    talk = people["member"].conversation("messages").user("Read them.").work(20)
    twins = [talk.fork() for _ in range(6)]
    for number, twin in enumerate(twins):
        twin.url = urls[number % 2]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda twin: twin.send(), twins))
    assert len(provider.folds) == 1

    for step in range(12):  # the provider refuses thinking that was signed under another fold
        if step == 6:
            processes[0].kill()
        talk.url = urls[step % 2 if step < 6 else 1]
        before, folds = provider.last, len(provider.folds)
        talk.loop(provider, 1, thinking="Next")
        assert provider.last.extends(before) or len(provider.folds) > folds
    assert 1 < len(provider.folds) < 6


def test_only_one_replica_pays_for_a_summary(serve_team, provider, home):
    first, gate = serve_team(budget=8_000), Gate()
    provider.default_summary = Reply(provider.default_summary, gate=gate)
    talk = first.member.conversation().user("Read them.").work(19)
    with (
        Context(archive=home / "archive.db", settings=first.context.settings) as context,
        on_thread(serving_team(context)) as second,
    ):
        summaries, answers = context._core.summaries, []
        claim, summaries.lease = (
            summaries.lease,
            lambda work: answers.append(claim(work)) or answers[-1],
        )
        talk.fork(1).send()  # the second replica learns from the archive that this one goes on
        talk.send()
        assert gate.reached.wait(60)
        talk.url = second
        talk.ask("Go on.")
        assert wait_for(lambda: answers) == [False]
        gate.set()
        wait_for(lambda: context.summary("last", owner=first.member.person.owner))
        talk.talk(10).ask("And now?")
    assert "not finished yet" in provider.last.fold
    assert len(provider.summaries) == 1


def test_without_the_database_all_is_refused_until_it_is_back(replicas, provider, postgres):
    processes, urls, people = replicas
    people["admin"].at(urls[0]).api("PUT", "/limit", {"dollars": 0.25})
    member, gate = people["member"].at(urls[0]), Gate()

    def call(caller):
        return caller.conversation(max_tokens=100).user("Hello").post()

    provider.default = Reply("Done.", usage=Usage(50, 100))
    provider.script(Reply("Done.", usage=Usage(50, 50), gate=gate))
    with ThreadPoolExecutor(1) as pool:
        under_way = pool.submit(call, member)
        assert gate.reached.wait(60)
        postgres.stop()
        try:
            gate.set()
            assert under_way.result().status_code == 200
            back = time.monotonic() + 10
            while time.monotonic() < back:
                for caller in (member, member.at(urls[1]), Caller(urls[0], "sk-ff-wrong")):
                    answers = [
                        call(caller),
                        caller.request("POST", "/fanfold/sign-in", data={"key": caller.key}),
                        *(caller.request("GET", f"/fanfold/{p}") for p in ("", "api/me", "ready")),
                    ]
                    assert {answer.status_code for answer in answers} == {503}
                    assert not any("postgres" in answer.text for answer in answers)
                assert member.request("GET", "/fanfold/health").status_code == 200
                time.sleep(0.5)
        finally:
            postgres.start()
    assert len(provider.requests) == 1

    # The call that ended meanwhile is settled at its real cost, or the second would not fit.
    statuses = [call(caller).status_code for caller in (member, member.at(urls[1]), member)]
    assert statuses == [200, 200, 402]
    folded = people["outsider"].at(urls[0]).conversation().user("Read them.").work(20)
    folded.send()
    assert "fold-" in provider.last.fold

    metrics = Caller(urls[0], TOKEN).request("GET", "/fanfold/metrics").text
    assert 'fanfold_requests_total{route="proxy",status="503"}' in metrics
    assert 'fanfold_events_total{kind="compacted"} 1.0' in metrics
    lines = [json.loads(line) for line in processes[0].log.splitlines()]
    assert {"status": 402, "workspace": "north"}.items() <= next(
        line for line in lines if line.get("status") == 402
    ).items()
    assert member.key not in processes[0].log
