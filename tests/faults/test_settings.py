"""Whatever a settings file or variable holds, it is read or refused by name."""

import random

import pytest
from faults.mutations import damaged
from faults.sizes import rounds

from fanfold import Context
from fanfold.errors import InputError
from fanfold.settings import load_settings
from fanfold.settings.foreign import translate_file
from fanfold.settings.schema import fields
from support import Conversation

TOML = b"""budget = "48k"
threshold = 0.7
upstream = "http://me:pw@127.0.0.1:9/v1?a=b"
[summary]
words = 300
[upstreams]
local = "http://127.0.0.1:9"
[models."gpt-*"]
context_limit = 272_000
input_price = 1.25
"""
FOREIGN = {
    "goose": b"GOOSE_PROVIDER: openai\nGOOSE_MAX_TURNS: 25\nproviders:\n  openai: {model: &a m}\n",
    "shell": b'export GOOSE_MODEL="m"\nGOOSE_AUTO_COMPACT_THRESHOLD=0.6\n',
    "rousseau": b"agent:\n  compression:\n    enabled: true\n    at: 2027-01-02\n",
    "agentsfleet": b'{"x-agentsfleet": {"context": {"context_cap_tokens": 90000}}}',
}
TEXTS = [
    *("", " ", "0", "-1", "1e999", "nan", "inf", "1e-320", "9" * 30, "9" * 5000, "9" * 400 + "k"),
    *(
        "²",
        "٣",
        "\udcff",
        "\x1b[2J",
        "\n",
        "[",
        "{}",
        "null",
        "http://[",
        "http://a:99999",
        "~nobody_",
    ),
    " " * 100_000 + "x",
]
VALUES = [*TEXTS, "\0", 10**30, 10**400, -1, 0, 1e308, float("nan"), True, b"x", [[]], {"a": {}}]


def usable(settings):
    """A request goes through the engine under these settings."""
    Context(settings=settings).prepare(Conversation("chat").user("Go.").work(2, 50).body())


@rounds(200, 10_000)
def test_a_damaged_settings_file(home, rounds):
    chance, read = random.Random(0), 0
    home.mkdir()
    for _ in range(rounds):
        (home / "fanfold.toml").write_bytes(damaged(TOML, chance))
        try:
            load_settings()
            read += 1
        except InputError as error:
            assert "fanfold.toml" in str(error) and "\n" not in str(error)
    assert 0 < read < rounds


@rounds(100, 5000)
@pytest.mark.parametrize("tool", FOREIGN)
def test_another_tools_damaged_file(tmp_path, tool, rounds):
    chance, read, path = random.Random(0), 0, tmp_path / "config.yaml"
    for _ in range(rounds):
        path.write_bytes(damaged(FOREIGN[tool], chance))
        try:
            translate_file(path)
            read += 1
        except InputError as error:
            assert "config.yaml" in str(error) and "\n" not in str(error)
    assert 0 < read < rounds


@rounds(200, None)
def test_any_value_for_any_setting_works_or_is_refused(tmp_path, monkeypatch, rounds):
    monkeypatch.chdir(tmp_path)
    cases = [(name, value) for name in fields() if name != "database" for value in VALUES]
    failures = []
    for name, value in random.Random(0).sample(cases, rounds or len(cases)):
        try:
            usable(load_settings(**{name: value}))
        except InputError as error:
            assert name in str(error)
        except Exception as error:
            failures.append(f"{name} = {value!r:.30}: {error!r:.100}")
    assert not failures, "\n".join(failures)
