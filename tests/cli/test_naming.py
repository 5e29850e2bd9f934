"""What a person did to a conversation is called by its name, and only compactions are counted."""

import json
import re

from support import Conversation


def test_orders_are_named_and_not_counted_as_folds(cli, serve, provider, listed):
    proxy = serve(budget=4_000, summary_enabled=False)
    client, context = Conversation("chat", proxy.url).user("Fix it."), proxy.context
    client.send()
    orders = [
        lambda: context.pin("last", "Mind the gap."),
        lambda: client.work(20),
        lambda: context.unpin("last", "Mind"),
        lambda: context.edit_summary("last", "We chose the queue."),
        lambda: client.work(3).ask("More.") and context.compact("last"),
        lambda: context.undo("last"),
        lambda: context.pin("last", "Mind the step."),
    ]
    for order in orders:
        client.user("Next.")
        order()
        client.send()
    proxy.stop()
    shown = re.findall(r"at m\d+ +([A-Z][\w -]+):", cli("show", "last").out)
    assert shown == [
        *("Pinned", "Auto-compacted context", "Unpinned", "Summary edited"),
        *("Manually compacted context", "Undone", "Pinned"),
    ]
    assert listed()[0]["folds"] == json.loads(cli("status", "--json").out)["folds"] == 2
