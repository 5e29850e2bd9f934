"""Keys planted in headers, URLs and tool output turn up in no log, report or fold."""

import io
import json
import logging
import sys

import httpx2
import pytest

import fanfold
from support import Call, Conversation, Raw, Reply, error, prose
from support.browser import ConsoleServer
from support.team import TeamServer

IN_HEADER = "sk-proj-Hd7Qw2Zx9Lm4Kp8Rt3Vb6Ny1"
IN_URL = "Ur5Gf8Js2Wd9Xc4Hn7Bq3Mz6"
IN_OUTPUT = "sk-ant-api03-To4Yk7Pw1Ec8Zr5Ud2Fh9Sg3Lj6Va"
DOTENV = f"REGION=north\nAPI_KEY={IN_OUTPUT}\nDEBUG=1"
REPORTS = (
    *("list", "list --json", "status", "usage", "usage last --json", "summary last"),
    *("show last", "show last --view", "inspect last", "search REGION"),
)
# Sends the request in a file to the proxy that `fanfold run` names, three times.
POSTS = f"""
import contextlib, os, sys, urllib.request
url = os.environ["OPENAI_BASE_URL"] + "/chat/completions?token={IN_URL}"
for _ in range(3):
    with contextlib.suppress(OSError):
        body, headers = open(sys.argv[1], "rb").read(), {{"authorization": "Bearer {IN_HEADER}"}}
        urllib.request.urlopen(urllib.request.Request(url, body, headers))
"""


@pytest.fixture
def upstream(provider):
    """It has a login and a key in its URL. Its first summary fails, and its second has a key."""
    provider.script_summary(refused("chat"), Reply(f"The user wants a deployment: {IN_OUTPUT}."))
    return provider.url.replace("//", f"//me:{IN_URL}@") + f"?key={IN_URL}"


@pytest.fixture
def no_key_in(provider, caplog, home):
    """Looks through the given texts, the log, the folds and the files in the home."""
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.DEBUG, "fanfold")
    for theirs in ("httpx2", "httpcore2"):  # they log every URL, and are the test's own client
        logging.getLogger(theirs).setLevel(logging.WARNING)

    def look(*texts):
        logs = (path.read_text() for path in home.rglob("*.log"))
        for text in (*texts, *logs, caplog.text, *provider.folds):
            assert not [key for key in (IN_HEADER, IN_URL, IN_OUTPUT) if key in text], text
        for path in filter(lambda path: path.is_file(), home.rglob("*")):
            assert not [k for k in (IN_HEADER, IN_URL) if k.encode() in path.read_bytes()], path

    yield look
    for theirs in ("httpx2", "httpcore2"):
        logging.getLogger(theirs).setLevel(logging.NOTSET)


def refused(dialect):
    return error(dialect, 401, f"Incorrect API key provided: {IN_HEADER} at ?key={IN_URL}")


def planted(dialect="chat", url=""):
    client = Conversation(dialect, url).user("Deploy it.")
    client.headers |= {"authorization": f"Bearer {IN_HEADER}", "cookie": f"id={IN_HEADER}"}
    return client.tool("bash", {"command": "cat .env"}, DOTENV)


def work_and_fail(client, provider):
    client.loop(provider, 45)
    provider.script(Raw(0), refused(client.dialect))
    assert [client.post(f"?token={IN_URL}").status_code for _ in range(2)] == [502, 401]
    assert len(provider.folds) >= 2 and provider.summaries


def printed(cli, *commands):
    results = [cli(*command.split()) for command in commands]
    assert [result.err for result in results if result.status] == []
    return [result.out + result.err for result in results]


def test_the_proxy_and_the_reports(serve, provider, dialect, cli, upstream, no_key_in):
    proxy = serve(upstream=upstream, context_limit=8000, log_requests=True)
    work_and_fail(planted(dialect, proxy.url), provider)
    proxy.stop()
    no_key_in(*printed(cli, *REPORTS, f"config --upstream {upstream}"))


@pytest.mark.soak
@pytest.mark.parametrize("form", ["text", "json"])
def test_the_log_of_serve(spawn, provider, upstream, no_key_in, form):
    flags = "--port", 0, "--upstream", upstream, "--context-limit", 8000, "--log-format", form
    proxy = spawn("serve", "-v", *flags)
    work_and_fail(planted("chat", proxy.url), provider)
    assert "/v1/chat/completions" in proxy.log
    no_key_in(proxy.log)


@pytest.mark.soak
def test_run(cli_process, provider, upstream, no_key_in, tmp_path, home):
    (path := tmp_path / "request.json").write_text(json.dumps(planted().work(30).body()))
    provider.script("Done.", Raw(0), refused("chat"))
    flags = "-v", "--upstream", upstream, "--context-limit", 8000
    done = cli_process("run", *flags, "--", sys.executable, "-c", POSTS, path)
    assert len(provider.requests) == 3 and provider.folds and list(home.rglob("*.log"))
    no_key_in(done.out, done.err)


def test_the_sdk_client(provider, upstream, no_key_in, home):
    client, url = planted(), upstream.replace("?", "/v1/chat/completions?")
    with fanfold.http_client(archive=home / "archive.db", budget=2000, summary_wait=True) as http:
        provider.script("Done.", "Done.", refused("chat"))
        for _ in range(3):
            http.post(url, json=client.work(9).body(), headers=client.headers)
        seen = [*http.context.events("last"), *http.context.conversations()]
        http.context.close()
    assert len(provider.folds) == 3
    no_key_in(repr(seen))


def test_the_chat(cli, provider, upstream, no_key_in, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MY_KEY", IN_HEADER)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO()))
    provider.script(*(Reply(prose(700, n), [Call("recall", {"query": "x"})]) for n in range(9)))
    provider.script(refused("chat"))
    flags = "--upstream", upstream, "--model", "m", "--key-variable", "MY_KEY", "--budget", 2000
    failed = cli("chat", *flags, "-p", "Deploy it.")
    assert failed.status and "Incorrect API key" in failed.err and provider.folds
    no_key_in(failed.out, failed.err, *printed(cli, "list --json", "show last"))


def test_the_commands_that_read_files(cli, no_key_in, tmp_path):
    body = planted().work(30).body(api_key=IN_HEADER)
    record = {"url": f"http://127.0.0.1/?key={IN_URL}", "headers": {"x-api-key": IN_HEADER}}
    (path := tmp_path / "log.jsonl").write_text(json.dumps({**record, "request": body}))
    compacted = cli("compact", path, "--json")  # the request itself, which keeps its own fields
    no_key_in(compacted.err, compacted.out.partition('"messages"')[2], cli("compact", path).out)
    commands = ("import", "inspect", "replay --budget 2000")
    no_key_in(*printed(cli, *(f"{c} {path}{form}" for c in commands for form in ("", " --json"))))


def test_the_console(provider, upstream, no_key_in):
    with (
        ConsoleServer(upstream=upstream, context_limit=8000) as server,
        httpx2.Client(trust_env=False, follow_redirects=True) as http,
    ):
        work_and_fail(planted("chat", server.url), provider)
        id = server.context.conversation("last").id
        paths = [path for method, path, _ in server.console.routes if method == "GET"]
        paths = [path for path in paths if "{n" not in path and "export" not in path]
        paths = [path.replace("{id}", id) + "?q=REGION" for path in paths]
        pages = [http.get(url) for url in (server.link, *(server.root + path for path in paths))]
    assert sum(page.is_success for page in pages) > 5
    no_key_in(*(page.text for page in pages))


def test_the_team_server(provider, upstream, no_key_in, monkeypatch, home):
    monkeypatch.setenv("MY_KEY", IN_HEADER)
    settings = {"team": True, "upstream": upstream, "key_variable": "MY_KEY", "budget": 5000}
    server = TeamServer(home / "archive.db", **settings)
    try:
        client = planted("chat", server.url)
        client.headers["authorization"] = f"Bearer {server.member.key}"
        client.loop(provider, 25)
        provider.script(refused("chat"))
        provider.routes["/v1/models"] = refused("chat")
        answers = [client.post(), server.member.request("GET", "/v1/models")]
    finally:
        server.stop()
    assert IN_HEADER in provider.last.headers["authorization"]
    assert [answer.status_code for answer in answers] == [401, 401]
    no_key_in(*(answer.text for answer in answers))


def test_a_gateways_key_in_the_body_is_sent_but_not_archived(serve, provider, cli):
    proxy = serve()
    fields = {"api_key": IN_HEADER, "extra_headers": {"x-token": IN_URL}}
    Conversation("chat", proxy.url, **fields).ask("Hello.")
    proxy.stop()
    exported = cli("export", "last").out
    assert fields.items() <= provider.last.json.items()
    assert "Hello." in exported and IN_HEADER not in exported and IN_URL not in exported
