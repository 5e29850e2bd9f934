"""Who gets in, and that a conversation's text stays text."""

import re

import httpx2
import pytest
from playwright.sync_api import expect

from fanfold.console import Viewer
from support import Call, Conversation, Reply, error, wait_for
from support.conversation import KEY

SECRET = "sk-proj-" + "a1B2c3D4e5" * 5


@pytest.fixture
def http():
    with httpx2.Client(trust_env=False, timeout=60) as client:
        yield client


def visits(server, id):
    """Every route, for this conversation."""
    for method, path, _ in server.console.routes:
        yield method, server.root + re.sub(r"\{number.*", "1", path.replace("{id}", id))


def test_no_route_answers_without_the_cookie(console, provider, http):
    server = console()
    Conversation("chat", server.url).ask("A private matter.")
    id = server.context.conversation("last").id
    http.cookies.set(f"fanfold-{server.url.rpartition(':')[2]}", "0" * 64)
    for method, url in [*visits(server, id), ("GET", f"{server.root}/?open=wrong")]:
        response = http.request(method, url, headers={"origin": server.url})
        assert (response.status_code, "private" in response.text) == (401, False), url
    assert len(provider.requests) == len(server.context.conversations()) == 1


def test_the_link_is_traded_for_a_cookie_that_scripts_cannot_read(signed_in, home, provider, page):
    server = signed_in()
    assert page.url == f"{server.root}/"
    [cookie] = page.context.cookies()
    assert (cookie["httpOnly"], cookie["path"]) == (True, "/fanfold/")
    assert cookie["value"] not in server.link
    assert page.goto(f"{server.root}/v1/models").status == 404
    assert not provider.probes
    assert (home / "console.key").stat().st_mode & 0o777 == 0o600
    (home / "console.key").unlink()
    assert page.goto(server.root).status == 401


def test_another_host_or_origin_is_refused(console, closed_url, http):
    server = console()
    Conversation("chat", server.url).ask("Hello.")
    policy = http.get(server.link, follow_redirects=True).headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert not re.search(r"unsafe|\*|http|data:", policy)
    assert http.get(server.address(), headers={"host": "example.test"}).status_code == 403
    delete = f"{server.address()}/delete"
    for origin in ("https://example.test", "null", closed_url, None):
        assert http.post(delete, headers={"origin": origin} if origin else {}).status_code == 403
    assert server.context.conversations()
    assert http.post(delete, headers={"origin": server.url}).status_code == 303


def test_a_viewer_has_only_their_own_conversations_and_rights(console, http):
    async def someone_else(_):
        return Viewer("someone else")

    server = console(authenticate=someone_else, model="gpt-5.5")
    Conversation("chat", server.url).ask("A private matter.")
    id = server.context.conversation("last").id
    for method, url in visits(server, id):
        response = http.request(method, f"{url}?q=matter", headers={"origin": server.url})
        assert "private" not in response.text, url
        if id in url or url.endswith(("/settings", "/prices")):
            assert response.status_code == (404 if id in url else 403), url
    assert "No conversations yet" in http.get(f"{server.root}/").text


@pytest.mark.parametrize("path", ["/?page=x", "/c/last?at=-1", "/c/last/m9", "/c/last/folds/0"])
def test_a_wrong_address_gets_a_page_that_says_so(console, http, path):
    server = console()
    Conversation("chat", server.url).ask("Hello.")
    http.get(server.link)
    response = http.get(server.root + path)
    assert response.status_code in (400, 404)
    assert re.search("must be a whole number|has no such", response.text)


@pytest.mark.parametrize("command", ["serve", "run"])
def test_serve_and_run_print_a_link_that_works(spawn, provider, http, command):
    rest = ["--port", 0] if command == "serve" else ["--", "sleep", 120]
    process = spawn(command, "--upstream", provider.url, *rest)
    link = wait_for(lambda: re.search(r"http\S+open=\S+(?=\n)", process.log))[0]
    assert "No conversations yet" in http.get(link, follow_redirects=True).text
    process.terminate()
    process.wait()


def test_hostile_text_in_every_field_stays_text(signed_in, provider, monkeypatch, page):
    bait = f"{provider.url}/bait"

    def hostile(field):
        return (
            f"\"'><i id=planted>{field}</i></textarea></title></pre><script>ran=1</script>"
            f"<img src={bait} onerror=ran=1> ![x]({bait}) [x](javascript:ran=1) <{bait}>"
        )

    def check(*fields):
        expect(page.locator("main")).to_be_visible()
        foreign = "#planted, main script, img:not([src^='/fanfold/']), a[href*=':'], [onerror]"
        expect(page.locator(foreign)).to_have_count(0)
        assert page.evaluate("window.ran") is None
        for field in fields:
            expect(page.locator("body")).to_contain_text(f"<i id=planted>{field}</i>")

    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    server = signed_in(budget=6_000, summary_enabled=False, model=hostile("model"))
    provider.strict = False
    client = Conversation(
        "chat",
        server.url,
        model=hostile("model"),
        system=f"# {hostile('section')}\nYou must never {hostile('rule')}",
        tools={hostile("schema"): ["path"]},
    )
    client.user(f"{hostile('title')} My key is {SECRET}").work(25)
    client.assistant(hostile("reply"), [Call(hostile("tool"), {hostile("key"): hostile("value")})])
    client.results(f"{hostile('result')} needle {SECRET}").send()
    server.context.pin("last", hostile("pin"))
    server.context.edit_summary("last", hostile("summary"))
    client.ask("Go on.")
    address = server.address()
    for url, fields in {
        f"{server.root}/": ("title", "model"),
        address: ("title", "model", "reply", "tool", "key", "value", "result"),
        f"{address}/view": ("section", "schema", "pin", "summary", "result"),
        f"{address}/m1": ("title",),
        f"{address}/folds/2": ("pin", "summary"),
        f"{address}/summary": ("pin", "summary"),
        f"{address}/anatomy": ("section", "rule", "schema"),
        f"{server.root}/search?q=needle+planted": ("title", "result"),
        httpx2.URL(f"{server.root}/search", params={"q": hostile("query")}): (),
        f"{server.root}/settings": (),
        f"{server.root}/chat": (),
    }.items():
        assert page.goto(str(url)).status == 200
        check(*fields)
        assert SECRET not in page.content(), url
        assert KEY not in page.content(), url

    provider.script(
        Reply(hostile("stream"), [Call(hostile("call"))]),
        error("chat", 400, hostile("error")),
    )
    page.get_by_label("Message", exact=True).fill(hostile("typed"))
    page.keyboard.press("Enter")
    expect(page.locator("#carry-on")).to_be_visible()
    check("typed", "stream", "call", "error")
    assert not [probe for probe in provider.probes if "bait" in probe.path]
