"""The pages. Each shows only what belongs to the viewer's owner."""

from fanfold.console.site import Console, Link


def add_pages(console: Console) -> None:
    console.navigation.append(Link("Conversations", "/"))
