from concurrent.futures import ThreadPoolExecutor

import pytest

from fanfold.models.listings import LocalServer
from fanfold.models.local import LocalServers

LLAMA = {"data": [{"id": "smol", "owned_by": "llamacpp", "meta": {"n_ctx": 4096}}]}
SERVERS = {
    "llama.cpp": ({"/v1/models": LLAMA}, LocalServer("llama.cpp", 4096), 1),
    "llama.cpp's router": (
        {"/v1/models": {"data": [{"id": "unloaded", "owned_by": "llamacpp"}, *LLAMA["data"]]}},
        LocalServer("llama.cpp", 4096),
        1,
    ),
    "older llama.cpp": (
        {
            "/v1/models": {"data": [{"id": "a.gguf", "meta": {"n_ctx_train": 8192}}]},
            "/props": {"default_generation_settings": {"n_ctx": 2048}},
        },
        LocalServer("llama.cpp", 2048),
        3,
    ),
    "vLLM": (
        {"/v1/models": {"data": [{"id": "smol", "owned_by": "vllm", "max_model_len": 16384}]}},
        LocalServer("vllm", 16384),
        1,
    ),
    "vLLM adapter": (
        {
            "/v1/models": {
                "data": [
                    {"id": "base", "max_model_len": 16384},
                    {"id": "smol", "max_model_len": None},
                ]
            }
        },
        LocalServer("vllm", 16384),
        1,
    ),
    "Ollama": (
        {
            "/v1/models": {"data": [{"id": "smol:latest", "owned_by": "library"}]},
            "/api/ps": {"models": [{"name": "smol:latest", "context_length": 32768}]},
        },
        LocalServer("ollama", 32768),
        2,
    ),
    "LM Studio": (
        {
            "/api/ps": {"error": "Unexpected endpoint"},
            "/api/v1/models": {
                "models": [
                    {"key": "other", "loaded_instances": []},
                    {
                        "key": "smol",
                        "max_context_length": 131072,
                        "loaded_instances": [{"id": "smol", "config": {"context_length": 8192}}],
                    },
                ]
            },
        },
        LocalServer("lmstudio", 8192),
        4,
    ),
}


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


@pytest.mark.parametrize("suffix", ["", "/v1/"])
@pytest.mark.parametrize("name", SERVERS)
def test_each_kind_is_recognised_once(site, name, suffix):
    site.pages, expected, requests = SERVERS[name]
    servers = LocalServers()
    with ThreadPoolExecutor(4) as pool:
        found = set(pool.map(lambda _: servers.look(site.url + suffix, "smol", {}), range(8)))
    assert found == {expected}
    assert len(site.seen) == requests


def test_a_known_window_is_asked_again_after_a_while_with_one_request(site):
    site.pages["/props"] = {"default_generation_settings": {"n_ctx": 2048}}
    servers = LocalServers(clock := Clock())
    servers.look(site.url, "smol", {})
    site.pages["/props"] = {"default_generation_settings": {"n_ctx": 8192}}
    assert servers.look(site.url, "smol", {}).window == 2048
    clock.now += 61
    site.seen.clear()
    assert servers.look(site.url, "smol", {}).window == 8192
    assert [path for path, _ in site.seen] == ["/props"]


def test_ollama_is_assumed_small_until_loaded_and_remembered_when_idle(site):
    site.pages["/api/ps"] = idle = {"models": []}
    servers = LocalServers(clock := Clock())
    assert servers.look(site.url, "qwen3:8b", {}) == LocalServer("ollama", 4096, assumed=True)
    site.pages["/api/ps"] = {"models": [{"name": "qwen3:8b", "context_length": 32768}]}
    assert servers.look(site.url, "qwen3:8b", {}) == LocalServer("ollama", 32768)
    assert servers.look(site.url, "qwen3:4b", {}).assumed
    site.pages["/api/ps"] = idle
    clock.now += 600
    assert servers.look(site.url, "qwen3:8b", {}) == LocalServer("ollama", 32768)
    assert servers.look(site.url, "gpt-oss:120b-cloud", {}) is None


@pytest.mark.parametrize(
    "everywhere",
    [
        (404, b"{}"),
        (501, b""),
        b"<html>",
        b"\xff\xfe",
        [1, 2],
        {"models": []},
        {"data": []},
        {"data": [{"id": "gpt-5.6", "owned_by": "openai"}]},
        {"data": [{"id": "gpt-5.6"}, {"id": "smol", "max_model_len": 4096}]},
        {"data": [{"id": 7, "max_model_len": 9}], "default_generation_settings": 1},
    ],
)
def test_a_gateway_is_no_local_server_and_is_not_asked_again(site, everywhere):
    site.otherwise = everywhere
    servers = LocalServers()
    assert servers.look(site.url, "gpt-5.6", {}) is None
    site.seen.clear()
    assert servers.look(site.url, "another", {}) is None
    assert not site.seen


def test_only_credentials_are_passed_on(site):
    site.pages["/v1/models"] = LLAMA
    headers = {"Authorization": "Bearer fake", "Cookie": "a=b", "Content-Length": "99"}
    LocalServers().look(site.url, "smol", headers)
    ((_, sent),) = site.seen
    assert sent["authorization"] == "Bearer fake"
    assert not {"cookie", "content-length"} & set(sent)


def test_a_server_that_is_still_loading_is_asked_again_at_once(site):
    site.otherwise = (503, b"Loading model")
    servers = LocalServers()
    assert servers.look(site.url, "smol", {}) is None
    site.pages["/v1/models"] = LLAMA
    assert servers.look(site.url, "smol", {}).window == 4096


@pytest.mark.parametrize("failure", [(None, b""), (503, b""), (401, b"")])
def test_a_failed_question_keeps_the_last_answer(site, failure):
    site.pages["/v1/models"] = LLAMA
    servers = LocalServers(clock := Clock())
    servers.look(site.url, "smol", {})
    site.pages["/v1/models"] = failure
    clock.now += 61
    assert servers.look(site.url, "smol", {}).window == 4096
    assert len(site.seen) == 2


@pytest.mark.parametrize("upstream", ["https://api.example.com/v1", "http://[broken", ""])
def test_hosted_upstreams_are_never_asked(upstream, monkeypatch):
    monkeypatch.setattr("httpx2.Client", lambda **_: pytest.fail("a client was made"))
    assert LocalServers().look(upstream, "gpt-5.6", {}) is None
