"""Fixtures for every test. No test sees the real home, settings or keys of whoever runs it."""

import logging
import os
import re
import socket
import subprocess
import threading
from pathlib import Path

import pytest

from support import DIALECTS, Process, Provider, Result
from support.doors import FANFOLD, Proxy, wait_for

OPT_IN = {
    "clients": "runs real agents found on PATH (select with -m clients)",
    "recipes": "runs docs/recipes.md with the frameworks installed (make test-recipes)",
    "llama": "runs a real model with llama.cpp (select with -m llama)",
    "install": "installs fanfold in fresh environments (make test-install)",
    "soak": "a long fault test (make soak)",
}
_OUTSIDE = re.compile(
    r"(FANFOLD|GOOSE|OPENAI|ANTHROPIC|OPENROUTER|OLLAMA|CODEX|CLAUDE|AZURE|AWS|GEMINI|GOOGLE)_.*"
    r"|.*_API_KEY|(HTTPS?|ALL)_PROXY",
    re.IGNORECASE,
)


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="count a skipped test as a failure")


def pytest_configure(config):
    for name, meaning in OPT_IN.items():
        config.addinivalue_line("markers", f"{name}: {meaning}")


def pytest_collection_modifyitems(config, items):
    unwanted = set(OPT_IN) - set(re.findall(r"\w+", config.option.markexpr))
    left = [item for item in items if any(map(item.get_closest_marker, unwanted))]
    if left:
        config.hook.pytest_deselected(items=left)
        items[:] = [item for item in items if item not in left]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _refuse_skip(item.config, (yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _refuse_skip(collector.config, (yield))


def _refuse_skip(config, report):
    if report.skipped and config.option.no_skips and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"--no-skips: {report.longrepr[2]}"
    return report


@pytest.fixture(scope="session")
def closed_url():
    """A loopback address that is ours, and where nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch, closed_url):
    """FANFOLD_HOME, which does not exist yet."""
    for name in list(filter(_OUTSIDE.fullmatch, os.environ)):
        monkeypatch.delenv(name)
    path = tmp_path_factory.mktemp("state") / "fanfold"
    monkeypatch.setenv("FANFOLD_HOME", str(path))
    monkeypatch.setenv("FANFOLD_PRICES_URL", closed_url)  # commands refresh prices unasked
    return path


@pytest.fixture(autouse=True)
def _restore_logging():
    """Commands that run in this process set the log up for themselves."""
    log, fallback = logging.getLogger("fanfold"), logging.lastResort
    handlers, level = log.handlers[:], log.level
    yield
    for added in set(log.handlers) - set(handlers):
        added.close()
    log.handlers, logging.lastResort, logging.raiseExceptions = handlers, fallback, True
    log.setLevel(level)


@pytest.fixture(params=DIALECTS)
def dialect(request):
    return request.param


@pytest.fixture(scope="session")
def shared():
    """The folder of recorded conversations beside the checkout."""
    path = Path(__file__).resolve().parents[2] / "shared"
    if not (path / "corpus").is_dir():
        pytest.skip("the recorded conversations in ../shared are missing")
    return path


@pytest.fixture
def provider():
    """Fails the test if it had to refuse a request. To expect that, clear `provider.invalid`."""
    with Provider() as running:
        yield running
    assert not running.invalid, "the provider refused a request"


@pytest.fixture
def cli(capsys):
    """`cli("list")` runs a command in this process."""

    def run(*arguments):
        from fanfold.cli import main

        capsys.readouterr()
        status = main(list(map(str, arguments)))
        return Result(status, *capsys.readouterr())

    return run


@pytest.fixture
def cli_process():
    """`cli_process("list", input=...)` runs a command to its end in a process of its own."""

    def run(*arguments, input="", **options):
        command = [*FANFOLD, *map(str, arguments)]
        done = subprocess.run(command, input=input, capture_output=True, text=True, **options)
        return Result(done.returncode, done.stdout, done.stderr)

    return run


@pytest.fixture
def serve(provider, home, request):
    """`serve(**settings)` starts a proxy in front of `provider`, with the archive in `home`."""

    def start(**settings):
        proxy = Proxy(**{"archive": home / "archive.db", "upstream": provider.url, **settings})
        request.addfinalizer(proxy.stop)
        request.addfinalizer(provider.closing.set)  # first, so that no gate holds the proxy up
        return proxy

    return start


@pytest.fixture
def settle():
    """Waits until no narrative is being written."""
    return lambda timeout=60: wait_for(
        lambda: all(thread.name != "fanfold-narrative" for thread in threading.enumerate()), timeout
    )


@pytest.fixture
def spawn(request):
    """`spawn("ui", ...)` starts a command in a process that is killed after the test."""

    def start(*arguments, **options):
        process = Process(*arguments, **options)
        request.addfinalizer(process.stop)
        return process

    return start


@pytest.fixture
def serve_process(provider, spawn):
    """`serve_process("--budget", 2000)` starts `fanfold serve` in front of `provider`."""
    return lambda *flags, **options: spawn(
        "serve", "--port", 0, "--upstream", provider.url, *flags, **options
    )
