import pytest

from fanfold.fleets.memory_tools import REMINDER
from support import Call, Reply


def calls(*named):
    return Reply(calls=[Call(f"memory_{name}", arguments) for name, arguments in named])


def results(request):
    return [message["content"] for message in request.messages if message["role"] == "tool"]


def texts(caller, path):
    return {finding["key"]: finding["text"] for finding in caller.api("GET", path)}


def test_a_later_run_starts_from_the_instructions_and_the_memory(serve_fleets, provider, database):
    server, secret = serve_fleets(database), "sk-ant-api03-" + "aB3dE6gH9k" * 5
    server.define()
    provider.script(
        calls(
            ("save", {"key": "printer", "text": "Printers go to Dana."}),
            ("save", {"key": "wrong", "text": "A mistake."}),
            ("save", {"key": "login", "text": f"The key is {secret}\0"}),
            ("forget", {"key": "wrong"}),
            ("save", {"key": ["no"], "text": 1}),
        )
    )
    server.run("The first ticket.")
    assert "must be text" in results(provider.last)[-1]
    assert set(kept := texts(server.member, "/fleets/triage/memory")) == {"printer", "login"}
    assert secret not in kept["login"]

    server.member.api("PUT", "/fleets/triage/memory", {"key": "printer", "text": "Printers: Eli."})
    provider.script(calls(("search", {"query": "who handles a printer"})))
    server.run("The second ticket.")
    assert "Printers: Eli." in provider.requests[-2].text
    assert "The first ticket." not in provider.last.text
    assert results(provider.last) == ['{"scope":"fleet","key":"printer","text":"Printers: Eli."}']
    server.member.api("DELETE", "/fleets/triage/memory?key=printer")
    assert texts(server.member, "/fleets/triage/memory?q=printer") == {}


@pytest.mark.parametrize("access", ["none", "read", "write"])
def test_workspace_memory_follows_the_fleets_access(server, provider, access):
    server.define(workspace_memory=access)
    server.member.api("PUT", "/memory", {"key": "old", "text": "Holidays are in marzipan."})
    shared = {"scope": "workspace"}
    provider.script(
        calls(
            ("search", {"query": "holidays"}),
            ("save", {"key": "new", "text": "Added.", **shared}),
            ("forget", {"key": "old", **shared}),
        )
    )
    server.run()
    seen = ["marzipan" in text for text in (provider.requests[0].text, results(provider.last)[0])]
    assert seen == [access != "none"] * 2
    assert list(texts(server.member, "/memory")) == ["new" if access == "write" else "old"]


@pytest.mark.parametrize(("every", "reminded"), [("auto", [4, 9]), (3, [2, 5, 8])])
def test_reminders_to_save(server, provider, every, reminded):
    server.define(context={"memory_checkpoint_every": every})
    provider.script(*[calls(("search", {"query": "x"}))] * 10)
    server.run()
    assert [at for at, text in enumerate(results(provider.last)) if REMINDER in text] == reminded
