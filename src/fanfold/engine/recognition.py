"""Finds the conversation that a request belongs to.

Most requests extend a live conversation of the same caller, and nothing more is asked. For the
others, each `_Lead` is a conversation that explains some of the history, and the best is followed.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from itertools import islice
from typing import NamedTuple, TypeVar

import sqlalchemy as sa
from msgspec.structs import replace

from fanfold.archive import folds, identities
from fanfold.archive.conversations import read_conversation, read_span
from fanfold.archive.deletion import stored_links
from fanfold.archive.histories import (
    digest_of,
    find_branch,
    find_compacted,
    find_holders,
    is_answered,
    new_conversation_id,
    stored_length,
)
from fanfold.archive.records import Conversation, Identity
from fanfold.dialects.headers import find_session
from fanfold.dialects.request import Request
from fanfold.engine.conversations import ConversationCache, Front, LiveConversation
from fanfold.engine.lookup import KnownFolds
from fanfold.engine.orders import read_orders
from fanfold.engine.writer import ArchiveWriter
from fanfold.folding.analysis.speakers import MARKER
from fanfold.folding.types import Fold
from fanfold.identity import matching
from fanfold.identity.callers import caller_of
from fanfold.identity.history import History, links_of
from fanfold.identity.matching import DISTINCTIVE, NEAR, KnownConversation
from fanfold.identity.rewrites import with_rewrite
from fanfold.items import Item
from fanfold.recall.offers import offered_as
from fanfold.upstream import Upstream

T = TypeVar("T")

_SAMPLED = 64  # replies, by which a rewound history is traced
_MOST_HOLDERS = 4
_LONGEST_END = 500  # messages; many results may follow one reply


class Recognised(NamedTuple):
    live: LiveConversation
    history: History
    identity: Identity  # the conversation's, as of this request
    lead: list[Item]  # the leading instructions


class _Lead(NamedTuple):
    reach: int  # how many of the history's messages it explains
    identity: Identity
    known: KnownConversation | None = None  # that the history goes on from, and is no fork of
    shift: int = 0
    parent: str | None = None  # of a fork
    is_weak: bool = False  # it may be a coincidence


def find_conversation(
    cache: ConversationCache,
    writer: ArchiveWriter,
    owner: str,
    request: Request,
    upstream: Upstream,
    stored: Conversation | None = None,
    wait: bool = True,
) -> Recognised:
    """Moves a live conversation on to this request, or begins one.

    `stored` is the conversation, if the request was read from the archive. Without `wait`, it
    raises `BlockingIOError` where it would have to read the archive.
    """
    front = cache.front(owner, request)
    given = writer.read(partial(_identity_of, conversation=stored)) if stored else None
    caller = b"" if upstream.single_user else caller_of(owner, request, front.lead, upstream)
    caller = given.caller if given else caller
    history, base = cache.read(owner, request, front, caller)
    history = history.rooted(given.root) if given else history
    live = cache.continued(history, front, caller, base)
    session = find_session(upstream.headers).own
    search = None
    if given:
        identity = given
        live = live or LiveConversation(owner, history, front, identity)
    elif live and matching.turns(history.items[len(live.history) :]) <= 1:
        identity = live.identity
        if live.announced.holder:
            search = _Search(cache, writer, owner, history, front, caller, session, base, wait)
    else:
        search = _Search(cache, writer, owner, history, front, caller, session, base, wait)
        lead = search.best(live)
        history = search.rooted(lead.identity.root)
        identity = search.identity_after(lead, request.model)
        live = lead.known and lead.known.live
        if not live and (known := lead.known):
            live = LiveConversation(
                owner,
                history,
                front,
                identity,
                id=known.conversation,
                stored_head=known.head,
                resumed_at=lead.reach,
            )
        elif not live:
            recalls = bool(offered_as(request, front.lead, history.items))
            outdated = search.inherited(lead, upstream, recalls)
            # A fork keeps a fold that could not be archived, if it applies.
            fold = base and base.folds.current
            kept = KnownFolds(fold if fold and not fold.archived else None, outdated)
            live = LiveConversation(owner, history, front, identity, kept)
            live.announced.reserved = new_conversation_id()
    if search:
        search.announce(live, identity)
    live = cache.keep(live, history, front, identity, request, session)
    return Recognised(live, history, identity, front.lead)


class _Search:
    def __init__(
        self,
        cache: ConversationCache,
        writer: ArchiveWriter,
        owner: str,
        history: History,
        front: Front,
        caller: bytes,
        session: str | None,
        base: LiveConversation | None,
        wait: bool,
    ) -> None:
        """`base` is the conversation that the history was compared with, whoever's that is."""
        self._cache, self._writer, self._wait = cache, writer, wait
        self._owner, self._caller, self._session = owner, caller, session
        self._items, self._base = history.items, base
        self._kin = cache.unstored_kin(history, front, caller)
        self._shared = history.shared_with(base.history) if base else 0
        self._histories = {history.root: history}
        self._open_root = History.empty(owner).root  # of conversations that any caller may go on
        self._own_root = caller or self._open_root
        self._keys = matching.earlier_keys(self._open_root, caller, history.items)

    def rooted(self, root: bytes) -> History:
        if root not in self._histories:
            self._histories[root] = next(iter(self._histories.values())).rooted(root)
        return self._histories[root]

    def best(self, extended: LiveConversation | None) -> _Lead:
        """The caller's own conversations come first: another's only if there is none."""
        near = [live.known() for live in self._cache.ending_with(self._keys)]
        own = [_going_on(extended.known())] if extended else []
        own += self._closest(near, own=True)
        own = own or self._answered_in_memory()
        if any(map(self._settles_it, own)):
            return self._furthest(own)
        self._store_kin(but=None)
        own += self._ask(partial(self._branch, root=self._own_root)) or ()
        if not any(lead.known and self._settles_it(lead) for lead in own):
            near += self._ask(self._ending_alike) or ()
            own += self._closest(near, own=True)
            own += self._fork_in_memory(own=True)
            if self._caller:
                own += self._ask(partial(self._branch, root=self._open_root)) or ()
        leads = own or self._closest(near, own=False) or self._fork_in_memory(own=False)
        # Where a window slides, a rewound history has no start in common with the stored one.
        if not any(lead.known or lead.parent for lead in leads):
            leads = self._ask(self._holder) or leads
        new = _Lead(0, Identity(self._own_root, self._caller, len(self._items)))
        return self._furthest(leads) if leads else new

    def identity_after(self, lead: _Lead, model: str) -> Identity:
        identity, known, length = lead.identity, lead.known, len(self._items)
        if not known:
            began = identity.began if lead.parent else length
            return Identity(identity.root, self._caller, min(began, length))
        if self._extends(known):
            return replace(identity, caller=self._caller)
        history = self.rooted(identity.root)
        if known.live:
            shared = history.shared_with(known.live.history)
        else:
            shared = self._ask(lambda db: stored_length(db, history.links)) or 0
        # A client that rewrites its history for another model won't do so at every turn.
        depth = max(1, known.length - shared) if model == known.model else 0
        rewrites = with_rewrite(identity.rewrites, depth, length)
        return Identity(identity.root, self._caller, max(0, identity.began + lead.shift), rewrites)

    def inherited(self, lead: _Lead, upstream: Upstream, recalls: bool) -> Fold | None:
        """The pins that a new conversation starts with, where no anchor would lead to them."""
        if lead.parent and lead.identity.rewrites:
            fold = self._consult(lambda db: _standing(db, lead.parent))
            return fold and replace(fold, continues=False)
        summary = matching.summary_in(self._items)
        if not summary or summary.startswith(MARKER) or matching.summary_in(self._opening(lead)):
            return None

        def from_before(db: sa.Connection) -> Fold | None:
            session = find_session(upstream.headers)
            fold = _standing(db, find_compacted(db, self._owner, session, self._items))
            if fold and (fold.pins or fold.continues or recalls):
                return replace(fold, continues=True)
            return None

        if self._wait:
            self._writer.try_run(self._writer.flush)
        return self._consult(from_before)

    def announce(self, live: LiveConversation, identity: Identity) -> None:
        """Notes any other conversation under which the archive will file this history."""
        history = self.rooted(identity.root)
        head = history.links[-1]
        self._store_kin(but=live)
        # Where it opens like a live conversation, no glance tells what the archive has of it.
        ask = self._consult if self._shared and not self._writer.is_blank else self._ask
        stored = ask(lambda db: find_branch(db, history.links, history.earlier_links))
        id, known, whole = stored or (None, 0, False)
        repeats, extends = known == len(history) and not whole, whole and not identity.rewrites
        filed = known == len(history) or extends
        live.announced.note_holder(id if filed else None, head if repeats else None)

    # Leads

    def _closest(self, candidates: Iterable[KnownConversation], own: bool) -> list[_Lead]:
        chosen = (known for known in candidates if self._is_own(known.identity) == own)
        if not (found := matching.closest(chosen, self._items, self._caller, self._session)):
            return []
        known, fit = found
        if self._extends(known):
            return [_going_on(known)]
        lead = _Lead(known.length + fit.shift, known.identity, known, fit.shift, None, fit.is_weak)
        return [lead] if fit.may_rewrite else []

    def _answered_in_memory(self) -> list[_Lead]:
        base, last = self._base, self._shared - 1
        if not (base and self._may_have_answered(base.identity, base.session, last)):
            return []
        if not matching.keeps_only_the_answer(base.history.items[last:], self._items[last:]):
            return []
        self._store_kin(but=base)
        stored = partial(stored_length, links=self.rooted(base.identity.root).links)
        if not self._writer.is_blank and (self._consult(stored) or 0) > self._shared:
            return []  # it has gone back to another branch
        return [_Lead(self._shared + 1, base.identity, base.known())]

    def _fork_in_memory(self, own: bool) -> list[_Lead]:
        if not (base := self._base) or self._is_own(base.identity) != own:
            return []
        shared = self._items[: self._shared]
        drawn = shared[base.identity.began :]
        if not (is_answered(shared) if own else _tells_apart(drawn)):
            return []
        parent = base.id if matching.turns(drawn) else None
        return [_Lead(len(shared), base.identity, parent=parent)]

    def _branch(self, db: sa.Connection, root: bytes) -> list[_Lead]:
        """The stored conversation that has most of the history's chain from this root."""
        if not stored_links(db, self._first_links(root)):
            return []
        history = self.rooted(root)
        id, known, whole = find_branch(db, history.links, history.earlier_links)
        if not (conversation := read_conversation(db, id)):
            return []
        identity = _identity_of(db, conversation)
        if whole:
            return [_going_on(_known(db, conversation, identity, ()))]
        last, length = known - 1, conversation.length
        if length - last < _LONGEST_END and self._may_have_answered(
            identity, conversation.session, last
        ):
            before = read_span(db, conversation, last, length)
            if matching.keeps_only_the_answer(before, self._items[last:]):
                return [_Lead(known + 1, identity, _known(db, conversation, identity, ()))]
        if matching.turns(self._items[identity.began : known]):
            return [_Lead(known, identity, parent=id)]
        # Examples and greetings are everybody's, and lead nobody into the open chain.
        inherits = any(fold.length <= known for fold in folds.list_folds(db, conversation))
        joins = is_answered(self._items[:known]) if root == self._own_root else inherits
        return [_Lead(known, identity)] if joins else []

    def _ending_alike(self, db: sa.Connection) -> list[KnownConversation]:
        found = []
        for conversation in identities.ending_with(db, self._keys):
            length = conversation.length
            end = read_span(db, conversation, length - 2 * NEAR, length)
            if not matching.turns(end):
                end = read_span(db, conversation, length - _LONGEST_END, length)
            found.append(_known(db, conversation, _identity_of(db, conversation), end))
        return found

    def _holder(self, db: sa.Connection) -> list[_Lead]:
        """The stored conversation that drew some of this history's replies."""
        held = defaultdict[str, list[int]](list)
        for id, position in find_holders(db, self._owner, self._sample) if self._sample else ():
            held[id].append(position)
        for id, positions in islice(held.items(), _MOST_HOLDERS):
            if identity := identities.read_identity(db, id):
                drawn = sum(position >= identity.began for position in positions)
                if drawn >= (1 if self._is_own(identity) else 2) or not self._caller:
                    return [_Lead(0, identity, parent=id)]
        return []

    # Helpers

    def _settles_it(self, lead: _Lead) -> bool:
        """Whether a lead explains all but the last turn, so that no better one need be sought."""
        return not lead.is_weak and matching.turns(self._items[lead.reach :]) <= 1

    def _furthest(self, leads: Sequence[_Lead]) -> _Lead:
        """A weak lead gives way to another conversation that the history has, word for word."""
        if any(lead.is_weak for lead in leads) and (proven := self._proven(leads)):
            stored = proven - {None}
            leads = [
                lead
                for lead in leads
                if not lead.is_weak or (lead.known and lead.known.conversation in stored)
            ]
        return max(leads, key=lambda lead: (lead.reach, not lead.is_weak))

    def _proven(self, leads: Sequence[_Lead]) -> set[str | None]:
        """The conversations that the history has unchanged, with replies that tell them apart."""
        return {
            known.conversation
            for lead in leads
            if (known := lead.known)
            and self._extends(known)
            and _tells_apart(self._items[known.identity.began : known.length])
        }

    def _extends(self, known: KnownConversation) -> bool:
        return self.rooted(known.identity.root).starts_with(known.head, known.length)

    def _store_kin(self, but: LiveConversation | None) -> None:
        """Brings the archive up to date, since it files a branch by what it has of the others."""
        for kin in self._kin:
            if kin is not but:
                if not self._wait:
                    raise BlockingIOError
                self._writer.try_run(partial(self._writer.flush, kin))

    def _is_own(self, identity: Identity) -> bool:
        return self._caller in (identity.caller, identity.root, b"")

    def _may_have_answered(self, identity: Identity, session: str | None, last: int) -> bool:
        """Whether a reply follows `last`, where the history leaves one of its caller's."""
        own = self._caller == identity.caller != b"" and matching.may_be_in(self._session, session)
        return own and last >= 0 and matching.turns(self._items[last + 1 :]) > 0

    def _opening(self, lead: _Lead) -> Sequence[Item]:
        return self._items[: min(lead.reach, NEAR)]

    def _first_links(self, root: bytes) -> list[bytes]:
        return links_of(root, self._items[0])[-_SAMPLED:]

    @cached_property
    def _sample(self) -> list[Item]:
        """The newest distinctive replies, unless a conversation has them all."""
        newest = list(islice(matching.replies(self._items), _SAMPLED))
        if not newest or newest[0] < self._shared:
            return []
        said = (self._items[at] for at in newest)
        return [item for item in said if matching.weight([item]) >= DISTINCTIVE]

    @cached_property
    def _is_unheard_of(self) -> bool:
        """Whether it shows at a glance that the archive has nothing to add."""
        if self._writer.is_blank:
            return True
        # All in its caller's chain that a conversation shares with it is known already.
        newest = next(matching.replies(self._items), len(self._items))
        covered = self._base and self._is_own(self._base.identity) and newest < self._shared
        roots = [self._open_root] if covered else [self._open_root, self._own_root]
        links = [link for root in roots for link in self._first_links(root)]
        digests = [digest_of(self._owner, item.raw) for item in self._sample]
        return identities.nothing_like(self._writer.archive, self._keys, links, digests)

    def _ask(self, read: Callable[[sa.Connection], T]) -> T | None:
        return None if self._is_unheard_of else self._consult(read)

    def _consult(self, read: Callable[[sa.Connection], T]) -> T | None:
        if not self._wait:
            raise BlockingIOError
        return self._writer.try_read(read)


def _going_on(known: KnownConversation) -> _Lead:
    return _Lead(known.length, known.identity, known)


def _tells_apart(drawn: Sequence[Item]) -> bool:
    """Two people may get the same first reply, but hardly a second."""
    return matching.turns(drawn) >= 2 and matching.weight(drawn) >= DISTINCTIVE


def _identity_of(db: sa.Connection, conversation: Conversation) -> Identity:
    if identity := identities.read_identity(db, conversation.id):
        return identity
    # Each request after the first added two messages at least.
    requests = identities.count_requests(db, conversation.id)
    began = max(0, conversation.length - 2 * (requests - 1)) if requests else 0
    return Identity(History.empty(conversation.owner).root, b"", began)


def _known(
    db: sa.Connection, found: Conversation, identity: Identity, end: Sequence[Item]
) -> KnownConversation:
    opening = read_span(db, found, 0, min(NEAR, found.length)) if end else []
    place = found.head, found.length, matching.end_of(end)
    return KnownConversation(identity, found.id, found.session, found.model, *place, opening)


def _standing(db: sa.Connection, conversation: str | None) -> Fold | None:
    """A fold that holds only a conversation's pins. It `continues` if there is more to recall."""
    if not conversation:
        return None
    fold, notes = folds.look_up_own(db, conversation, folds.inherited_fold(db, conversation))
    orders = read_orders(fold, notes, partial(folds.read_fold, db))
    continues = bool(fold and (fold.cut or fold.continues))
    return Fold(handle="", anchor=b"", length=0, number=0, pins=orders.pins, continues=continues)
