"""The recent past as passages, kept current as the agent edits its files. Its size is bounded."""

from array import array
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import Literal, NamedTuple

from fanfold import secrets
from fanfold.folding.analysis.actions import shell_action
from fanfold.folding.analysis.definitions import first_line, is_definition
from fanfold.folding.analysis.figures import Figures
from fanfold.folding.analysis.json_results import cut_record
from fanfold.folding.analysis.passages import (
    HOLE,
    Origin,
    Passage,
    TextSource,
    bounded,
    by_file,
    cut_file,
    cut_up,
    file_name,
    is_absolute,
    lines_in,
    may_cover,
    names_in,
    same_file,
    words_in,
)
from fanfold.folding.analysis.shell_effects import written_by_code
from fanfold.folding.analysis.tool_calls import Action, Change, Outcome
from fanfold.text import GAP

CAPACITY = 600_000  # characters
MAX_SOURCES = 1_200
_MAX_MENTIONS = 1_000
_MAX_REMOVED = 5_000
_MAX_CREDENTIALS = 100
_MAX_COPIES = 40
_MAX_WRITES = 50  # that one step names; with more, any file may have changed
_NO_TEXT = "\0" * len(HOLE.text)
_FILE_TEXT = ("read", "written")
LEFT_OUT = "[a line with a credential is left out here]"

MentionKind = Literal["edit", "call", "talk", "request"]


class Mention(NamedTuple):
    """What the agent typed in one call, or what either side said in one message."""

    kind: MentionKind
    position: int
    lines: "array[int]"
    names: str
    words: "array[int]"
    path: str


class PassageStore:
    def __init__(self) -> None:
        self.sources: deque[TextSource] = deque()
        self.mentions: deque[Mention] = deque(maxlen=_MAX_MENTIONS)
        self.removed: dict[int, tuple[int, str]] = {}  # a line, and when it left which file
        self.credentials: deque[str] = deque(maxlen=_MAX_CREDENTIALS)
        self.reaches: deque[int] = deque(maxlen=60)  # how old the text was that each edit changed
        self.changed: dict[str, int] = {}  # by path, when it last changed; the latest comes last
        self.read: dict[str, int] = {}
        self._files: dict[str, list[TextSource]] = {}
        self._runs: dict[int, TextSource] = {}
        self._characters = 0
        self._writing: dict[str, list[str]] = {}  # what background work may change, by its id

    def apply(self, position: int, action: Action, outcome: Outcome) -> None:
        """Takes in what a step means for files: reads, edits, diffs, and what it made stale.

        The output of any other step is left to the caller.
        """
        for change in action.changes:
            text = f"{change.path}\n{change.old or ''}\n{change.new}"
            self.add_mention("edit", position, text, change.path)
            if outcome.failed:
                self.add("failed", position, change.path, change.new, change.path)
            else:
                self.change(position, change)
                _note(self.changed, change.path, position)
        if action.reads and not outcome.failed:
            self.add("read", position, action.reads, outcome.text, action.reads)
            _note(self.read, action.reads, position)
            return
        writes = [*action.writes, *(path for name in action.scripts for path in self._run(name))]
        self._mark(position, writes + self._writing.pop(action.task, []))
        if outcome.running and writes:
            self._writing = dict([*self._writing.items(), (outcome.running, writes)][-_MAX_WRITES:])
        for path, text in by_file(outcome.text) if action.command else ():
            if path:
                self.add("diff", position, path, text, path)

    def changed_outside(self, position: int, path: str) -> None:
        """Marks a file that a notice says was changed. A page could imitate any text in it."""
        if self._files.get(file_name(path)):
            self._mark(position, [path])

    def add(
        self,
        origin: Origin,
        position: int,
        title: str,
        text: str,
        path: str = "",
        command: str = "",
        figures: Sequence[Figures] = (),
    ) -> None:
        """A `command`'s output replaces that of its last run."""
        if command and (earlier := self._runs.pop(hash(command), None)):
            self._drop(earlier)
        text = self._redacted(bounded(text)).strip("\n")
        if not text.strip():
            return
        if origin in _FILE_TEXT:
            cut = cut_file(f"{text}\n", position)
        else:
            cut = (
                cut_record(text, position) if origin == "record" else cut_up(f"{text}\n", position)
            )
        source = TextSource(origin, position, title, path, cut, 0, len(text), figures=figures)
        if path:
            copies = self._copies(path)
            for older in copies if origin == "read" else ():
                if older.origin in _FILE_TEXT:
                    self._supersede(older, source, text)
            for older in copies[:-_MAX_COPIES]:
                self._drop(older)
            self._files.setdefault(file_name(path), []).append(source)
        if command:
            self._runs[hash(command)] = source
            if len(self._runs) > _MAX_MENTIONS:
                del self._runs[next(iter(self._runs))]
        self.sources.append(source)
        self._update_size(source)
        while self._characters > CAPACITY or len(self.sources) > MAX_SOURCES:
            self._drop(self.sources.popleft())

    def add_mention(self, kind: MentionKind, position: int, text: str, path: str = "") -> None:
        text = self._redacted(bounded(text))
        lines, names = array("q", lines_in(text)), " ".join(names_in(text))
        self.mentions.append(Mention(kind, position, lines, names, words_in(text), path))

    def change(self, position: int, change: Change) -> None:
        """Applies an edit to the copies of its file, so that they show the current text."""
        path, copies = change.path, self._copies(change.path)
        new = self._redacted(bounded(change.new))
        if change.old and (lines := set(lines_in(change.old[:2000]))):
            held = (p for s in copies for p in s.passages if not lines.isdisjoint(p.lines))
            seen_at = max((passage.position for passage in held), default=position)
            self.reaches.append(position - seen_at)
        for source in copies:
            if source.origin == "failed":
                self._drop(source)
            elif source.origin == "diff":
                _mark_stale(source, position)
        texts = [source for source in copies if source.origin in _FILE_TEXT]
        if change.old is None:
            gone = [line for s in copies for passage in s.passages for line in passage.lines]
            applied = False
            for source in copies:
                self._drop(source)
        else:
            change = change._replace(old=self._redacted(bounded(change.old)), new=new)
            gone = lines_in(change.old or "")
            applied = self._edit(texts, position, change)
            new = f"{GAP}\n{new.strip(chr(10))}" + ("" if change.appended else f"\n{GAP}")
        still_there = set(lines_in(new))
        self.removed.update({line: (position, path) for line in gone if line not in still_there})
        if len(self.removed) > _MAX_REMOVED:
            self.removed = dict(list(self.removed.items())[-_MAX_REMOVED // 2 :])
        if not applied and change.new.strip():
            self.add("written", position, path, new, path)

    def without_credentials(self, text: str) -> str:
        """Also catches a credential that was recognised elsewhere and stands here unlabelled."""
        for credential in self.credentials:
            if credential in text:
                lines = text.split("\n")
                text = "\n".join(LEFT_OUT if credential in line else line for line in lines)
        return text

    def _copies(self, path: str) -> list[TextSource]:
        """What is held of a file. `a.md` is not `docs/a.md`, but it may be `/app/a.md`."""
        near = [s for s in self._files.get(file_name(path), ()) if same_file(s.path, path)]
        own = path.removeprefix("./")
        others = {source.path for source in near if is_absolute(source.path) != is_absolute(path)}
        closest = (max if is_absolute(path) else min)(sorted(others), key=len, default=None)
        return [s for s in near if s.path.removeprefix("./") == own or s.path == closest]

    def _run(self, script: str) -> list[str]:
        """The files that a script seems to write, if its text is held."""
        sources = self._files.get(file_name(script), ())
        text = "".join(passage.text for source in sources for passage in source.passages)
        if script.endswith(".sh") and text:
            return list(shell_action("shell", text).writes)
        return written_by_code(text)

    def _mark(self, position: int, patterns: list[str]) -> None:
        """Marks what is held of the files that may have changed in unknown ways."""
        for pattern in patterns if len(patterns) <= _MAX_WRITES else ["*"]:
            held = (source for sources in self._files.values() for source in sources)
            touched = [source for source in held if may_cover(pattern, source.path)]
            for source in touched:
                _mark_stale(source, position)
            named = [s.path for s in touched if same_file(s.path, pattern)]
            is_file = "." in file_name(pattern)[1:] and not {*"*?$"} & {*pattern}
            for path in named[-1:] or [pattern] * (is_file and not pattern.startswith("/tmp/")):
                _note(self.changed, path, position)

    def _edit(self, copies: list[TextSource], position: int, change: Change) -> bool:
        """Applies an edit where it fits, and takes out or marks whatever else it may have hit."""
        if change.appended:
            ending = [source for source in copies if source.passages[-1:] not in ([], [HOLE])]
            for source in ending:
                source.passages += cut_file(change.new.rstrip("\n") + "\n", position, edited=True)
                self._update_size(source)
            return bool(ending)
        missed = [s for s in copies if not (change.old and self._splice(s, position, change))]
        applied = len(missed) < len(copies)
        removed = set(lines_in(change.old or "")).difference(lines_in(change.new))
        for source in missed:
            if not change.old or HOLE not in source.passages:
                _mark_stale(source, position)
                continue
            hit = set(_cut_through(source.passages, change.old, change.new))
            if not applied:  # the tool may have matched other spacing
                hit.update(p for p in source.passages if not removed.isdisjoint(p.lines))
            if hit:
                source.passages = [HOLE if p in hit else p for p in source.passages]
                self._update_size(source)
        return applied

    def _splice(self, source: TextSource, position: int, change: Change) -> bool:
        passages, old = source.passages, change.old or ""
        text = "".join([_NO_TEXT if passage is HOLE else passage.text for passage in passages])
        start, stop = text.find(old), text.rfind(old) + len(old)
        if start < 0:
            return False
        if stop - start > len(old) and not change.everywhere:
            # One of them was replaced, and which is not known.
            places = [old in passage.text for passage in passages]
            if sum(passage.text.count(old) for passage in passages) < text.count(old):
                _mark_stale(source, position)
            passages[:] = [HOLE if hit else p for hit, p in zip(places, passages, strict=True)]
            return False
        first = last = begin = end = 0
        while end < stop:
            if end <= start:
                first, begin = last, end
            end += len(passages[last].text)
            last += 1
        if text.count(old, begin, end) * len(change.new) > 2 * CAPACITY // _MAX_COPIES:
            passages[first:last] = [HOLE]
            self._update_size(source)
            return False
        patched = text[begin:end].replace(old, change.new)
        if not patched.endswith("\n") and last < len(passages):  # its last line break went
            patched += passages[last].text if passages[last] is not HOLE else "\n"
            last += passages[last] is not HOLE
        header = passages[first].header
        passages[first:last] = cut_file(patched, position, edited=True, header=header)
        self._update_size(source)
        return True

    def _supersede(self, older: TextSource, read: TextSource, text: str) -> None:
        """Takes out what a new read shows again, whether or not it has changed since."""
        if HOLE not in read.passages:
            self._drop(older)
            return
        lines = {line for passage in read.passages for line in passage.lines}
        shown = [_is_shown(passage, lines, text) for passage in older.passages]
        places = [at for at, is_shown in enumerate(shown) if is_shown]
        for first, last in pairwise(places):
            if last - first <= 3:  # what lies between was in the read too, or is gone
                shown[first:last] = [True] * (last - first)
        older.passages = [HOLE if s else p for s, p in zip(shown, older.passages, strict=True)]
        if not any(passage.lines or passage.names for passage in older.passages):
            self._drop(older)
        elif places:
            self._update_size(older)

    def _update_size(self, source: TextSource) -> None:
        characters = sum([len(passage.text) for passage in source.passages])
        self._characters += characters - source.characters
        source.characters = characters

    def _drop(self, source: TextSource) -> None:
        source.passages = []
        self._update_size(source)
        copies = self._files.get(file_name(source.path), [])
        if source in copies:
            copies.remove(source)
            if not copies:
                del self._files[file_name(source.path)]

    def _redacted(self, text: str) -> str:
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


def _cut_through(passages: list[Passage], old: str, new: str) -> Iterator[Passage]:
    """The passages at the edges of a partial copy that begins or ends inside an edit's old text."""
    for is_hole, group in groupby(passages, lambda passage: passage is HOLE):
        stretch = list(group)
        text = "" if is_hole else "".join([passage.text for passage in stretch])
        for step in (1, -1):
            left = _overlap(text[::step], old[::step], new[::step])
            for passage in stretch[::-step]:
                if left > 0:
                    yield passage
                left -= len(passage.text)


def _overlap(text: str, old: str, new: str) -> int:
    """How many characters at the end of a text lie in `old`, if the edit changed any of them."""
    bare = text.strip()
    last_line, end = bare.rpartition("\n")[2].strip(), len(old)
    for _ in range(_MAX_COPIES if bare else 0):
        if (at := old.rfind(last_line, 0, end)) < 0:
            break
        start, end = old[: at + len(last_line)], at
        if (bare.endswith(start.lstrip()) or start.endswith(bare)) and not new.startswith(start):
            return len(start) + len(text) - len(text.rstrip())
    return 0


def _is_shown(passage: Passage, lines: set[int], text: str) -> bool:
    """Whether a read holds a passage, or another version of the definition that it begins."""
    if lines.isdisjoint(passage.lines):
        return False
    own = passage.text.strip("\n")
    if own in text:
        return True
    name = first_line(own)
    start = text.find(f"{name}\n") if is_definition(name) else -1
    if start < 0 or text.count(f"{name}\n") > 1:
        return False
    return not own[own.find(name) :].startswith(text[start:].partition(f"\n{GAP}")[0])


def _mark_stale(source: TextSource, position: int) -> None:
    if source.stale is None:
        source.stale = position


def _note(paths: dict[str, int], path: str, position: int) -> None:
    paths.pop(path, None)
    paths[path] = position
    if len(paths) > MAX_SOURCES:
        del paths[next(iter(paths))]
