"""The part of `Context` that reads, changes and erases stored conversations."""

from collections.abc import Callable, Collection, Sequence
from typing import TypeVar

import sqlalchemy as sa

from fanfold.archive import activity, conversations, deletion, folds
from fanfold.archive.database import Archive
from fanfold.archive.records import Conversation, Deleted
from fanfold.concurrency import awaitable
from fanfold.costs.usage import Totals, UsageReport, by_conversation, report
from fanfold.dialects.request import Request
from fanfold.engine import controls
from fanfold.engine.arguments import expect, read_number, read_owner, read_text
from fanfold.engine.controls import FoldStatus
from fanfold.engine.pipeline import Core, Pipeline
from fanfold.engine.view import View
from fanfold.errors import InputError
from fanfold.events import Event
from fanfold.folding.types import Fold, Narrative
from fanfold.recall import answering
from fanfold.settings import Settings
from fanfold.upstream import LOCAL_OWNER

T = TypeVar("T")

Which = View | str  # a conversation: any view of it, its id, the start of its id, or "last"


class StoredConversations:
    """The conversations in a context's archive."""

    _core: Core

    @property
    def settings(self) -> Settings:
        return self._core.settings

    @property
    def archive(self) -> Archive:
        return self._core.archive

    # Reading. A view knows its owner; an id needs one, unless it is the local user's.

    def conversations(self, *, owner: str = LOCAL_OWNER) -> list[Conversation]:
        return self.read(lambda db: conversations.list_conversations(db, read_owner(owner)))

    def conversation(self, which: Which, *, owner: str | None = None) -> Conversation:
        if isinstance(which, View):
            pipeline = self._pipeline_of(which)
            name, own = which.conversation or "", pipeline.snapshot.owner
            self._core.writer.flush_if_room(pipeline.live)
        else:
            name, own = expect("a conversation", which, str, "a view or an id"), LOCAL_OWNER
            self._core.writer.flush_if_room()
        owner = own if owner is None else read_owner(owner)
        return self._core.writer.read(lambda db: conversations.find_conversation(db, owner, name))

    def history(self, which: Which, *, owner: str | None = None) -> Request:
        """The originals, as the client last sent them."""
        found = self.conversation(which, owner=owner)
        return self._core.writer.read(lambda db: conversations.read_request(db, found))

    def folds(self, which: Which, *, owner: str | None = None) -> list[Fold]:
        found, read = self.conversation(which, owner=owner), self._core.writer.read
        entries = read(lambda db: folds.list_folds(db, found))
        return read(lambda db: [f for e in entries if (f := folds.read_fold(db, e.handle))])

    def events(self, which: Which, *, owner: str | None = None) -> list[Event]:
        found = self.conversation(which, owner=owner)
        return self._core.writer.read(lambda db: activity.read_events(db, found.id))

    def preview(self, which: Which, *, owner: str | None = None) -> View:
        """The view that the model gets, with any pin, edit, compaction or undo that is waiting."""
        return View(controls.preview(self._core, self.conversation(which, owner=owner)))

    def summary(self, which: Which, *, owner: str | None = None) -> Narrative | None:
        """The newest narrative: the one in the fold, or one that waits for the next."""
        found = self.conversation(which, owner=owner)
        return controls.open_stored(self._core, found).snapshot.orders.narrative

    def status(self, conversation: Conversation) -> FoldStatus:
        """The fold in force and the orders that wait, without loading the history."""
        return controls.status(self._core, conversation)

    def usage(
        self, which: Which | None = None, *, owner: str | None = None, since: float = 0
    ) -> UsageReport:
        """Tokens, cost and saving of one conversation or all of an owner's, since a Unix time."""
        id, owner = self._scope(which, owner)
        since = read_number("since", since)
        self._settle()
        return report(self.archive, self.settings, owner, id, since)

    def totals(self, ids: Sequence[str]) -> dict[str, Totals]:
        """The usage of each of these conversations, which are given by their whole ids."""
        self._settle()
        return by_conversation(self.archive, self.settings, ids)

    def search(
        self, query: str, which: Which | None = None, *, owner: str | None = None, limit: int = 10
    ) -> list[answering.Hit]:
        """The messages that match best, in one conversation or in all of an owner's."""
        id, owner = self._scope(which, owner)
        self._core.writer.flush()
        return answering.search(self.archive, read_text("query", query), owner, id, limit)

    def read(self, query: Callable[[sa.Connection], T]) -> T:
        """Run a query on the archive, with everything that has happened so far in it."""
        self._settle()
        return self._core.writer.read(query)

    # Orders. Each takes effect at the conversation's next request, whichever program serves it.

    def edit_summary(self, which: Which, text: str, *, owner: str | None = None) -> None:
        """Replace the narrative. Later ones keep what a person wrote."""
        found = self.conversation(which, owner=owner)
        controls.edit_summary(self._core, found, read_text("text", text))

    def pin(self, which: Which, text: str, *, owner: str | None = None) -> None:
        """Keep a text in every later fold."""
        controls.pin(self._core, self.conversation(which, owner=owner), read_text("text", text))

    def unpin(self, which: Which, text: str, *, owner: str | None = None) -> str:
        """Remove a pin, given its text or the start of it. Returns its whole text."""
        found = self.conversation(which, owner=owner)
        return controls.unpin(self._core, found, read_text("text", text))

    def undo(self, which: Which, *, owner: str | None = None) -> View:
        """Go back one fold, and suspend the budget. Returns the view that results."""
        return View(controls.undo(self._core, self.conversation(which, owner=owner)))

    def resume_budget(self, which: Which, *, owner: str | None = None) -> None:
        """Put the budget that an undo suspended back in force."""
        controls.resume_budget(self._core, self.conversation(which, owner=owner))

    # Deleting

    def descendants(self, which: Which, *, owner: str | None = None) -> list[Conversation]:
        """The forks and sub-agents that `delete` erases along with a conversation."""
        found = self.conversation(which, owner=owner)
        return self._core.writer.read(lambda db: deletion.descendants(db, found.id))

    def delete(
        self, which: Which, *, owner: str | None = None, along: Collection[str] | None = None
    ) -> Deleted:
        """Erase a conversation and its descendants, or of those only the ids in `along`."""
        found = self.conversation(which, owner=owner)
        under = [child.id for child in self.descendants(found.id, owner=found.owner)]
        chosen = [id for id in under if along is None or id in along]
        return self._core.delete(deletion.Deletion([found.id, *chosen]))

    def delete_owner(self, owner: str) -> Deleted:
        """Erase all of an owner's conversations and usage."""
        owner = read_owner(owner)
        self._core.conversations.forget(lambda live: live.owner == owner)
        self._core.models.forget(owner)
        ids = self.read(lambda db: deletion.owned_by(db, owner))
        return self._core.delete(deletion.Deletion(ids, owner=owner))

    def prune(
        self, older_than: float, *, owner: str | None = None, only: Collection[str] | None = None
    ) -> Deleted:
        """Erase the conversations, one owner's or all, that have been idle this many seconds.

        With `only`, none but those ids.
        """
        seconds = read_number("older_than", older_than)
        return self._core.prune(seconds, None if owner is None else read_owner(owner), only)

    aconversations = awaitable(conversations)
    aconversation = awaitable(conversation)
    ahistory = awaitable(history)
    afolds = awaitable(folds)
    aevents = awaitable(events)
    apreview = awaitable(preview)
    asummary = awaitable(summary)
    ausage = awaitable(usage)
    asearch = awaitable(search)
    aedit_summary = awaitable(edit_summary)
    apin = awaitable(pin)
    aunpin = awaitable(unpin)
    aundo = awaitable(undo)
    adescendants = awaitable(descendants)
    adelete = awaitable(delete)
    adelete_owner = awaitable(delete_owner)
    aprune = awaitable(prune)

    def _pipeline_of(self, view: View) -> Pipeline:
        pipeline = expect("view", view, View, "what prepare returned")._pipeline
        if pipeline.core is not self._core:
            raise InputError("this view was prepared by another Context")
        return pipeline

    def _settle(self) -> None:
        """Brings the archive up to date for a read."""
        self._core.trim()
        self._core.writer.flush_if_room()

    def _scope(self, which: Which | None, owner: str | None) -> tuple[str | None, str]:
        """A conversation's id, or None for all, and the owner."""
        if which is None:
            return None, LOCAL_OWNER if owner is None else read_owner(owner)
        found = self.conversation(which, owner=owner)
        return found.id, found.owner
