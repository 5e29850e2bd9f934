import stat

import pytest

from fanfold.settings import SettingsError, load_settings, save_settings, settings_path

WRITTEN = """\
# Mine.
budget = 48000  # keeps the bill down
context-limit = "200k"

[summary]
# Short is fine.
words = 100

[models.gpt-5.6]
context_limit = 1000
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_only_the_values_change(file, newline):
    file.write_bytes(WRITTEN.replace("\n", newline).encode())
    changes = {"budget": "64k", "summary": {"words": 150}, "models.gpt-5.6.context_limit": 2000}
    replaced = save_settings(changes | {"context_limit": ""})
    expected = WRITTEN.replace("48000", "64000").replace("100\n", "150\n").replace("1000", "2000")
    expected = expected.replace('context-limit = "200k"\n', "")
    assert file.read_bytes() == expected.replace("\n", newline).encode()
    assert (replaced["budget"], replaced["context_limit"]) == (48000, "200k")


@pytest.mark.parametrize(
    "before",
    [
        WRITTEN,
        "summary.words = 100",
        "summary = { words = 100 }\n",
        "summary_words = 100\n[models.a]\ninput_price = 1\n[recall]\n[models.b]\n",
        "summary.words = 100\nbudget = 1\nsummary.enabled = true\n",
    ],
)
def test_new_values_land_where_they_are_read(file, before):
    file.write_text(before)
    prompt = 'Say "why".\n[not a table]\\'
    save_settings(
        {
            "threshold": "60%",
            "summary.prompt": prompt,
            "models.gpt-5.6.input_price": 1.5,
            "upstreams.local": "ollama",
        }
    )
    settings = load_settings()
    assert (settings.threshold, settings.summary.prompt) == (0.6, prompt)
    assert (settings.summary.words, settings.models["gpt-5.6"].input_price) == (100, 1.5)
    assert settings.upstreams == {"local": "http://127.0.0.1:11434"}


def test_a_new_file_is_private(home):
    save_settings({"cost_tracking": "off"})
    assert settings_path().read_text() == "cost_tracking = false\n"
    assert stat.S_IMODE(settings_path().stat().st_mode) == 0o600
    assert list(home.iterdir()) == [settings_path()]


def test_one_wrong_value_saves_none_and_each_is_named(file):
    file.write_text(WRITTEN)
    with pytest.raises(SettingsError) as refusal:
        save_settings({"budget": 1, "threshold": 7, "summary.words": "many", "nope": None})
    assert set(refusal.value.problems) == {"threshold", "summary.words", "nope"}
    assert file.read_text() == WRITTEN


def test_a_wrong_file_can_be_repaired(file):
    file.write_text("threshold = 80\nbudjet = 1\n")
    save_settings({"threshold": 0.8, "budjet": None})
    assert file.read_text() == "threshold = 0.8\n"


def test_a_linked_file_stays_linked(file, tmp_path):
    (real := tmp_path / "dotfiles.toml").write_text("")
    file.symlink_to(real)
    save_settings({"budget": 1})
    assert (file.is_symlink(), real.read_text()) == (True, "budget = 1\n")
