"""Searches one history, or all that an owner has."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import sqlalchemy as sa

from fanfold.archive.conversations import pick_items, stored_ends
from fanfold.archive.database import Archive
from fanfold.archive.records import Conversation
from fanfold.archive.search.bloom import BloomQuery
from fanfold.archive.search.indexing import decode_segment, index_now
from fanfold.archive.search.query import Query, Term
from fanfold.archive.search.ranking import Candidate, Ranking, rarity
from fanfold.archive.search.segments import Segment, segment_builders
from fanfold.archive.search.texts import SourcedText, sections, whole_text
from fanfold.archive.search.words import plain
from fanfold.archive.tables import conversations, segments
from fanfold.items import Item

_READ_AT_ONCE = 32
_MAX_READ = 320  # messages that have all the words, to see if they have the exact string
_OPENED_AT_ONCE = 30
_USUALLY_OPENED = 60  # segments, in a search of everything
_MAX_OPENED = 1_000

_IN_CONVERSATION = sa.select(segments.c.data).where(
    segments.c.conversation_id == sa.bindparam("conversation"),
    segments.c.start < sa.bindparam("end"),
)
_BLOOM_FILTERS = sa.select(
    segments.c.id, segments.c.end - segments.c.start, segments.c.sieve
).where(segments.c.owner == sa.bindparam("owner"))
_BY_IDS = sa.select(segments.c.id, segments.c.conversation_id, segments.c.data).where(
    segments.c.id.in_(sa.bindparam("ids", expanding=True))
)

Reader = Callable[[str, list[int]], dict[int, Item]]


class SearchMatch(NamedTuple):
    conversation: str  # the one that stored it, which may be an ancestor of the one searched
    position: int
    item: Item
    sections: list[SourcedText]
    score: float


class SearchResults(NamedTuple):
    query: Query
    weights: dict[Term, float]
    found: list[SearchMatch]


def search_items(items: Sequence[Item], query: Query, limit: int) -> SearchResults:
    """A history that isn't in the archive."""
    ranking = Ranking(query)
    for builder in segment_builders(items, 0, 0):
        ranking.add("", builder.finish(), len(items))
    return _results(ranking, ranking.best(limit), lambda _, ats: {a: items[a] for a in ats}, limit)


def search_histories(
    archive: Archive, histories: Sequence[Conversation], query: Query, limit: int
) -> SearchResults:
    """The first `length` messages of each conversation, those that it inherited included."""
    with archive.reading() as db:
        ends = stored_ends(db, histories)
        # Each has its own positions, and the first comes first among equal messages.
        branches = {id: h.id for h in reversed(histories) for id in stored_ends(db, [h])}
    fresh = index_now(archive, conversations.c.id.in_(ends))
    ranking = Ranking(query)
    with archive.reading() as db:
        for conversation in sorted(ends, key=lambda id: branches[id] != histories[0].id):
            end = ends[conversation]
            stored = db.scalars(_IN_CONVERSATION, {"conversation": conversation, "end": end})
            for segment in [
                *map(decode_segment, stored),
                *(s for c, s in fresh if c == conversation),
            ]:
                if segment.start < end:
                    ranking.add(conversation, segment, end, branches[conversation])
        return _results(ranking, ranking.best(limit), _reader(db), limit)


def search_owner(archive: Archive, owner: str, query: Query, limit: int) -> SearchResults:
    """Opens the most promising segments, and more while no message has had all the words."""
    fresh = index_now(archive, conversations.c.owner == owner)
    total, bloom_query = sum(len(segment.lengths) for _, segment in fresh), BloomQuery(query)
    with archive.reading() as db:
        alike: dict[tuple[tuple[int, ...], int], list[int]] = defaultdict(list)
        for id, length, bloom in db.execute(_BLOOM_FILTERS, {"owner": owner}):
            total += length
            alike[bloom_query(bloom)].append(id)
        waiting = _likeliest_first(alike, len(query.terms))
        if not query.terms:
            stored = (found for id, _ in waiting for found in _open(db, [id]))
            return _scan(chain(fresh, stored), query, _reader(db), limit)
        ranking, opened = _add(Ranking(query), fresh), 0
        while batch := waiting[opened : opened + _OPENED_AT_ONCE]:
            settled = ranking.complete or not all(batch[0][1]) or opened >= _MAX_OPENED
            if settled and opened >= max(_USUALLY_OPENED, 2 * limit):
                break
            _add(ranking, _open(db, [id for id, _ in batch]))
            opened += len(batch)
        spread = [
            (1 + sum(has[term] == 2 for _, has in waiting))
            / (1 + sum(has[term] == 2 for _, has in waiting[:opened]))
            for term in range(len(query.terms))
        ]
        return _results(ranking, ranking.best(limit, total, spread), _reader(db), limit)


def _open(db: sa.Connection, ids: list[int]) -> list[tuple[str, Segment]]:
    rows = sorted(db.execute(_BY_IDS, {"ids": ids}), reverse=True)
    return [(conversation, decode_segment(data)) for _, conversation, data in rows]


def _add(ranking: Ranking, opened: Iterable[tuple[str, Segment]]) -> Ranking:
    for conversation, segment in opened:
        ranking.add(conversation, segment, segment.end, branch=conversation)
    return ranking


def _scan(
    every: Iterable[tuple[str, Segment]], query: Query, read: Reader, limit: int
) -> SearchResults:
    """No index helps a query that is all punctuation."""
    found: list[SearchMatch] = []
    for opened in every:
        ranking = _add(Ranking(query), [opened])
        found += _results(ranking, ranking.best(limit), read, limit).found
        if len(found) >= limit:
            break
    return SearchResults(query, {}, found[:limit])


def _likeliest_first(
    alike: dict[tuple[tuple[int, ...], int], list[int]], terms: int
) -> list[tuple[int, tuple[int, ...]]]:
    """The segments that may match, with what they may hold. Among equals, the newest first."""
    count = sum(map(len, alike.values()))
    weights = [
        rarity(sum(len(ids) for (has, _), ids in alike.items() if has[term] == 2), count)
        for term in range(terms)
    ]
    ranked = []
    for (has, pairs), ids in alike.items():
        if any(has) or not terms:
            likelihood = pairs + sum(w * level for w, level in zip(weights, has, strict=True))
            ranked += [(all(has), likelihood, id, has) for id in ids]
    return [(id, has) for *_, id, has in sorted(ranked, reverse=True)]


def _reader(db: sa.Connection) -> Reader:
    return lambda conversation, positions: pick_items(db, conversation, positions)


def _results(ranking: Ranking, ranked: list[Candidate], read: Reader, limit: int) -> SearchResults:
    """Messages with the exact string come first. Only their text can tell."""
    query, lift = ranking.query, 2 * sum(ranking.weights) or 1.0
    found: dict[int, SearchMatch] = {}
    exact = 0
    possible = [] if query.is_word else [c for c in ranked if c.complete]
    if query.terms:
        del possible[max(_MAX_READ, limit) :]
    for start in range(0, len(possible), _READ_AT_ONCE):
        for key, one in _read(ranking, possible[start : start + _READ_AT_ONCE], read).items():
            share = query.exactness(plain(whole_text(one.sections)))
            exact += share == 1
            if share or query.terms:
                found[key] = one._replace(score=one.score + lift * share)
        if exact >= limit:
            break
    if query.terms:
        found |= _read(ranking, [c for c in ranked[:limit] if c.key not in found], read)
    best = sorted(found, key=lambda key: (found[key].score, key), reverse=True)[:limit]
    weights = dict(zip(query.terms, ranking.weights, strict=True))
    return SearchResults(query, weights, [found[key] for key in best])


def _read(ranking: Ranking, candidates: list[Candidate], read: Reader) -> dict[int, SearchMatch]:
    wanted: dict[str, dict[int, tuple[Candidate, list[str]]]] = defaultdict(dict)
    for candidate in candidates:
        conversation, position, sources = ranking.locate(candidate.key)
        wanted[conversation][position] = candidate, sources
    found = {}
    for conversation, places in wanted.items():
        for position, item in read(conversation, list(places)).items():
            candidate, sources = places[position]
            parts = sections(item, sources)
            if any(sources) and not _has_a_term(ranking.query, parts):
                continue  # an index from an earlier version matched it by a source that it lacks
            found[candidate.key] = SearchMatch(conversation, position, item, parts, candidate.score)
    return found


def _has_a_term(query: Query, parts: list[SourcedText]) -> bool:
    if not query.terms or any(part.source for part in parts):
        return True
    text = plain(whole_text(parts))
    return any(term.root in text for term in query.terms)
