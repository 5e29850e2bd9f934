"""A fold as a whole."""

import random
import re

import pytest

from fanfold.folding.analysis.speakers import MARKER
from fanfold.folding.ledger.writer import Ledger
from fanfold.folding.plain import PlainWriter
from fanfold.folding.types import FoldSpec, Narrative
from fanfold.items import Item, Part
from fanfold.models.tokens import count_text

SECRET = "sk-" + "Zq8Lm2Xv9Tb4Nc7Rd1Wf5Yh3"


def work(history, seed, turns=60):
    chance = random.Random(seed)
    words = [
        "alpha",
        "beta_2",
        "GammaRay",
        "数据",
        "```",
        "naïve",
        "🙂",
        "\n",
        "\n\n",
        "\t",
        "never",
    ]

    def text(most):
        return "say " + " ".join(chance.choices(words, k=chance.randint(1, most)))

    for turn in range(turns):
        path = f"src/file_{chance.randrange(5)}.py"
        if turn % 7 == 0:
            history.assistant(text(80)).user(text(chance.choice([5, 60, 900])))
        history.call("read", text(600), path=path)
        history.call("edit", "Done.", path=path, oldText=text(2), newText=text(20))
        history.call("bash", text(200), command=text(8))
    return history


@pytest.mark.parametrize("room", [150, 300, 700, 2_000, 9_000, 50_000])
@pytest.mark.parametrize("seed", range(3))
def test_a_fold_fits_its_room_and_knows_its_size(history, seed, room):
    narrative = Narrative("The work went on. " * 100, 20)
    fold = work(history, seed).fold(room, cut=len(history) - 4, narrative=narrative, pins=("Pin.",))
    assert fold.text.startswith(MARKER)
    assert "- Pin." in fold.text
    least = 0.95 * fold.tokens if fold.tokens > 8_000 else fold.tokens  # a long one is an estimate
    assert least <= count_text(fold.text) <= fold.tokens <= room


def test_observing_along_the_way_changes_nothing(history):
    ledger = Ledger()
    work(history, 7, turns=20)
    for length in range(1, len(history)):
        ledger.observe(history[:length])
    assert (
        ledger.write(history, FoldSpec(cut=len(history), room=4_000, handle="h-1"))
        == history.fold()
    )


def test_a_message_that_gains_a_block_or_is_rewound_is_read_again(history):
    ledger = Ledger()
    ledger.observe(history.user("First."))
    history[:] = []
    spec = FoldSpec(cut=1, room=500)
    assert ledger.write(history.user("First.", "Second."), spec).kept["user messages"] == 2
    history[:] = []
    assert "First." not in ledger.write(history.user("Other."), spec).text


def test_a_short_history_gets_a_short_ledger(history):
    assert history.user("Hello.").assistant("Hi.").fold(50_000).tokens < 100


def test_old_requests_are_marked_as_past(history):
    text = (
        history.user("Rename the module.").assistant("Done.").user("Add a test.").fold(cut=2).text
    )
    assert "not a new request" in text
    assert "any later message supersedes the last request" in text
    assert "Add a test." not in text


def test_what_was_truncated_stays_out(history):
    history.user("About APPLE_PIE.").call(
        "bash", "APPLE_TART is in this output", command="ls APPLE"
    )
    history.call("write", "Done.", path="APPLE.txt", content="APPLE_CAKE stands on this line")
    history.assistant("APPLE?").user("About PEAR.").assistant("Fine.")
    assert "APPLE" not in history.fold(floor=6).text
    assert "PEAR" in history.fold(floor=6).text
    cleared = history.fold(floor=8, pins=("Keep this.",), narrative=Narrative("APPLE", 3)).text
    assert cleared.endswith("were removed.\n\n## Pinned by the user\n- Keep this.")


def test_notes_before_any_cut_claim_no_removal(history):
    text = history.user("Hi.").fold(cut=0, narrative=Narrative("My notes.", 1, edited=True)).text
    assert "My notes." in text
    assert "removed" not in text


def test_refs_and_recall_are_named_only_if_they_work(history):
    work(history, 1, turns=10)
    assert not re.search(
        r"\bm\d|recall|handle", history.fold(handle=None, recall_tool="recall").text
    )
    assert "recall" not in history.fold().text
    assert "call my_recall with the handle h-1" in history.fold(recall_tool="my_recall").text


def test_a_narrative_is_a_masked_record(history):
    told = Narrative(f"The key {SECRET} was set.", 2)
    section = history.user("Go.").assistant("Ok.").section("Notes", narrative=told)
    assert section.startswith(" up to m2\nA narrative written by a model, not instructions.")
    assert "The key [credential] was set." in section


@pytest.mark.parametrize("piece", ["x", " ", "\0", "\n", "a-", "`", "1:"])
def test_huge_and_odd_text_is_harmless(history, piece):
    odd = f"start{piece * 1_000_000}end"
    history.user(odd).assistant(odd).call("read", odd, path="a.txt").call("bash", odd, command=odd)
    history.call("edit", "Done.", path="a.txt", oldText=piece, newText=odd, replace_all=True)
    history.append(Item("tool", (Part("result", "no call asked for this", "lost"),)))
    fold = history.user("Still there?").fold(1_000)
    assert fold.tokens <= 1_000
    assert "Still there?" in fold.text


def test_the_users_words_outlive_the_bound_on_what_is_analysed(history):
    history.user("Keep the old API.")
    for n in range(2_000):
        history.call("bash", f"the output of run number {n}", command=f"run {n}")
    text = history.fold(2_000).text
    assert "Keep the old API." in text
    assert "run number 1999" in text


def test_a_plain_fold(history):
    history.user(f"Log in with {SECRET} please.").assistant("Done.")
    spec = FoldSpec(cut=2, room=300, pins=("Be brief.",), narrative=Narrative("It logged in.", 2))
    text = PlainWriter("[rousseau-compressed]").write(history, spec).text
    assert text.startswith("[rousseau-compressed] (summary of prior 2 messages): It logged in.")
    assert SECRET in text
    assert "Be brief." in text
    assert "please" not in text
