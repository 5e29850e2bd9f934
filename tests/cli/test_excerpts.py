"""An excerpt is what it would be if the whole message had been masked first."""

import pytest

from fanfold.cli.reports.excerpts import LENGTH, excerpts
from fanfold.items import Item, Part
from fanfold.secrets import MASK, mask
from fanfold.text import one_line

CREDENTIALS = [
    "sk-" + "a1B2" * 12,
    f"eyJ{'a1B2' * 100}.{'c3D4' * 100}.{'e5F6' * 10}",
    f"postgres://me:{'a1B2' * 45}@db",
    f'password = "correct {"horse battery " * 12}staple"',
    f'token = "{"a1B2" * 300}"',
    "Authorization: Bearer " + "a1B2" * 8,
    "-----BEGIN PRIVATE KEY-----\n" + "a1B2\n" * 40 + "-----END PRIVATE KEY-----",
    "-----BEGIN PRIVATE KEY-----" + "\n" * 50 + "a\n" * 40,
]


def result(text):
    return Item("tool", (Part("result", text),))


@pytest.mark.parametrize("credential", CREDENTIALS, ids=range(len(CREDENTIALS)))
@pytest.mark.parametrize("filler", ["#", "ab ", "ab\n", "a       \n", "é\u2028"])
def test_no_cut_shows_a_credential(credential, filler):
    assert MASK in mask(credential)
    for length in range(5 * LENGTH):
        text = f"{(filler * length)[:length]} {credential} and\nso on"
        assert list(excerpts([result(text)])) == [one_line(mask(text), LENGTH)]


@pytest.mark.parametrize("neighbour", ["", "next_", "x" * 500, "-----BEGIN PRIVATE KEY-----"])
def test_a_neighbour_hides_no_credential(neighbour):
    for credential in CREDENTIALS:
        texts = [neighbour] * 40 + [credential, neighbour]
        assert list(excerpts(list(map(result, texts)))) == [
            one_line(mask(text), LENGTH) for text in texts
        ]
