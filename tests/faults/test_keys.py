"""Keys planted in headers, URLs and tool output turn up in no log, report or fold."""

import logging

from support import Conversation, Raw, Reply, error

IN_HEADER = "sk-proj-Hd7Qw2Zx9Lm4Kp8Rt3Vb6Ny1"
IN_URL = "Ur5Gf8Js2Wd9Xc4Hn7Bq3Mz6"
IN_OUTPUT = "sk-ant-api03-To4Yk7Pw1Ec8Zr5Ud2Fh9Sg3Lj6Va"


def test_planted_keys_stay_out_of_logs_reports_and_folds(
    serve, provider, dialect, cli, caplog, home
):
    for theirs in ("httpx2", "httpcore2"):  # the test's own client
        caplog.set_level(logging.WARNING, theirs)
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.DEBUG, "fanfold")
    upstream = provider.url.replace("//", f"//me:{IN_URL}@") + f"?key={IN_URL}"
    proxy = serve(upstream=upstream, context_limit=8000, log_requests=True)
    client = Conversation(dialect, proxy.url).user("Deploy it.")
    client.headers |= {"authorization": f"Bearer {IN_HEADER}", "cookie": f"id={IN_HEADER}"}
    client.tool("bash", {"command": "cat .env"}, f"REGION=north\nAPI_KEY={IN_OUTPUT}\nDEBUG=1")
    refused = error(dialect, 401, f"Incorrect API key provided: {IN_HEADER} at ?key={IN_URL}")
    provider.script_summary(refused, Reply(f"The user wants a deployment with {IN_OUTPUT}."))
    client.loop(provider, 45)
    provider.script(Raw(0), refused)
    assert [client.post(f"?token={IN_URL}").status_code for _ in range(2)] == [502, 401]
    proxy.stop()

    reports = [
        cli(*command.split())
        for command in (
            *("list", "list --json", "status", "usage", "usage last --json", "summary last"),
            *("show last", "show last --view", "inspect last", "search REGION"),
            f"config --upstream {upstream}",
        )
    ]
    assert len(provider.folds) >= 2 and provider.summaries
    assert [report.err for report in reports if report.status] == []
    for text in (caplog.text, *provider.folds, *(report.out + report.err for report in reports)):
        assert not [key for key in (IN_HEADER, IN_URL, IN_OUTPUT) if key in text], text
    for path in filter(lambda path: path.is_file(), home.rglob("*")):
        assert not [key for key in (IN_HEADER, IN_URL) if key.encode() in path.read_bytes()], path


def test_a_gateways_key_in_the_body_is_sent_but_not_archived(serve, provider, cli):
    proxy = serve()
    fields = {"api_key": IN_HEADER, "extra_headers": {"x-token": IN_URL}}
    Conversation("chat", proxy.url, **fields).ask("Hello.")
    proxy.stop()
    exported = cli("export", "last").out
    assert fields.items() <= provider.last.json.items()
    assert "Hello." in exported and IN_HEADER not in exported and IN_URL not in exported
