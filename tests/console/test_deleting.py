from playwright.sync_api import expect

from support import Conversation


def test_delete_names_what_goes_and_takes_nothing_else(signed_in, page):
    server, reply = signed_in(), "The quokka's burrow is behind the third eucalyptus. " * 8
    client = Conversation("messages", server.url).user("Find it.").assistant(reply)
    client.ask("More.")
    root = server.context.conversation("last").id
    client.fork(2).ask("Less.")
    fork = server.context.conversation("last").id
    words = "This session is being continued from a previous conversation that ran out of context."
    Conversation("messages", server.url).user(words).assistant(reply).ask("Go on.")
    assert server.context.conversation("last").relation == "compacted"

    page.goto(f"{server.root}/c/{root}")
    page.get_by_role("button", name="Delete", exact=True).click()
    expect(page.locator("#delete li")).to_have_count(1)
    expect(page.locator(f"#delete a[href$='{fork}/export']")).to_be_visible()
    client.fork(2).ask("Begun while the question was open.")
    page.get_by_role("button", name="Delete for good").click()
    expect(page.get_by_role("status").filter(has_text="Deleted 2 conversations.")).to_be_visible()
    left = {found.id for found in server.context.conversations()}
    assert len(left) == 2 and not left & {root, fork}
