"""The pages. Each shows only what belongs to the viewer's owner."""

from functools import partial

from fanfold.console.chats import Chats
from fanfold.console.pages import chat, conversation, orders, overview, settings
from fanfold.console.site import Console, Link


def add_pages(console: Console, chats: Chats | None = None) -> None:
    chats = chats or Chats(console.context)
    console.on_shutdown.append(chats.close)
    console.navigation += [
        Link("Conversations", "/"),
        Link("Chat", "/chat"),
        Link("Settings", "/settings", lambda viewer: viewer.may_configure),
    ]
    console.get("/", overview.overview)
    console.get("/search", overview.search)

    console.get("/c/{id}", conversation.history)
    console.get("/c/{id}/view", conversation.view)
    console.get("/c/{id}/m{number:[0-9]{1,9}}", conversation.message)
    console.get("/c/{id}/m{number:[0-9]{1,9}}/unmasked", conversation.unmasked_reply)
    console.get(
        "/c/{id}/m{number:[0-9]{1,9}}/{attachment:[1-9][0-9]{0,3}}", conversation.attachment
    )
    console.get("/c/{id}/folds/{number:[0-9]{1,9}}", conversation.fold)
    console.get("/c/{id}/summary", conversation.summary)
    console.get("/c/{id}/anatomy", conversation.anatomy)
    console.get("/c/{id}/export", conversation.export)
    console.get("/c/{id}/view/export", conversation.export_view)

    compactions = orders.Compactions(chats)
    console.post("/c/{id}/compact", compactions.start)
    console.post("/c/{id}/compact/cancel", compactions.cancel)
    console.post("/c/{id}/summary", orders.edit_summary)
    console.post("/c/{id}/undo", orders.undo)
    console.post("/c/{id}/resume", orders.resume_budget)
    console.post("/c/{id}/pin", orders.pin)
    console.post("/c/{id}/unpin", orders.unpin)
    console.post("/c/{id}/delete", partial(orders.delete, chats))

    console.get("/chat", chat.new)
    console.post("/chat", partial(chat.start, chats))
    console.get("/c/{id}/turn", partial(chat.poll, chats))
    console.post("/c/{id}/send", partial(chat.send, chats))
    console.post("/c/{id}/answer", partial(chat.answer, chats))
    console.post("/c/{id}/stop", partial(chat.stop, chats))

    console.get("/settings", settings.show)
    console.post("/settings", settings.save)
    console.post("/prices", settings.refresh_prices)
