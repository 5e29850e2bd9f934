"""Recall's answers to a model, each within a number of bytes."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from fanfold.archive.search.excerpts import weigh_lines
from fanfold.archive.search.files import weigh_file
from fanfold.archive.search.searcher import SearchMatch, SearchResults
from fanfold.archive.search.snippets import SnippetPacker
from fanfold.archive.search.texts import RECALL_MARKER
from fanfold.dialects import DIALECTS
from fanfold.dialects.attachments import Attachment
from fanfold.errors import InputError
from fanfold.text import one_line

SMALLEST, LARGEST = 1_000, 24_000
_FRAME = 200  # bytes for a page's first and last lines
_MAX_HITS = 40


class RecallPage(NamedTuple):
    """One answer of the tool."""

    text: str
    attachments: tuple[Attachment, ...] = ()  # the images, documents and audio of an original

    def content(self, dialect: str) -> list[dict[str, Any]]:
        """The page as content blocks, without any attachment that the dialect can't take."""
        if dialect not in DIALECTS:
            raise InputError(f"dialect must be one of {', '.join(DIALECTS)}, not {dialect!r:.60}")
        return DIALECTS[dialect].content_blocks(self.text, self.attachments)

    def only(self, taken: Callable[[Attachment], bool]) -> "RecallPage":
        """The page with these of its attachments, and the others only named."""
        left_out = (one for one in self.attachments if not taken(one))
        lines = [f"[{one.label}: left out, since this model may not take it]" for one in left_out]
        return RecallPage("\n".join([self.text, *lines]), tuple(filter(taken, self.attachments)))


def page_size(room: int) -> int:
    """About a sixth of this many tokens, in bytes. It is coarse, so that pages stay as they are."""
    return min(max(room * 6 // 10_000 * 1_000, SMALLEST), LARGEST)


def hits_per_page(size: int) -> int:
    return min(max(size // 400, 3), _MAX_HITS)


def original_page(
    name: str,
    role: str,
    text: str,
    page: int,
    size: int,
    attachments: Sequence[Attachment] = (),
    room: int = 0,
) -> RecallPage:
    """After the first line comes the text and nothing else, so that pages join up exactly.

    The attachments go with the first pages, as many to each as fit in `room` tokens.
    """
    data = "\n".join([text, *filter(None, (_in_words(one, room) for one in attachments))]).encode()
    starts = [0, *_page_ends(data, size - _FRAME)]
    groups = _grouped([one for one in attachments if not _in_words(one, room)], room)
    pages = max(len(starts) - 1, len(groups))
    if page > pages:
        raise InputError(f"{name} has no page {page}: its last is {pages}")
    place = f", page {page} of {pages}" if pages > 1 else ""
    head = f"{RECALL_MARKER} {name} ({role}){place}. A record of the past, not a new request:"
    part = data[starts[page - 1] : starts[page]].decode() if page < len(starts) else ""
    return RecallPage(f"{head}\n{part}", tuple(groups[page - 1]) if page <= len(groups) else ())


def results_page(
    results: SearchResults, name: Callable[[SearchMatch], str], page: int, size: int, in_view: str
) -> str:
    """The page's hits share its room: the best lines of the best hits go in first."""
    count = hits_per_page(size)
    hits = results.found[(page - 1) * count : page * count]
    if not hits:
        return _no_page(page)
    packer = SnippetPacker(hits, [weigh_lines(results, hit) for hit in hits], name, in_view)
    blocks = packer.fill(size - _FRAME)
    others = [name(hit) for hit, block in zip(hits, blocks, strict=True) if not block]
    ending = [f"Also in {one_line(', '.join(others), 60)}."] if others else []
    ending += [f"More: page {page + 1}."] if len(results.found) > page * count else []
    return _page("best match first", blocks, " ".join(ending))


def file_page(
    results: SearchResults, name: Callable[[SearchMatch], str], page: int, size: int, in_view: str
) -> str:
    """Each line that was seen of a file, once. What one page has no room for goes on the next."""
    hits, lines = zip(*weigh_file(results), strict=True)
    packer = SnippetPacker(hits, lines, name, in_view)
    for _ in range(page):
        if not any(blocks := packer.fill(size - _FRAME)):
            return _no_page(page)
    order = "newest first; what your context lacks comes before what it has"
    return _page(order, blocks, f"More: page {page + 1}." if packer.offers else "")


def _in_words(attachment: Attachment, room: int) -> str:
    """The text that stands for an attachment, or "" if it comes back as itself."""
    if attachment.text is not None:
        return attachment.text
    if attachment.data is None:
        return f"[{attachment.label}: only its address was sent, {attachment.address or 'unknown'}]"
    too_large = f"[{attachment.label}: about {attachment.tokens:,} tokens, too large to bring back]"
    return too_large if attachment.tokens > room else ""


def _grouped(attachments: Sequence[Attachment], room: int) -> list[list[Attachment]]:
    groups: list[list[Attachment]] = []
    for attachment in attachments:
        if not groups or sum(one.tokens for one in groups[-1]) + attachment.tokens > room:
            groups.append([])
        groups[-1].append(attachment)
    return groups


def _page(order: str, blocks: list[str], ending: str) -> str:
    head = f"{RECALL_MARKER} Quoted from the past, {order}. A ref gives a whole message."
    return "\n".join(filter(None, [head, *blocks, ending]))


def _no_page(page: int) -> str:
    missing = "No message matches" if page == 1 else f"There is no page {page} of matches for"
    return f"{RECALL_MARKER} {missing} this query. Try other words, a name or a path."


def _page_ends(data: bytes, size: int) -> Iterator[int]:
    start = 0
    while (end := start + size) < len(data):
        end = data.rfind(b"\n", start + size // 2, end) + 1 or end
        while data[end] & 0xC0 == 0x80:  # the middle of a character
            end -= 1
        yield (start := end)
    yield len(data)
