"""The pages. Each shows only what belongs to the viewer's owner."""

from fanfold.console.pages import conversation, orders, overview, settings
from fanfold.console.site import Console, Link


def add_pages(console: Console) -> None:
    console.navigation += [
        Link("Conversations", "/"),
        Link("Settings", "/settings", lambda viewer: viewer.may_configure),
    ]
    console.get("/", overview.overview)
    console.get("/search", overview.search)

    console.get("/c/{id}", conversation.history)
    console.get("/c/{id}/view", conversation.view)
    console.get("/c/{id}/m{number:[0-9]{1,9}}", conversation.message)
    console.get("/c/{id}/folds/{number:[0-9]{1,9}}", conversation.fold)
    console.get("/c/{id}/summary", conversation.summary)
    console.get("/c/{id}/anatomy", conversation.anatomy)
    console.get("/c/{id}/export", conversation.export)
    console.get("/c/{id}/view/export", conversation.export_view)

    console.post("/c/{id}/compact", orders.compact)
    console.post("/c/{id}/summary", orders.edit_summary)
    console.post("/c/{id}/undo", orders.undo)
    console.post("/c/{id}/pin", orders.pin)
    console.post("/c/{id}/delete", orders.delete)

    console.get("/settings", settings.show)
    console.post("/settings", settings.save)
    console.post("/prices", settings.refresh_prices)
