import json
import re
import stat

from fanfold.archive import request_log
from fanfold.archive.request_log import log_path, log_request
from support import Conversation


def test_the_log_has_what_the_provider_got_and_no_header(serve, provider, cli, dialect):
    proxy = serve(log_requests=True, budget=3000, summary_enabled=False)
    Conversation(dialect, proxy.url).user("Fix it.").loop(provider, 30)
    lines = log_path().read_bytes().splitlines()
    assert [line.partition(b'"request":')[2][:-1] for line in lines] == [
        request.raw for request in provider.requests
    ]
    assert set(json.loads(lines[0])) == {"at", "link", "request"}
    assert stat.S_IMODE(log_path().stat().st_mode) == 0o600
    found = json.loads(cli("inspect", log_path(), "--json").out)
    assert found["requests"] == len(lines)
    assert {each["cause"] for each in found["cache_breaks"]} == {"the history was compacted"}


def test_deleting_a_conversation_takes_its_requests_out_of_the_log(serve, provider, cli):
    proxy = serve(log_requests=True, budget=3000)
    kept = Conversation("chat", proxy.url)
    kept.ask("About apples.")
    stored = Conversation("responses", proxy.url, previous_response_id="resp_1")
    stored.ask("About pears, held by the provider.")
    Conversation("chat", proxy.url).user("About pears.").loop(provider, 15)
    doomed = proxy.context.conversation("last").id
    kept.ask("More.")
    proxy.stop()
    assert cli("delete", doomed, "--yes").status == 0
    logged = log_path().read_text()
    assert "pears" not in logged and logged.count("About apples.") == 2


def test_nothing_is_logged_unasked(serve, provider):
    Conversation("chat", serve().url).ask("Hi")
    assert not log_path().parent.exists()


def test_every_body_is_one_line():
    for body in (b'{\r\n"messages": []\n}', b'{"a"\n\xff'):
        log_request(body)
    logged = [json.loads(line)["request"] for line in log_path().read_bytes().splitlines()]
    assert logged == [{"messages": []}, '{"a"\n\ufffd']


def test_files_rotate_and_the_oldest_goes(monkeypatch):
    monkeypatch.setattr(request_log, "FILE_BYTES", 50)
    for number in range(7):
        log_request(b"[%d]" % number)
    kept = [json.loads(path.read_text())["request"] for path in sorted(log_path().parent.iterdir())]
    assert kept == [[6], [5], [4], [3], [2]]


def test_a_log_that_cannot_be_written_is_no_error(home):
    home.mkdir()
    log_path().parent.write_text("in the way")
    assert "can't be logged" in log_request(b"{}")


def test_deleting_in_one_archive_leaves_another_s_requests(serve, cli, tmp_path):
    other = serve(archive=tmp_path / "other.db", log_requests=True)
    own = serve(log_requests=True)
    for proxy, text in ((other, "Apples."), (other, "Pears."), (own, "Pears.")):
        Conversation("chat", proxy.url).ask(text)
    own.stop()
    *others, _ = log_path().read_bytes().splitlines()
    assert cli("delete", "last", "--yes").status == 0
    assert log_path().read_bytes().splitlines() == others


def test_lines_that_name_no_archive_go_only_with_their_own_conversation(serve, cli, tmp_path):
    for text, more in (("Apples.", {"archive": tmp_path / "other.db"}), ("Pears.", {})):
        proxy = serve(log_requests=True, **more)
        Conversation("chat", proxy.url).ask(text)
        proxy.stop()
    log_path().write_text(re.sub(r'@\w+"', '"', log_path().read_text()))  # as released
    assert cli("delete", "last", "--yes").status == 0
    assert re.findall("Apples|Pears", log_path().read_text()) == ["Apples"]
