import random

import pytest

from fanfold.items import Item, Part
from fanfold.models import tokens
from fanfold.models.tokens import count_item, count_text, prior_scale
from fanfold.models.traits import binds_thinking


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", 0),
        ("hello world", 2),
        ("antidisestablishmentarianism", 6),
        ("2 + 2 = 4", 7),
        ("お誕生日おめでとう", 8),
        ("<|endoftext|>", 7),
        ("\ud800", 1),
    ],
)
def test_counts_are_those_of_o200k(text, expected):
    assert count_text(text) == expected


@pytest.mark.parametrize("seed", range(5))
def test_slicing_a_long_text_changes_nothing(seed):
    pieces = [
        "word",
        "It's",
        " ",
        "   ",
        "\n",
        "\r\n",
        "\t",
        "1234",
        "/",
        ".",
        '"',
        "中文",
        "。",
        "é",
    ]
    text = "".join(random.Random(seed).choices(pieces, k=40_000))
    assert count_text(text) == len(tokens._load().encode_ordinary(text))


@pytest.mark.parametrize(("letter", "per_token"), [(" ", 128), ("a", 8), ("中", 1)])
def test_a_megabyte_of_one_character_is_counted(letter, per_token):
    assert count_text(letter * 1_000_000) == pytest.approx(1_000_000 / per_token, rel=0.01)


def test_an_item_costs_its_framing_text_names_and_media():
    parts = (Part("call", "hello world", name="read"), Part("media", tokens=800))
    item = Item("assistant", parts)
    assert count_item(item) == item.tokens == (4 + 2 + 1) + (4 + 800)


@pytest.mark.parametrize(
    ("model", "scale", "binds"),
    [
        ("claude-3-5-sonnet-20241022", 1.2, False),
        ("claude-sonnet-4-20250514", 1.2, False),
        ("us.anthropic.claude-opus-4-6-v1", 1.2, False),
        ("anthropic/claude-opus-4.8", 1.5, False),
        ("claude-opus-5", 1.5, False),
        ("claude-sonnet-5-20260630", 1.5, False),
        ("claude-fable-5-1", 1.5, True),
        ("claude-haiku-5-5@20261001", 1.5, True),
        ("claude-opus-6", 1.5, True),
        ("claude-mythos-preview", 1.5, True),
        ("gpt-5.6", 1.0, False),
        ("my-deployment", 1.1, False),
    ],
)
def test_a_name_tells_the_tokenizer_and_whether_thinking_is_bound(model, scale, binds):
    assert (prior_scale(model), binds_thinking(model)) == (scale, binds)


def test_a_text_longer_than_any_window_is_judged_by_all_its_parts(monkeypatch):
    text = "plain words go here. " * 30_000 + "9f3a 07bc ZQx1 " * 30_000
    exact = count_text(text)
    monkeypatch.setattr(tokens, "_MAX_COUNTED", 400_000)
    assert count_text(text) == pytest.approx(exact, rel=0.03)
