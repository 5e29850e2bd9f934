"""Getting originals back: hits for programs, and pages for models."""

import re
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Annotated, Any

import msgspec

from fanfold.archive import conversations
from fanfold.archive.database import Archive
from fanfold.archive.folds import find_fold, read_fold
from fanfold.archive.records import Conversation, Gauge
from fanfold.archive.search.excerpts import best_lines, find_marks
from fanfold.archive.search.files import names_file
from fanfold.archive.search.query import Query
from fanfold.archive.search.searcher import (
    SearchMatch,
    SearchResults,
    search_histories,
    search_items,
    search_owner,
)
from fanfold.archive.search.texts import SourcedText, author, readable
from fanfold.dialects.attachments import attachments_of
from fanfold.errors import InputError
from fanfold.folding.types import Fold
from fanfold.identity.history import History
from fanfold.items import Item, Role, position_of, ref
from fanfold.recall.pages import (
    RecallPage,
    file_page,
    hits_per_page,
    original_page,
    page_size,
    results_page,
)
from fanfold.secrets import mask

MAX_HITS = 10_000
_MAX_OF_A_FILE = 300  # messages, calls and their results alike
_HANDLE = re.compile(r"fold-[0-9a-f]+")


class Hit(msgspec.Struct, frozen=True):
    """One message that a search found."""

    ref: str
    index: int  # its place in the history, leading instructions included
    role: Role
    text: str  # all of it
    conversation: str | None
    score: float  # only for comparing the hits of one search
    source: str  # the call that it answers, such as "read src/app.py"
    excerpt: str  # a few lines around the best match, with credentials masked
    marks: list[tuple[int, int]]  # the matches in the excerpt


class _Arguments(msgspec.Struct):
    query: str | None = None
    ref: str | None = None
    page: Annotated[int, msgspec.Meta(ge=0, le=1_000_000)] | None = None


class Recall:
    """One history's past. Whoever makes it chooses the history, and no argument can change that."""

    def __init__(
        self,
        archive: Archive,
        owner: str,
        stored: Conversation | None,
        gauge: Gauge | Conversation,
        scope: str,
        held: tuple[History, int] | None = None,
        fold: Fold | None = None,
    ) -> None:
        """`held` is the history itself, if it is at hand, and its number of instructions."""
        self._archive, self._owner, self._stored, self._held = archive, owner, stored, held
        self._fold = fold
        self._size = page_size(gauge.due or gauge.window)
        self._attachment_room = gauge.window // 2
        self._everything = scope == "all" and stored is not None

    @classmethod
    def of_handle(cls, archive: Archive, handle: object, owner: str, scope: str) -> "Recall":
        """The history up to that fold. What came later may since have been rewound."""
        named = _HANDLE.search(handle) if isinstance(handle, str) else None
        with archive.reading() as db:
            entry = named and find_fold(db, named[0])
            stored = entry and conversations.history_of(db, entry)
            fold = read_fold(db, entry.handle) if entry else None
        if not stored or stored.owner != owner:
            raise InputError(
                f"there is no fold with this handle for the owner {owner!r:.80}: give the one in "
                "the first line of the fold, which starts with fold-"
            )
        return cls(archive, owner, stored, stored, scope, fold=fold)

    def search(self, query: str, limit: int = 10) -> list[Hit]:
        results = self._search(query, _checked(limit))
        own, stored_index = self._own(), _stored_indexes(self._archive, self._owner)

        def hit(found: SearchMatch) -> Hit:
            if not own(found):
                return _hit(results, found, found.conversation, stored_index(found))
            conversation = self._stored.id if self._stored else None
            if not self._held:
                return _hit(results, found, conversation, stored_index(found))
            history, lead = self._held
            return _hit(results, found, conversation, lead + history.places[found.position])

        return list(map(hit, results.found))

    def answer(self, arguments: Mapping[str, Any] | str) -> RecallPage:
        """The result of a call of the tool."""
        try:
            given = msgspec.json.decode(arguments) if isinstance(arguments, str) else arguments
            asked = msgspec.convert(given, _Arguments, strict=False)
        except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
            raise InputError(f"the arguments are wrong: {error}") from None
        page, query = asked.page or 1, (asked.query or "").strip()
        if name := (asked.ref or "").strip():
            return self._fetch(name, page)
        if not query:
            raise InputError("give a query to search for, or a ref such as m42")
        return RecallPage(self._look_up(query, page))

    def _look_up(self, query: str, page: int) -> str:
        results = self._search(query, min(page * hits_per_page(self._size) + 1, MAX_HITS))
        if of_file := names_file(results):
            results = self._search(query, _MAX_OF_A_FILE)
        own = self._own()
        found = [one if own(one) else _masked(one) for one in results.found]

        def name_of(one: SearchMatch) -> str:
            return ref(one.position) if own(one) else f"{one.conversation}:{ref(one.position)}"

        if of_file:  # newest first, and other conversations last
            found.sort(key=lambda one: -one.position if own(one) else 1)
        lay_out = file_page if of_file else results_page
        return lay_out(results._replace(found=found), name_of, page, self._size, self._in_view())

    def _in_view(self) -> str:
        """The fold and its tail, which whoever asks has already."""
        if not (fold := self._fold):
            return ""
        if self._held:
            tail = self._held[0].items[fold.cut :]
        else:
            assert self._stored
            with self._archive.reading() as db:
                tail = [item for _, item in conversations.read_items(db, self._stored, fold.cut)]
        whole = (item for at, item in enumerate(tail, fold.cut) if at not in fold.clips)
        return "\n".join([fold.text, *map(readable, whole)])

    def _search(self, text: str, limit: int) -> SearchResults:
        query, archive = Query(text), self._archive
        if self._everything:
            return search_owner(archive, self._owner, query, limit)
        if self._stored:
            return search_histories(archive, [self._stored, *self._earlier], query, limit)
        assert self._held
        return search_items(self._held[0].items, query, limit)

    @cached_property
    def _earlier(self) -> list[Conversation]:
        """What came before the client's own compactions."""
        if not (self._stored and self._stored.parent_id):
            return []
        with self._archive.reading() as db:
            return conversations.compacted_before(db, self._stored)

    def _reaches(self, other: str, position: int) -> bool:
        with self._archive.reading() as db:
            return position < conversations.stored_ends(db, self._earlier).get(other, 0)

    def _own(self) -> Callable[[SearchMatch], bool]:
        if not (self._stored and (self._everything or self._earlier)):
            return lambda _: True
        with self._archive.reading() as db:
            ends = conversations.stored_ends(db, [self._stored])
        return lambda found: found.position < ends.get(found.conversation, 0)

    def _fetch(self, name: str, page: int) -> RecallPage:
        other, _, address = name.strip("[]() ").lower().rpartition(":")
        if (position := position_of(address)) is None:
            raise InputError(f"a ref looks like m42, and {name[:40]!r} does not")
        if other and not (self._everything or self._reaches(other, position)):
            raise InputError("only this conversation can be recalled: give a ref such as m42")
        item = self._item(other, position)
        if other:  # its credentials may never have gone to this provider, and no image is masked
            text = mask(readable(item))
            return original_page(f"{other}:{address}", author(item), text, page, self._size)
        attached = attachments_of(item), self._attachment_room
        return original_page(address, author(item), readable(item), page, self._size, *attached)

    def _item(self, other: str, position: int) -> Item:
        if self._held and not other:
            length, found = len(self._held[0]), self._held[0].items[position : position + 1]
        else:
            with self._archive.reading() as db:
                stored = self._stored
                if other or not stored:
                    stored = conversations.find_conversation(db, self._owner, other)
                read = conversations.read_items(db, stored, position, position + 1)
            length, found = stored.length, [item for _, item in read]
        if not found:
            raise InputError(
                f"there is no {ref(position)}: the last to recall is {ref(length - 1)}"
            )
        return found[0]


def search(
    archive: Archive, query: str, owner: str, conversation: str | None = None, limit: int = 10
) -> list[Hit]:
    """Search one stored conversation, or all of an owner's."""
    if conversation is not None:
        with archive.reading() as db:
            stored = conversations.find_conversation(db, owner, conversation)
        return Recall(archive, owner, stored, stored, "conversation").search(query, limit)
    results = search_owner(archive, owner, Query(query), _checked(limit))
    index = _stored_indexes(archive, owner)
    return [_hit(results, found, found.conversation, index(found)) for found in results.found]


def _checked(limit: int) -> int:
    if not isinstance(limit, int) or not 1 <= limit <= MAX_HITS:
        raise InputError(f"limit must be a whole number from 1 to {MAX_HITS:,}, not {limit!r}")
    return limit


def _stored_indexes(archive: Archive, owner: str) -> Callable[[SearchMatch], int]:
    """A message's index in its conversation as it is exported."""
    leads: dict[str, int] = {}

    def index(found: SearchMatch) -> int:
        if found.conversation not in leads:
            with archive.reading() as db:
                stored = conversations.find_conversation(db, owner, found.conversation)
                leads[stored.id] = len(conversations.read_envelope(db, stored).entries)
        return leads[found.conversation] + found.position

    return index


def _hit(results: SearchResults, found: SearchMatch, conversation: str | None, index: int) -> Hit:
    source, excerpt = map(mask, best_lines(results, found))
    return Hit(
        ref=ref(found.position),
        index=index,
        role=found.item.role,
        text=readable(found.item),
        conversation=conversation,
        score=round(found.score, 3),
        source=source,
        excerpt=excerpt,
        marks=find_marks(results.query, excerpt),
    )


def _masked(found: SearchMatch) -> SearchMatch:
    """Of its text, only the masked sections are left."""
    sections = [SourcedText(*map(mask, section)) for section in found.sections]
    return found._replace(item=Item(author(found.item), ()), sections=sections)
