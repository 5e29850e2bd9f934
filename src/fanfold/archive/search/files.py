"""What the hits for a path hold of that file's text."""

from collections.abc import Iterator

from fanfold.archive.search.excerpts import ScoredLine, pieces_of, weigh_lines
from fanfold.archive.search.query import Query
from fanfold.archive.search.searcher import SearchMatch, SearchResults
from fanfold.archive.search.texts import SourcedText
from fanfold.archive.search.words import TOKEN, plain
from fanfold.folding.analysis.file_text import as_shown
from fanfold.folding.analysis.outcomes import outcome_of
from fanfold.folding.analysis.passages import by_file, file_name, same_file
from fanfold.folding.analysis.tool_calls import Action, action_in, action_of
from fanfold.items import Item
from fanfold.text import GAP

_MENTION = 0.3  # what a line that names the file is worth, beside a line of the file


def names_file(results: SearchResults) -> bool:
    """Whether the query is the path of a file that was read or changed."""
    return results.query.is_name and any(
        _share(path, results.query)
        for found in results.found
        for action in _actions(found.item)
        for path in (action.reads, *(change.path for change in action.changes))
    )


def weigh_file(results: SearchResults) -> list[tuple[SearchMatch, list[ScoredLine]]]:
    """The hits with the file's own text, then those where it has a share, then mentions of it."""
    weighed = [_weigh(results, found._replace(score=1.0)) for found in results.found]
    return sorted(weighed, key=lambda hit: -max((line.worth for line in hit[1]), default=0.0))


def _weigh(results: SearchResults, found: SearchMatch) -> tuple[SearchMatch, list[ScoredLine]]:
    read = _written if found.item.role == "assistant" else _shown
    if not (texts := list(read(found, results.query))):
        lines = weigh_lines(results, found)
        return found, [line._replace(match=0.0, worth=_MENTION * line.worth) for line in lines]
    return found._replace(sections=[section for section, _ in texts]), [
        ScoredLine(number, piece, 0.0, share)
        for number, (section, share) in enumerate(texts)
        for piece in pieces_of(section.text)
    ]


def _shown(found: SearchMatch, query: Query) -> Iterator[tuple[SourcedText, float]]:
    """Text as it can be pasted into an edit, and of a diff only this file's part."""
    for source, output in found.sections:
        for path, text in by_file(outcome_of("read", outcome_of("command", output).text).text):
            if text and (share := _share(path or source, query)):
                yield SourcedText(source, as_shown(text)), share


def _written(found: SearchMatch, query: Query) -> Iterator[tuple[SourcedText, float]]:
    """Of an edit only the new text, and of a patch only this file's part."""
    for action in _actions(found.item):
        if own := [change for change in action.changes if _share(change.path, query)]:
            text = f"\n{GAP}\n".join(change.new for change in own)
            yield SourcedText(f"{action.tool} {own[0].path}", text), 1.0


def _actions(item: Item) -> list[Action]:
    if item.role != "assistant":
        return []
    calls = [action_of(part) for part in item.parts if part.kind == "call"]
    return calls or list(filter(None, [action_in(item.plain())]))


def _share(source: str, query: Query) -> float:
    """1 for a call about this file alone, and a third for a command that names two others."""
    tokens = set(TOKEN.findall(plain(source)))
    others = {token for token in tokens if not same_file(token, query.tokens[0])}
    if others == tokens:
        return 0.0
    return 1 / (1 + sum("." in file_name(token) for token in others))
