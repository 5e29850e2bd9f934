"""Uses the installed program that is named on the command line as a new user would."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import anyio
import httpx2
from mcp import Client, StdioServerParameters

from support import Conversation, Process, Provider, wait_for

PROGRAM = sys.argv[1]
EXAMPLE = Path(__file__).parents[2] / "examples/session.json"
RULE = "Never touch the billing tables."
BARE = {"HOME": os.getcwd(), "PATH": os.defpath, "LANG": "C.UTF-8", "FANFOLD_OFFLINE": "1"}


def fanfold(*arguments):
    command = [PROGRAM, *arguments]
    return subprocess.check_output(command, env=BARE, stdin=subprocess.DEVNULL, text=True)


def fold_a_file():
    assert "compact" in fanfold("--help")
    assert "[fanfold]" in json.dumps(json.loads(fanfold("compact", EXAMPLE, "--json")))
    assert "statements/" in fanfold("search", "bank's originals")
    assert "session" in fanfold("replay", EXAMPLE)
    fanfold("config", "set", "budget", "3k")


def serve_and_look(provider):
    server = Process("serve", "--port", 0, "--upstream", provider.url, command=[PROGRAM], env=BARE)
    try:
        for dialect in ("chat", "responses", "messages"):
            Conversation(dialect, server.url).user(RULE).work(60).send()
            assert RULE in provider.last.fold
        link = wait_for(lambda: re.search(r"http\S+open=\S+(?=\n)", server.log))[0]
        with httpx2.Client(base_url=server.url, follow_redirects=True, timeout=60) as browser:
            overview = browser.get(link).text
            assert RULE in overview
            paths = re.findall(r'"(/fanfold/(?:static|c)/[^"]+)"', overview)
            assert len(paths) > 5
            for path in paths:
                browser.get(path).raise_for_status()
    finally:
        server.stop()


async def recall(fold):
    async with Client(StdioServerParameters(command=PROGRAM, args=["mcp"], env=BARE)) as client:
        handle = re.search(r"fold-[\w-]+", fold)[0]
        answer = await client.call_tool("recall", {"handle": handle, "ref": "m1"})
    assert RULE in answer.content[0].text


if __name__ == "__main__":
    fold_a_file()
    with Provider() as scripted:
        serve_and_look(scripted)
        anyio.run(recall, scripted.last.fold)
        chat = ("chat", "--upstream", scripted.url, "--model", "gpt-5.5")
        assert fanfold(*chat, "-p", "Hello.") == "Done.\n"
