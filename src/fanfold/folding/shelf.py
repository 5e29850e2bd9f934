"""The recent past as passages, kept current as the agent edits its files. Its size is bounded."""

from array import array
from collections import deque
from typing import NamedTuple

from fanfold.folding import secrets
from fanfold.folding.actions import Change
from fanfold.folding.passages import Origin, Source, bounded, cut_up, lines_in, names_in

CAPACITY = 1_200_000  # characters
MOST_SOURCES = 3_000
_MOST_USES = 1_000
_MOST_REMOVED = 5_000
_MOST_CREDENTIALS = 100
_MOST_COPIES = 12
LEFT_OUT = "[a line with a credential is left out here]"


class Use(NamedTuple):
    """What the agent typed in one call, or the user in one message."""

    position: int
    lines: "array[int]"
    names: str
    path: str
    by_user: bool = False
    edit: bool = False


class Shelf:
    def __init__(self) -> None:
        self.sources: deque[Source] = deque()
        self.uses: deque[Use] = deque(maxlen=_MOST_USES)
        self.removed: dict[int, tuple[int, str]] = {}  # a line, and when it left which file
        self.credentials: deque[str] = deque(maxlen=_MOST_CREDENTIALS)
        self._files: dict[str, list[Source]] = {}
        self._characters = 0

    def add(self, origin: Origin, position: int, title: str, text: str, path: str = "") -> None:
        text = self._screened(bounded(text)).strip("\n")
        if not text.strip():
            return
        source = Source(origin, position, title, path, cut_up(f"{text}\n", position), len(text))
        self.sources.append(source)
        self._characters += source.characters
        if path:
            self._files.setdefault(file_name(path), []).append(source)
        while self._characters > CAPACITY or len(self.sources) > MOST_SOURCES:
            self._drop(self.sources.popleft())

    def use(
        self, position: int, text: str, path: str = "", *, by_user: bool = False, edit: bool = False
    ) -> None:
        text = self._screened(bounded(text))
        lines, names = array("q", lines_in(text)), " ".join(names_in(text))
        self.uses.append(Use(position, lines, names, path, by_user, edit))

    def change(self, position: int, change: Change) -> None:
        """Applies an edit to the copies of its file, so that they show the current text."""
        path = change.path
        copies = [s for s in self._files.get(file_name(path), ()) if same_file(s.path, path)]
        new = self._screened(bounded(change.new))
        if change.old is None:
            gone = [line for s in copies for passage in s.passages for line in passage.lines]
            for source in copies:
                self._drop(source)
            applied = False
        else:
            old = self._screened(bounded(change.old))
            gone = lines_in(old)
            for source in copies[:-_MOST_COPIES]:
                self._drop(source)
            outcomes = [self._splice(s, position, old, new) for s in copies[-_MOST_COPIES:] if old]
            applied = any(outcomes)
        still_there = set(lines_in(new))
        for line in gone:
            if line not in still_there:
                self.removed[line] = (position, path)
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

    def _splice(self, source: Source, position: int, old: str, new: str) -> bool:
        passages = source.passages
        text = "".join([passage.text for passage in passages])
        start = text.find(old)
        if start < 0:
            return False
        if text.find(old, start + 1) >= 0:  # which of them changed is not known
            for index, passage in enumerate(passages):
                if old in passage.text:
                    passages[index] = cut_up("\n", position)[0]
                    passages[index].text = ""
            return False
        first = last = begin = end = 0
        for last, passage in enumerate(passages):
            if end <= start:
                first, begin = last, end
            end += len(passage.text)
            if end >= start + len(old):
                break
        patched = text[begin:start] + new + text[start + len(old) : end]
        passages[first : last + 1] = cut_up(patched, position, edited=True)
        source.characters += len(new) - len(old)
        self._characters += len(new) - len(old)
        return True

    def _drop(self, source: Source) -> None:
        self._characters -= source.characters
        source.passages, source.characters = [], 0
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
            if len(credential) >= 8 and credential not in self.credentials:
                self.credentials.append(credential)
            if start >= done:
                pieces += [text[done : max(done, text.rfind("\n", done, start) + 1)], LEFT_OUT]
            if end > done:
                done = found if (found := text.find("\n", end)) >= 0 else len(text)
        return "".join([*pieces, text[done:]])


def file_name(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2]


def same_file(one: str, other: str) -> bool:
    """Whether two paths, of which one may be relative, can name the same file."""
    short, long = sorted((one.removeprefix("./"), other.removeprefix("./")), key=len)
    return long == short or long.endswith((f"/{short}", f"\\{short}"))
