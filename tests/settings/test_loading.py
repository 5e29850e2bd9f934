import pytest

from fanfold.errors import InputError
from fanfold.settings import Settings, fields, load_settings, override
from fanfold.settings.presets import PRESETS
from fanfold.settings.reading import check


def test_loading_the_defaults_creates_nothing(home, monkeypatch):
    monkeypatch.delenv("FANFOLD_PRICES_URL")
    assert load_settings() == Settings()
    assert not home.exists()


def test_each_source_beats_those_below_it(file, monkeypatch):
    def words(**given):
        settings = load_settings(**given)
        return settings.summary.words, settings.source("summary.words")

    assert words() == (1200, "default")
    file.write_text('preset = "rousseau"\n')
    assert words() == (200, "preset rousseau")
    file.write_text('preset = "rousseau"\n[summary]\nwords = 300\n')
    assert words() == (300, "fanfold.toml")
    monkeypatch.setenv("FANFOLD_SUMMARY_WORDS", "350")
    assert words(summary_words=None, summary=None) == (350, "FANFOLD_SUMMARY_WORDS")
    for given in ({"summary_words": 9}, {"summary": {"words": 9}}, {"summary.words": "9"}):
        assert words(**given) == (9, "flag or argument")


def test_tables_are_merged_across_sources(file, monkeypatch):
    file.write_text('[upstreams]\na = "http://a.test/"\nb = "http://b.test"\n')
    monkeypatch.setenv("FANFOLD_UPSTREAMS_B", "ollama")
    upstreams = load_settings(upstreams={"c": "http://c.test"}).upstreams
    assert upstreams == {"a": "http://a.test", "b": "http://127.0.0.1:11434", "c": "http://c.test"}


@pytest.mark.parametrize(
    ("given", "budget"),
    [
        ({}, 100_000),
        ({"budget": "48k"}, 48_000),
        ({"budget": 0}, None),
        ({"threshold": 0.8}, None),
        ({"threshold": 0.6, "budget": 100_000}, 100_000),
        ({"threshold": 0, "budget": 48_000}, None),
        *(({"preset": preset}, None) for preset in PRESETS),
        ({"preset": "goose", "budget": 48_000}, 48_000),
    ],
)
def test_the_default_budget_gives_way(given, budget):
    assert load_settings(**given).effective_budget == budget
    assert override(Settings(), **given).effective_budget == budget


def test_override_keeps_what_was_chosen_and_swaps_presets():
    first = load_settings(preset="rousseau", keep_recent=4, models={"a.b": {"context_limit": 9}})
    second = override(first, preset="agentsfleet")
    assert (second.trigger_messages, second.keep_recent, second.threshold) == (None, 4, 0.9)
    assert second.models == first.models
    assert override(Settings(threshold=0.5), ledger=False).threshold == 0.5


def test_presets_and_defaults_pass_their_own_checks():
    for values in (*PRESETS.values(), {name: field.default for name, field in fields().items()}):
        assert check(values) == {name: v for name, v in values.items() if v is not None}


@pytest.mark.parametrize(
    "written", [48000, 48000.0, "48000", " 48K ", "48,000", "48_000", "0.048m"]
)
def test_sizes_are_read_as_people_type_them(written):
    assert load_settings(budget=written).budget == 48_000


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"budjet": 1}, r"unknown setting 'budjet' \(did you mean budget\?\)"),
        ({"budjet": None}, "unknown setting 'budjet'"),
        ({"summary": {"word": 1}}, "did you mean summary.words"),
        ({"summary": True}, "summary must be a table"),
        ({"summary": {"budget": 1}}, "budget belongs above the first"),
        ({"summary": {"words": 1}, "summary_words": 2}, "summary.words is set twice"),
        ({"budget": -1}, "budget must be a number of tokens"),
        ({"budget": True}, "budget must be"),
        ({"budget": "48.000"}, "budget must be"),
        ({"budget": {"a": 1}}, "budget must be"),
        ({"threshold": 80}, "threshold must be a share from 0 to 1"),
        ({"threshold": "nan"}, "threshold must be"),
        ({"context_limit": 0}, "context_limit must be a number of tokens above 0"),
        ({"archive_keep_days": 0}, "archive.keep_days must be"),
        ({"enabled": "maybe"}, "enabled must be true or false"),
        ({"strategy": "drop"}, "summarize, truncate, clear or prompt, not 'drop'"),
        ({"upstream": "localhost:8080"}, "upstream must be a URL"),
        ({"upstream": "http://host:port"}, "upstream must be a URL"),
        ({"upstreams": {"v1": "http://a.test"}}, "can't name an upstream"),
        ({"models": {"m": {"window": 1}}}, "takes context_limit"),
    ],
)
def test_a_wrong_setting_is_refused_by_name(given, message):
    with pytest.raises(InputError, match=message):
        load_settings(**given)


@pytest.mark.parametrize(
    "given", [{"summary_key_variable": "sk-hush"}, {"upstream": "ftp://me:hush@host?key=hush"}]
)
def test_a_refusal_prints_no_secret(given):
    with pytest.raises(InputError) as refusal:
        load_settings(**given)
    assert "hush" not in str(refusal.value)


def test_variables_are_checked_too(monkeypatch):
    monkeypatch.setenv("FANFOLD_BUDGET", "")
    monkeypatch.setenv("FANFOLD_SERVICE_HOST", "set by Kubernetes")
    monkeypatch.setenv("FANFOLD_MY_KEY", "fake")
    assert load_settings(summary_key_variable="FANFOLD_MY_KEY").budget == 100_000
    monkeypatch.delenv("FANFOLD_MY_KEY")
    monkeypatch.setenv("FANFOLD_BUDGET", "lots")
    with pytest.raises(InputError, match="FANFOLD_BUDGET: budget must be"):
        load_settings()
    monkeypatch.setenv("FANFOLD_BUDGE", "1")
    with pytest.raises(InputError, match=r"FANFOLD_BUDGE \(did you mean FANFOLD_BUDGET"):
        load_settings()


def test_a_file_reads_the_same_however_it_was_saved(file):
    file.write_text('budget = 48000\nledger = false\n[summary]\nprompt = """a\nb"""\n')
    clean = load_settings()
    messy = '\ufeffbudget = "48000"\nledger = "false"\n[summary]\nprompt = """a\nb"""'
    file.write_bytes(messy.replace("\n", "\r\n").encode())
    assert load_settings() == clean


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"budget = 48k", "not valid TOML.*line 1"),
        ("budget = 1".encode("utf-16"), "not UTF-8"),
        (b"#" * 1_000_001, "over 1 MB"),
        (b"a = " + b"[" * 5_000, "not valid TOML"),
        (b"a." * 5_000 + b"a = 1", "nested too deeply"),
        (b"treshold = 1", "did you mean threshold"),
    ],
    ids=range(6),
)
def test_a_bad_file_is_named_with_the_cause(file, content, message):
    file.write_bytes(content + b"\n")
    with pytest.raises(InputError, match=f"fanfold.toml.*({message})"):
        load_settings()
