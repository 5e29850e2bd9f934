"""The recent past as passages, kept current as the agent edits its files. Its size is bounded."""

from array import array
from collections import deque
from typing import Literal, NamedTuple

from fanfold import secrets
from fanfold.folding.analysis.json_results import cut_record
from fanfold.folding.analysis.passages import (
    HOLE,
    Origin,
    Source,
    bounded,
    by_file,
    cut_up,
    file_name,
    lines_in,
    names_in,
    same_file,
    unnumbered,
    words_in,
)
from fanfold.folding.analysis.speakers import TextSpan
from fanfold.folding.analysis.tool_calls import Action, Change, Outcome, written_by

CAPACITY = 600_000  # characters
MOST_SOURCES = 1_200
_MOST_USES = 1_000
_MOST_REMOVED = 5_000
_MOST_CREDENTIALS = 100
_MOST_COPIES = 40
LEFT_OUT = "[a line with a credential is left out here]"

Manner = Literal["edit", "call", "talk", "request"]


class Use(NamedTuple):
    """What the agent typed in one call, or what either side said in one message."""

    manner: Manner
    position: int
    lines: "array[int]"
    names: str
    words: "array[int]"
    path: str


class PassageStore:
    def __init__(self) -> None:
        self.sources: deque[Source] = deque()
        self.uses: deque[Use] = deque(maxlen=_MOST_USES)
        self.removed: dict[int, tuple[int, str]] = {}  # a line, and when it left which file
        self.credentials: deque[str] = deque(maxlen=_MOST_CREDENTIALS)
        self.reaches: deque[int] = deque(maxlen=60)  # how old the text was that each edit changed
        self.changed: dict[str, int] = {}  # by path, when it last changed; the latest comes last
        self.read: dict[str, int] = {}
        self._files: dict[str, list[Source]] = {}
        self._runs: dict[int, Source] = {}
        self._characters = 0

    def apply(self, position: int, action: Action, outcome: Outcome) -> None:
        """Takes in what a step means for files: reads, edits, diffs, and what it made stale.

        The output of any other step is left to the caller.
        """
        for change in action.changes:
            text = f"{change.path}\n{change.old or ''}\n{change.new}"
            self.use("edit", position, text, change.path)
            if outcome.failed:
                self.add("failed", position, change.path, change.new, change.path)
            else:
                self.change(position, change)
                _note(self.changed, change.path, position)
        if action.reads and not outcome.failed:
            self.add("read", position, action.reads, unnumbered(outcome.text), action.reads)
            _note(self.read, action.reads, position)
        elif action.command:
            for path in written_by(action.command, self.read):
                self._mark(position, path)
            for path, text in by_file(outcome.text):
                if path:
                    self.add("diff", position, path, text, path)

    def changed_outside(self, position: int, notice: TextSpan) -> None:
        """Takes in a client's notice that the user or a tool of theirs changed a file."""
        self._mark(position, notice.path)

    def _mark(self, position: int, path: str) -> None:
        _note(self.changed, path, position)
        for source in self._copies(path):
            source.stale = position if source.stale is None else source.stale

    def add(
        self,
        origin: Origin,
        position: int,
        title: str,
        text: str,
        path: str = "",
        command: str = "",
    ) -> None:
        """A `command`'s output replaces that of its last run."""
        if command and (earlier := self._runs.pop(hash(command), None)):
            self._drop(earlier)
        text = self._screened(bounded(text)).strip("\n")
        if not text.strip():
            return
        cut = cut_record(text, position) if origin == "record" else cut_up(f"{text}\n", position)
        source = Source(origin, position, title, path, cut, 0, len(text))
        if path:
            copies = self._copies(path)
            if origin == "read":
                lines = {line for passage in source.passages for line in passage.lines}
                for older in copies:
                    self._supersede(older, lines)
            for older in copies[:-_MOST_COPIES]:
                self._drop(older)
            self._files.setdefault(file_name(path), []).append(source)
        if command:
            self._runs[hash(command)] = source
            if len(self._runs) > _MOST_USES:
                del self._runs[next(iter(self._runs))]
        self.sources.append(source)
        self._weigh(source)
        while self._characters > CAPACITY or len(self.sources) > MOST_SOURCES:
            self._drop(self.sources.popleft())

    def use(self, manner: Manner, position: int, text: str, path: str = "") -> None:
        text = self._screened(bounded(text))
        lines, names = array("q", lines_in(text)), " ".join(names_in(text))
        self.uses.append(Use(manner, position, lines, names, words_in(text), path))

    def change(self, position: int, change: Change) -> None:
        """Applies an edit to the copies of its file, so that they show the current text."""
        path, copies = change.path, self._copies(change.path)
        new = self._screened(bounded(change.new))
        applied = False
        if change.old and (lines := set(lines_in(change.old[:2000]))):
            held = (p for s in copies for p in s.passages if not lines.isdisjoint(p.lines))
            seen_at = max((passage.position for passage in held), default=position)
            self.reaches.append(position - seen_at)
        for source in copies:
            if source.origin == "failed":
                self._drop(source)
        if change.old is None:
            gone = [line for s in copies for passage in s.passages for line in passage.lines]
            for source in copies:
                self._drop(source)
        else:
            old = self._screened(bounded(change.old))
            gone = lines_in(old)
            for source in copies:
                if old and source.origin != "diff":
                    applied |= self._splice(source, position, change._replace(old=old, new=new))
        still_there = set(lines_in(new))
        self.removed.update({line: (position, path) for line in gone if line not in still_there})
        if len(self.removed) > _MOST_REMOVED:
            self.removed = dict(list(self.removed.items())[-_MOST_REMOVED // 2 :])
        if not applied:
            self.add("written", position, path, new, path)

    def without_credentials(self, text: str) -> str:
        """Also catches a credential that was recognised elsewhere and stands here unlabelled."""
        for credential in self.credentials:
            if credential in text:
                lines = text.split("\n")
                text = "\n".join(LEFT_OUT if credential in line else line for line in lines)
        return text

    def _copies(self, path: str) -> list[Source]:
        return [s for s in self._files.get(file_name(path), ()) if same_file(s.path, path)]

    def _splice(self, source: Source, position: int, change: Change) -> bool:
        passages, old = source.passages, change.old or ""
        text = "".join([passage.text for passage in passages])
        start, stop = text.find(old), text.rfind(old) + len(old)
        if start < 0:
            return False
        if stop - start > len(old) and not change.everywhere:
            if old not in change.new:  # one of them was replaced, and which is not known
                passages[:] = [HOLE if old in passage.text else passage for passage in passages]
                self._weigh(source)
            return False
        first = last = begin = end = 0
        while end < stop:
            if end <= start:
                first, begin = last, end
            end += len(passages[last].text)
            last += 1
        if text.count(old, begin, end) * len(change.new) > 2 * CAPACITY // _MOST_COPIES:
            passages[first:last] = [HOLE]
            self._weigh(source)
            return False
        patched = text[begin:end].replace(old, change.new)
        passages[first:last] = cut_up(patched, position, edited=True)
        self._weigh(source)
        return True

    def _supersede(self, older: Source, lines: set[int]) -> None:
        """Takes out the stretches that a new read covers, with whatever has changed inside them."""
        passages = older.passages
        runs: list[list[int]] = []
        for index, passage in enumerate(passages):
            if passage.lines and lines.issuperset(passage.lines):
                if not runs or index - runs[-1][-1] > 3:
                    runs.append([])
                runs[-1].append(index)
        # A lone match is as likely to be a phrase that the file repeats.
        for run in reversed([run for run in runs if len(run) > 1 or len(passages) < 3]):
            passages[run[0] : run[-1] + 1] = [HOLE]
        if not any(passage.lines or passage.names for passage in passages):
            self._drop(older)
        elif runs:
            self._weigh(older)

    def _weigh(self, source: Source) -> None:
        characters = sum([len(passage.text) for passage in source.passages])
        self._characters += characters - source.characters
        source.characters = characters

    def _drop(self, source: Source) -> None:
        source.passages = []
        self._weigh(source)
        copies = self._files.get(file_name(source.path), [])
        if source in copies:
            copies.remove(source)
            if not copies:
                del self._files[file_name(source.path)]

    def _screened(self, text: str) -> str:
        """Leaves out whole lines, because a mask could be pasted into a file."""
        pieces, done = [], 0
        for start, end in secrets.spans(text):
            credential = text[start:end]
            # A password that is an ordinary word would take every line with that word along.
            distinct = len(credential) >= 16 or (len(credential) >= 8 and not credential.isalpha())
            if distinct and credential not in self.credentials:
                self.credentials.append(credential)
            if start >= done:
                pieces += [text[done : max(done, text.rfind("\n", done, start) + 1)], LEFT_OUT]
            if end > done:
                done = found if (found := text.find("\n", end)) >= 0 else len(text)
        return "".join([*pieces, text[done:]])


def _note(paths: dict[str, int], path: str, position: int) -> None:
    paths.pop(path, None)
    paths[path] = position
    if len(paths) > MOST_SOURCES:
        del paths[next(iter(paths))]
