import json

import pytest

from fanfold.folding.ledger.writer import Ledger
from fanfold.folding.types import FoldSpec
from fanfold.items import Item, Part


class History(list):
    """A history, written down turn by turn."""

    def user(self, *texts):
        self.append(Item("user", tuple(Part("text", text) for text in texts)))
        return self

    def assistant(self, text):
        self.append(Item("assistant", (Part("text", text),)))
        return self

    def call(self, tool, result, failed=False, **arguments):
        id = f"call-{len(self)}"
        self.append(Item("assistant", (Part("call", json.dumps(arguments), id, tool),)))
        self.append(Item("tool", (Part("result", result, id, failed=failed),)))
        return self

    def fold(self, room=4_000, **spec):
        return Ledger().write(
            self, FoldSpec(**{"cut": len(self), "handle": "h-1", **spec}, room=room)
        )

    def words(self, room=4_000, **spec):
        """The part of a fold that may go in the user role."""
        fold = self.fold(room, **spec)
        return fold.text[: fold.split]

    def section(self, heading, room=4_000, **spec):
        text = self.fold(room, **spec).text
        return text.partition(f"\n\n## {heading}")[2].partition("\n\n## ")[0]


@pytest.fixture
def history():
    return History()
