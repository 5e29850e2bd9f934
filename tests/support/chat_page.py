"""Using the console's chat in a browser, and an MCP server for it."""

import re

from playwright.sync_api import expect

from support.doors import wait_for

NOTES = """
import sys
from mcp.server import MCPServer

server = MCPServer("notes")

@server.tool()
def jot(text: str) -> str:
    with open(sys.argv[1], "a") as file:
        file.write(text)
    return "Written down."

server.run()
"""


def sign_in_link(server):
    """The link that a `fanfold ui` process prints."""
    return wait_for(lambda: re.search(r"http://\S+open=\S+(?=\s)", server.log))[0]


def box(page):
    return page.get_by_label("Message", exact=True)


def say(page, text):
    box(page).fill(text)
    page.wait_for_load_state()  # until its script has come, Enter only adds a line
    page.keyboard.press("Enter")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def answered(page, ref):
    expect(page.locator(f"#{ref}.assistant")).to_be_visible()
    expect(page.locator("#controls[data-version]:not([data-running])")).to_be_attached()
