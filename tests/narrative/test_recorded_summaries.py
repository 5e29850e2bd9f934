"""The checks, on summaries that real agents wrote. `pytest -s` prints the figures."""

import gzip
import json
import random
import re

import pytest

from fanfold.dialects import CHAT
from fanfold.dialects.request import read_item
from fanfold.folding.summary_checks import rejection_reason
from fanfold.folding.summary_claims import ground, sentences

FORMS = [
    "src/{0}/{1}_{2}.py",
    "{folder}/{0}-{1}.go",
    "{0}/{1}/{2}.md",
    "{0}{1}.ts",
    "{0}_{1}_{2}",
    "{0}{3}{4}",
    "{3}{4}Error",
    "{5}_{6}",
    "{0}.{1}{4}()",
]


@pytest.fixture(scope="module")
def recorded(shared):
    """Each summary with the messages before it, newest first."""
    found = []
    for path in sorted((shared / "corpus" / "coding").glob("*.json.gz")):
        record = json.loads(gzip.decompress(path.read_bytes()))
        written = [c for c in record["meta"].get("native_compactions") or [] if c["summary"]]
        messages = record["messages"] if written else []
        texts = [read_item(CHAT, b"", message).plain() for message in messages]
        found += [(c["summary"], texts[: c["index"]][::-1]) for c in written]
    assert len(found) >= 10
    return found


def worded(text):
    return [said for said in map(str.strip, sentences(text)) if re.search(r"\w\w", said)]


def test_most_sentences_of_real_summaries_are_kept(recorded):
    total = sum(len(worded(summary)) for summary, _ in recorded)
    removed = sum(len(ground(summary, texts).removed) for summary, texts in recorded)
    print(f"\nkept {1 - removed / total:.1%} of {total} sentences in {len(recorded)} summaries")
    assert removed <= 0.1 * total


def test_no_real_summary_is_rejected(recorded):
    assert [rejection_reason(summary, 50_000, texts[0]) for summary, texts in recorded] == [
        None
    ] * len(recorded)


def test_sentences_with_a_planted_name_are_removed(recorded):
    """The names are made of the conversation's own words, and half are not set as code."""
    chance, planted, removed = random.Random(1), 0, 0
    for summary, texts in recorded:
        everything = "\n".join(texts).lower()
        words = re.findall(r"\b[a-z]{4,9}\b", summary)
        folder = chance.choice(re.findall(r"(\w+/\w+)/", summary))
        lines = []
        for said in chance.sample(worded(ground(summary, texts).text), 40):
            three = chance.sample(words, 3)
            cased = [*three, three[1].title(), three[2].title(), three[0].upper(), three[1].upper()]
            name = chance.choice(FORMS).format(*cased, folder=folder)
            if name.lower().removesuffix("()") not in everything:
                parts = said.split(" ")
                parts.insert(chance.randint(1, len(parts)), chance.choice([name, f"`{name}`"]))
                lines.append((name, " ".join(parts)))
        kept = ground("\n".join(line for _, line in lines), texts).text
        planted += len(lines)
        removed += sum(name not in kept for name, _ in lines)
    print(f"\nremoved {removed / planted:.1%} of {planted} sentences with a planted name")
    assert removed >= 0.95 * planted
