import pytest

from fanfold.errors import InputError
from fanfold.models.windows import find_window
from fanfold.settings import load_settings
from fanfold.settings.foreign import translate_file

GOOSE = """\
GOOSE_PROVIDER: anthropic
GOOSE_MODEL: claude-sonnet-5-6
GOOSE_AUTO_COMPACT_THRESHOLD: 0.6
GOOSE_CONTEXT_STRATEGY: truncate
GOOSE_MAX_TURNS: 25
GOOSE_LEAD_MODEL: big
GOOSE_LEAD_CONTEXT_LIMIT: 500000
GOOSE_MODE: auto
"""


@pytest.fixture
def translate(tmp_path):
    def run(text, name="config.yaml"):
        (tmp_path / name).write_bytes(text.encode())
        return translate_file(tmp_path / name)

    return run


@pytest.mark.parametrize(
    "text",
    [
        GOOSE,
        "\ufeff" + GOOSE.replace("\n", "\r\n"),
        GOOSE.replace(": ", ': "').replace("\n", '"\n'),
        "# goose\n" + GOOSE.replace("GOOSE_", "export GOOSE_").replace(": ", "="),
    ],
    ids=["clean", "windows", "quoted", "shell"],
)
def test_goose(translate, text):
    result = translate(text)
    assert result.preset == "goose"
    assert result.values == {
        "provider": "anthropic",
        "model": "claude-sonnet-5-6",
        "threshold": 0.6,
        "strategy": "truncate",
        "max_turns": 25,
        "lead_model": "big",
        "lead_context_limit": 500_000,
    }
    assert list(result.left) == ["GOOSE_MODE"]


def test_gooses_newer_layout(translate):
    text = "active_provider: ollama\nOLLAMA_HOST: localhost\nproviders: {ollama: {model: qwen3}}"
    assert translate(text).values == {"provider": "ollama", "model": "qwen3"}


@pytest.mark.parametrize(
    "text", ["GOOSE_PROVIDER: databricks", "GOOSE_PROVIDER: openai\nOPENAI_HOST: https://a.test"]
)
def test_a_provider_at_an_unknown_address_is_left_out(translate, text):
    result = translate(text)
    assert not result.values
    assert "set upstream" in result.left["GOOSE_PROVIDER"]


def test_the_goose_preset_reads_gooses_file_and_variables(goose_config, file, monkeypatch):
    goose_config.write_text(GOOSE)
    assert load_settings().threshold == 0.8
    settings = load_settings(preset="goose")
    assert (settings.threshold, find_window("big", settings).tokens) == (0.6, 500_000)
    file.write_text('preset = "goose"\nthreshold = 0.7')
    assert load_settings().threshold == 0.7
    monkeypatch.setenv("GOOSE_AUTO_COMPACT_THRESHOLD", "0.0")
    settings = load_settings()
    assert (settings.threshold, settings.source("threshold")) == (0, "GOOSE_AUTO_COMPACT_THRESHOLD")
    monkeypatch.setenv("FANFOLD_THRESHOLD", "0.5")
    assert load_settings().threshold == 0.5
    monkeypatch.setenv("GOOSE_MAX_TURNS", "many")
    with pytest.raises(InputError, match="GOOSE_MAX_TURNS must be a whole number"):
        load_settings()


def test_rousseau(translate):
    result = translate(
        "log: {level: info}\nagent:\n  max_iterations: 9\n  compression:\n    enabled: true\n"
        "    trigger_messages: '40'\n    keep_recent: 0\n    prompt: ''\n    colour: red\n"
    )
    assert result.preset == "rousseau"
    assert result.values == {
        "enabled": True,
        "trigger_messages": 40,
        "keep_recent": None,
        "summary.prompt": None,
    }
    assert list(result.left) == ["log", "agent.max_iterations", "agent.compression.colour"]


@pytest.mark.parametrize("section", ["{}", "{enabled: }", "{enabled: 0}", "{keep_recent: 4}", ""])
def test_rousseau_is_off_unless_switched_on(translate, section):
    assert translate(f"agent:\n  compression: {section}").values["enabled"] is False


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("fleet.json", '{\n\t"x-agentsfleet": {"context": %s}}'),
        ("fleet.json", '{"config": {"x-agentsfleet": {"context": %s}}}'),
        ("TRIGGER.md", "---\nx-agentsfleet:\n  context: %s\n---\n# Triage: *all* of it\n"),
    ],
)
def test_agentsfleet(translate, name, form):
    chosen = '{"context_cap_tokens": 64000, "stage_chunk_threshold": 0.75, "tool_window": "auto"}'
    result = translate(form % chosen, name)
    assert result.preset == "agentsfleet"
    assert result.values == {"context_cap": 64_000, "threshold": 0.75}
    assert list(result.left) == ["x-agentsfleet.context.tool_window"]
    defaults = '{"context_cap_tokens": "auto", "stage_chunk_threshold": 0}'
    assert translate(form % defaults, name).values == {"context_cap": None, "threshold": None}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no settings of goose"),
        ("- a list", "has no settings of goose"),
        ("key: hush\n  a: [", "not valid YAML: line 2"),
        ('{"a": ', "can't read"),
        ("a: \x00", "can't read"),
        ("GOOSE_AUTO_COMPACT_THRESHOLD: 80", "GOOSE_AUTO_COMPACT_THRESHOLD must be a share"),
        ("GOOSE_MODEL: [a]", "GOOSE_MODEL must be a single value"),
        ("agent: {compression: true}", "agent.compression must be a table"),
        ("agent: {compression: {keep_recent: -1}}", "agent.compression.keep_recent must be"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(translate, text, message):
    with pytest.raises(InputError, match=message) as refusal:
        translate(text)
    assert "config.yaml" in str(refusal.value)
    assert "hush" not in str(refusal.value)
