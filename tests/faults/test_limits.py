"""Input past a stated limit gets a short, clear refusal, from a process with little memory."""

import gzip
import json
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import pytest

from fanfold.transcripts import read_transcripts
from support import Conversation, Raw
from support.conversation import http
from support.doors import FANFOLD
from support.provider import zstd

GIGABYTE = 1 << 30
CAPPED = ["prlimit", f"--data={GIGABYTE}", "--cpu=60", *FANFOLD]
LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))

pytestmark = pytest.mark.skipif(not shutil.which("prlimit"), reason="needs Linux's prlimit")
soak = pytest.mark.soak


@cache
def bomb(encoding):
    """Eight gigabytes of spaces."""
    return {"gzip": gzip, "zstd": zstd}[encoding].compress(b" " * (1 << 23)) * 1024


def refusal(*arguments, **options):
    done = subprocess.run([*CAPPED, *map(str, arguments)], capture_output=True, **options)
    said = " ".join((done.stdout + done.stderr).decode().split())
    assert done.returncode in (1, 2) and "Traceback" not in said and len(said) < 600, said[-600:]
    return said


@pytest.mark.parametrize("at_once", [1, pytest.param(16, marks=soak)])
def test_the_proxy_refuses_bombs_and_goes_on(serve_process, provider, at_once):
    proxy = serve_process(command=CAPPED)
    url = f"{proxy.url}/v1/chat/completions"

    def post(encoding):
        return http.post(url, content=bomb(encoding), headers={"content-encoding": encoding})

    with ThreadPoolExecutor(at_once) as pool:
        for response in pool.map(post, ["gzip", "zstd"] * at_once):
            assert response.status_code == 413 and "256 MB" in response.text
    assert Conversation("chat", proxy.url).ask("Still there?") == "Done."


@pytest.mark.parametrize("encoding", [gzip, zstd], ids=["gzip", "zstd"])
def test_a_large_file_below_the_limit_is_read_whole(tmp_path, encoding):
    history = [{"role": "user", "content": "x" * 20_000_000}, {"role": "user", "content": "End."}]
    (path := tmp_path / "chat.json").write_bytes(encoding.compress(json.dumps(history).encode()))
    assert len(read_transcripts(path)[0].request.entries) == 2


@soak
def test_the_proxy_refuses_a_body_that_never_ends(serve_process):
    url = f"{serve_process(command=CAPPED).url}/v1/chat/completions"
    response = http.post(url, content=(b" " * (1 << 20) for _ in range(300)))
    assert response.status_code == 413 and "256 MB" in response.text


@soak
@pytest.mark.parametrize("unit", [b"0,", b"{},", b"["], ids=["numbers", "objects", "nesting"])
def test_a_body_of_tiny_values_does_not_end_the_proxy(serve_process, provider, unit):
    provider.strict, provider.default = False, Raw(400, b"Their words.")
    proxy = serve_process(command=CAPPED)
    body = gzip.compress(b'{"messages":[%b0]}' % (unit * (100_000_000 // len(unit))), 1)
    headers = {"content-encoding": "gzip"}
    response = http.post(f"{proxy.url}/v1/chat/completions", content=body, headers=headers)
    assert response.content == b"Their words."
    provider.default = "Done."
    assert Conversation("chat", proxy.url).ask("Still there?") == "Done."


@soak
@pytest.mark.parametrize("encoding", ["gzip", "zstd"])
def test_a_bomb_from_the_upstream_is_not_taken_in(serve_process, provider, encoding):
    """As the reply, as a summary, and as the answer to a question about the window."""
    answer = Raw(200, bomb(encoding), {"content-encoding": encoding})
    provider.default_summary = provider.routes["/v1/models"] = answer
    proxy = serve_process("--context-limit", 8000, "--summary-wait", "true", command=CAPPED)
    client = Conversation("chat", proxy.url).user("Go.").work(30)
    assert client.send() == "Done." and provider.summaries
    provider.script(answer)
    with client.user("More.").stream() as response:
        received = 0
        for chunk in response.iter_raw():
            if (received := received + len(chunk)) > GIGABYTE:
                break
    assert received > GIGABYTE and "MemoryError" not in proxy.log, proxy.log


@pytest.mark.parametrize(
    "command", ["compact", *(pytest.param(c, marks=soak) for c in ("import", "replay", "inspect"))]
)
@pytest.mark.parametrize(
    "kind", ["zstd", *(pytest.param(kind, marks=soak) for kind in ("gzip", "large", "deep"))]
)
def test_a_file_past_a_limit(tmp_path, command, kind):
    with (path := tmp_path / "chat.json").open("wb") as file:
        if kind == "large":
            file.truncate(8 * GIGABYTE)
        else:
            file.write(b"[" * 50_000_000 if kind == "deep" else bomb(kind))
    said = refusal(command, path)
    assert "chat.json" in said and ("nest" if kind == "deep" else "256 MB") in said


@soak
@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("large.yaml", "#" * 2_000_000, "1 MB"),
        ("deep.yaml", "a: " + "[" * 500_000, "nest"),
        ("deep.json", '{"a":' * 150_000, "nest"),
        ("laughs.yaml", f"{LAUGHS}GOOSE_MODEL: *a59", "single value"),
    ],
    ids=lambda value: value[:12],
)
def test_another_tools_settings_past_a_limit(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    assert cause in refusal("config", "import", tmp_path / name)


@soak
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("#" * 2_000_000, "1 MB"),
        ("a = " + "[" * 500_000, "nest"),
        ("a." * 400_000 + "a = 1", "nest"),
    ],
    ids=["large", "deep", "dotted"],
)
def test_settings_past_a_limit(home, text, cause):
    home.mkdir()
    (home / "fanfold.toml").write_text(text)
    assert cause in refusal("config")


@soak
def test_endless_standard_input(provider):
    for command in (["chat", "--upstream", provider.url, "--model", "m"], ["inspect", "-"]):
        with open("/dev/zero", "rb") as endless:
            assert " MB" in refusal(*command, stdin=endless)


@soak
def test_a_bomb_for_a_price_list(provider, monkeypatch):
    provider.routes["/prices"] = Raw(200, bomb("gzip"), {"content-encoding": "gzip"})
    monkeypatch.setenv("FANFOLD_OFFLINE", "0")
    monkeypatch.setenv("FANFOLD_PRICES_URL", f"{provider.url}/prices")
    assert "too long" in refusal("prices", "refresh")
