"""Measures how much recall finds.

python benchmarks/recall_quality.py lines FOLDER [--budget N]
python benchmarks/recall_quality.py questions FOLDER

`lines` replays recorded agents. Wherever an action reused a line that its view lacked, it asks
the tool for the line's file and for each name in the line, and looks for it on the first page.
`questions` asks the questions that come with recorded chats, and counts how many of the messages
marked as their evidence are among the first ten hits.
"""

import argparse
import gzip
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from ledger.recordings import Recording, load

from fanfold.dialects import CHAT
from fanfold.dialects.request import read_item, to_json
from fanfold.engine import Context
from fanfold.folding.analysis.tool_calls import action_of
from fanfold.recall.answering import Recall

# An identifier that isn't a plain word.
NAME = re.compile(r"(?a)\b(?=\w*(?:[^\W_]_[^\W_]|[a-z][A-Z]|\d))[A-Za-z_]\w{5,79}\b")
WORD = re.compile(r"(?a)\b[A-Za-z_]\w{3,}")
PATH = re.compile(r"(?a)(?<![\w./@-])[\w./@-]*[\w-]\.[a-z]{1,4}\b(?![/@])")

Pages = dict[tuple[str, str, int], str]  # by handle, query and number


class Lacked(NamedTuple):
    handle: str
    line: str
    path: str | None


def lacked_lines(context: Context, recording: Recording) -> Iterator[Lacked]:
    messages = [json.loads(item.raw) for item in recording.items]
    for step in recording.steps:
        view = context.prepare(messages[: step.position], owner=recording.name)
        lines = {line: at for line, at in step.reused.items() if " " in line}
        if view.fold and lines:
            seen = "\n".join(read_item(CHAT, to_json(entry)).plain() for entry in view.messages)
            for line in sorted(line for line in lines if line not in seen):
                yield Lacked(view.fold.handle, line, path_of(recording, lines[line], line))


def path_of(recording: Recording, position: int, line: str) -> str | None:
    """The file that an edit wrote it to, or else the first path in the call that showed it."""
    item = recording.items[position]
    calls = [part for part in item.parts if part.kind == "call" and line in part.plain()]
    for change in (change for call in calls for change in action_of(call).changes):
        if line in f"{change.old}\n{change.new}":
            return change.path
    answered = {part.id for part in item.parts if part.kind == "result"}
    for earlier in recording.items[max(0, position - 40) : position]:
        calls += [part for part in earlier.parts if part.kind == "call" and part.id in answered]
    if not calls and item.role == "user" and position:  # a command that was written as text
        calls = [part for part in recording.items[position - 1].parts if "```" in part.text]
    texts = (call.plain().partition("```")[2] or call.plain() for call in calls)
    paths = [path for text in texts for path in PATH.findall(text)]
    return next((path for path in paths if "/" in path), next(iter(paths), None))


def score_line(recall: Recall, lacked: Lacked, pages: Pages) -> dict[str, bool]:
    def finds(query: str, page: int = 1) -> bool:
        if (key := (lacked.handle, query, page)) not in pages:
            pages[key] = recall.answer({"query": query, "page": page}).text
        return lacked.line in pages[key]

    names = sorted(set(NAME.findall(lacked.line)), key=lambda name: (-len(name), name))
    paths = [lacked.path] if lacked.path else []
    scores = {"by its path": finds(paths[0])} if paths else {}
    if paths:
        scores["by its path, within three pages"] = any(finds(paths[0], n) for n in (1, 2, 3))
    if names:
        scores["by its longest name"] = finds(names[0])
    if names or paths:
        scores["by its longest name, or with none its path"] = finds([*names, *paths][0])
        scores["by its path or one of its names"] = any(map(finds, [*paths, *names]))
    words = sorted(set(WORD.findall(lacked.line)), key=lambda word: (-len(word), word))
    scores["the same, plain identifiers counting too"] = any(map(finds, [*paths, *names, *words]))
    scores["by its first four words"] = finds(" ".join(lacked.line.split()[:4]))
    return scores


def lines(folder: Path, budget: int | None) -> None:
    scores, sizes = defaultdict(list), []
    for recording in load(folder):
        given = {"budget": budget} if budget else {}
        with Context(context_limit=1_000_000, **given) as context:
            pages: Pages = {}
            for lacked in list(lacked_lines(context, recording)):
                recall = Recall.of_handle(
                    context.archive, lacked.handle, recording.name, "conversation"
                )
                for how, found in score_line(recall, lacked, pages).items():
                    scores[how].append(found)
            sizes += [len(page.encode()) for (*_, number), page in pages.items() if number == 1]
    report(scores)
    print(f"a first page has {mean(sizes):,.0f} bytes on average, and at most {max(sizes):,}")


def questions(folder: Path) -> None:
    scores = defaultdict(list)
    for file in sorted(folder.glob("*.json.gz")):
        record = json.loads(gzip.decompress(file.read_bytes()))
        with Context() as context:
            recall = context.prepare(record["messages"])._past()
            for asked in record["questions"]:
                if asked["category"] <= 4 and (evidence := set(asked["evidence"])):
                    found = {hit.index for hit in recall.search(asked["question"])}
                    for group in ("all", f"category {asked['category']}", record["id"]):
                        scores[group].append(len(evidence & found) / len(evidence))
    report(scores)


def report(scores: dict[str, list[float]]) -> None:
    for name, values in sorted(scores.items()):
        print(f"{name:45} {mean(values):.3f} of {len(values):,}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["lines", "questions"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--budget", type=int)
    options = parser.parse_args()
    if options.measure == "lines":
        lines(options.folder, options.budget)
    else:
        questions(options.folder)
