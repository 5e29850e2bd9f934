"""The agent's three doors, each in a process of its own, as a person uses them."""

import json
import signal
import sys

import pytest
from playwright.sync_api import expect

from fanfold.dialects import DIALECT_NAMES
from fanfold.phrases import dollars
from support import MODELS
from support.browser import browser, page  # noqa: F401
from support.chat_page import say, sign_in_link
from support.team import populate
from support.terminal import Terminal

IMPATIENT = """
import sys
from fanfold.agent import silence
from fanfold.cli import main
silence.SILENT_AFTER = 1
if "--team" in sys.argv:
    from fanfold.costs import spending
    spending.LEASE = 5
    from fanfold.fleets import queue, runner, worker
    queue.POLL = runner.CHECK_EVERY = worker.HEARTBEAT_SECONDS = 0.1
sys.exit(main())
"""
COMMAND = [sys.executable, "-c", IMPATIENT]


class TerminalDoor:
    def __init__(self, request, flags):
        self._request, self._flags = request, flags
        self._start()

    def _start(self, *more):
        folder = self._request.getfixturevalue("tmp_path")
        self.terminal = terminal = Terminal([*self._flags, *more], folder, command=COMMAND)
        self._request.addfinalizer(lambda: terminal.process.close(force=True))

    def send(self, text):
        self.terminal.ready().type(f"{text}\r")

    def see(self, text):
        self.terminal.wait(lambda: text in self.terminal.text)

    def stop(self):
        self.terminal.process.send("\x03")

    def kill(self):
        self.terminal.process.kill(signal.SIGKILL)
        self._start("--resume")

    def see_unfinished(self):
        self.terminal.see("/continue finishes it")

    def carry_on(self):
        self.send("/continue")

    def see_finished(self, text):
        since = self.terminal.see(text).ready().text.rpartition(text)[2]
        assert "did not finish" not in since

    def see_cost(self, cost, estimated):
        self.see(f"· {dollars(cost, estimated)}")


class ConsoleDoor:
    def __init__(self, request, flags):
        self.page, spawn = map(request.getfixturevalue, ("page", "spawn"))
        self._spawn = lambda: spawn("ui", "--no-browser", "--port", 0, *flags, command=COMMAND)
        self._start("/fanfold/chat")

    def _start(self, path):
        self.server = self._spawn()
        self.page.goto(sign_in_link(self.server))
        self.page.goto(self.server.url + path)

    def send(self, text):
        say(self.page, text)

    def see(self, text):
        expect(self.page.locator("main")).to_contain_text(text, use_inner_text=True)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def stop(self):
        self.button("Stop").click()

    def kill(self):
        path = self.page.url.removeprefix(self.server.url)
        self.page.goto("about:blank")
        self.server.kill()
        self._start(path)

    def see_unfinished(self):
        expect(self.button("Carry on")).to_be_visible()

    def carry_on(self):
        self.button("Carry on").click()

    def see_finished(self, text):
        expect(self.page.locator("#messages")).to_contain_text(text)
        expect(self.page.locator("#controls")).to_be_empty()

    def see_cost(self, cost, estimated):
        self.see(f" {dollars(cost, estimated)}")


class FleetDoor(ConsoleDoor):
    """Each message is an event, and so a run. Its end is also checked on the command line."""

    def __init__(self, request, flags):
        fixtures = map(request.getfixturevalue, ("page", "spawn", "cli", "home", "tmp_path"))
        self.page, spawn, self._cli, home, folder = fixtures
        upstream, (model, dialect) = flags[:2], flags[3::2]
        home.mkdir()
        member = populate(home / "archive.db")["member"]
        fleet = {"instructions": "Answer.", "model": model, "dialect": dialect}
        (file := folder / "fleet.json").write_text(json.dumps(fleet))
        assert self._cli("fleet", "apply", "north", "desk", file).status == 0
        self._spawn = lambda: spawn("serve", "--team", "--port", 0, *upstream, command=COMMAND)
        self._start("/fanfold/sign-in")
        self.page.locator("[name=key]").fill(member.key)
        self.page.keyboard.press("Enter")
        self.page.get_by_role("link", name="Fleets").wait_for()

    def _start(self, path):
        self.server = self._spawn()
        self.page.goto(self.server.url + path)

    def send(self, text):
        self._event = "fleet", "send", "north", "desk", text, "--key", text
        self.page.goto(f"{self.server.url}/fanfold/runs/{self._cli(*self._event).out.strip()}")

    def see_unfinished(self):
        expect(self.button("Resume")).to_be_visible()
        waited = self._cli(*self._event, "--wait")
        assert (waited.status, waited.out, "the run stopped: " in waited.err) == (1, "", True)

    def carry_on(self):
        self.button("Resume").click()

    def see_finished(self, text):
        expect(self.page.locator("#run .badge")).to_have_text("done")
        expect(self.page.locator("#run [role=status]")).to_have_count(0)
        waited = self._cli(*self._event, "--wait")
        self.answer = waited.out.strip()
        assert (waited.status, self.answer.endswith(text)) == (0, True)


DOORS = {"terminal": TerminalDoor, "console": ConsoleDoor, "fleet": FleetDoor}


@pytest.fixture(params=DIALECT_NAMES)
def dialect(request):
    """Each that the agent speaks."""
    return request.param


@pytest.fixture(params=DOORS)
def door(request, provider, dialect):
    flags = "--upstream", provider.url, "--model", MODELS[dialect], "--dialect", dialect
    opened = DOORS[request.param](request, flags)
    opened.is_fleet = request.param == "fleet"
    return opened
