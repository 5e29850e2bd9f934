"""Archives that releases wrote keep opening. These files are never written again."""

import gzip
import json
import re
from pathlib import Path
from types import SimpleNamespace

import pytest
import sqlalchemy as sa

import fanfold
from fanfold.fleets import add_fleets
from fanfold.team.server import serving_team
from support import PATHS, Conversation
from support.doors import on_thread
from support.team import PROVIDER_KEY, Caller
from support.wire import after_instructions, entries


def released(name):
    return gzip.decompress((Path(__file__).with_name("released") / name).read_bytes())


def as_cached(request):
    """A provider's cache sees values and their order, but not the spaces between them."""
    return json.loads(request, object_pairs_hook=list)


def test_an_archive_of_version_1_opens_whole(tmp_path):
    path = tmp_path / "archive.db"
    path.write_bytes(released("version-1.db.gz"))

    with fanfold.Context(archive=path) as context:
        fork, main = context.conversations()
        assert (fork.parent_id, fork.length, main.length) == (main.id, 6, 103)
        originals = [json.loads(bytes(entry)) for entry in context.history(main.id).entries]
        assert len(originals) == 104
        assert originals[-1] == {"role": "user", "content": "Yes: health, reading and hobbies."}
        branch = [json.loads(bytes(entry)) for entry in context.history(fork.id).entries]
        assert branch == [*originals[:6], {"role": "user", "content": "Try another way."}]

        folds = context.folds(main.id)
        assert [fold.number for fold in folds] == [1, 2, 3, 4, 5, 6]
        assert all(originals[1]["content"] in fold.text for fold in folds)
        assert len(context.events(main.id)) == 6
        assert context.usage().total.calls == 52
        assert "Decimal" in context.search("Decimal")[0].text
        assert "Amounts are in euros." in context.preview(main.id).fold.text


@pytest.fixture
def version_2(home):
    """An archive with a folded chat that has a pin and a recall, and a reply cut by a crash."""
    home.mkdir()
    (home / "archive.db").write_bytes(released("version-2.db.gz"))
    return home / "archive.db"


def test_an_archive_of_version_2_opens_whole(version_2):
    with fanfold.Context(archive=version_2) as context:
        crashed, chat = context.conversations()
        assert (crashed.length, chat.length) == (3, 63)
        last = json.loads(bytes(context.history(chat.id).entries[-1]))
        assert last == {"role": "user", "content": "Where is the spare key to the boathouse?"}
        assert [fold.number for fold in context.folds(chat.id)] == [1, 2, 3]
        assert context.usage().total.calls == 19
        assert context.search("flowerpot")[0].ref == "m4"
        assert "Answer in Dutch." in context.preview(chat.id).fold.text


def test_its_chat_goes_on_with_the_same_prompt(version_2, serve, provider):
    exchange = json.loads(released("version-2.json.gz"))
    client = Conversation("chat", serve(context_limit=4_000, summary={"enabled": False}).url)
    client.body = lambda: exchange["received"]
    client.send()
    assert as_cached(provider.last.raw) == as_cached(exchange["sent"])


def test_its_crashed_reply_is_kept(version_2, cli_process, provider, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-fake")
    cli_process("chat", "--resume", "--prompt", "Go on.", "--upstream", provider.url)
    assert "Figs come first" in provider.last.text


@pytest.fixture
def team(database, provider, monkeypatch):
    """A team's archive of format 1 behind a server, and what its release said of it."""
    if database.startswith("postgresql"):
        import psycopg

        with psycopg.connect(database) as connection:
            connection.execute(released("team-1.sql.gz"))
    else:
        Path(database).parent.mkdir()
        Path(database).write_bytes(released("team-1.db.gz"))
    kind = "postgresql" if database.startswith("postgresql") else "sqlite"
    facts = json.loads(released("team-1.json.gz"))[kind]
    monkeypatch.setenv("UPSTREAM_API_KEY", PROVIDER_KEY)
    upstreams = dict.fromkeys(("openai", "anthropic"), provider.url)
    settings = {"upstream": provider.url, "upstreams": upstreams, "budget": 4000}
    with (
        fanfold.Context(archive=database, **settings) as context,
        on_thread(serving_team(context, 0, add_fleets)) as url,
    ):
        callers = {name: Caller(url, key) for name, key in facts["keys"].items()}
        yield SimpleNamespace(context=context, **facts, **callers)


def format_of(context):
    with context.archive.reading() as db:
        return db.scalar(sa.text("SELECT version FROM schema"))


@pytest.mark.parametrize("migrated", [False, True])
def test_a_teams_archive_opens_whole(team, migrated):
    context, owner = team.context, team.owner
    if migrated:
        context.prepare([{"role": "user", "content": "Hello"}], owner="someone else")
        context.conversations(owner="someone else")
    assert team.admin.api("GET", "/people") == team.people
    fleet = team.admin.api("GET", "/fleets/triage")
    assert team.fleet.pop("spend").items() <= fleet["spend"].items()
    assert team.fleet.items() <= fleet.items()
    assert "50" in json.dumps(team.member.api("GET", "/spend"))
    assert [found.id for found in context.conversations(owner=owner)] == list(team.conversations)
    for id, then in team.conversations.items():
        stored = context.history(id, owner=owner).entries
        assert [json.loads(bytes(entry)) for entry in stored] == then["history"]
        assert [fold.text for fold in context.folds(id, owner=owner)] == then["folds"]
        assert context.usage(id, owner=owner).total.calls == then["calls"]
        assert context.preview(id, owner=owner).fold.text == then["folds"][-1]
        assert context.search("never delete", id, owner=owner)[0].ref == "m1"
    assert format_of(context) == (2 if migrated else 1)


def test_its_conversations_go_on_with_the_same_prompt_and_their_pins(team, provider):
    for dialect, exchange in team.next.items():
        response = team.member.request(
            "POST", PATHS[dialect], content=json.dumps(exchange["received"])
        )
        assert response.is_success and as_cached(provider.last.raw) == as_cached(exchange["sent"])
        client = team.member.conversation(dialect)
        client.history = after_instructions(entries(dialect, exchange["received"]))
        client.assistant("Done.").user("Read on.").loop(provider, 15)
        assert "Amounts are in euros." in provider.last.fold
        assert re.search(r"fold-\d+", provider.last.fold)[0] not in exchange["sent"]
    assert {c.id for c in team.context.conversations(owner=team.owner)} == set(team.conversations)

    # They were stored without a caller, so any of their owner's callers goes on with them.
    team.colleague.conversation(system="Be brief.").user("Hello").assistant("Done.").ask("Go on.")
    assert "Answer in Dutch." in provider.last.fold
    team.colleague.conversation().ask("Hello")
    assert not provider.last.fold
