import pytest

from fanfold.models.windows import find_window
from fanfold.settings import Settings, load_settings


@pytest.mark.parametrize(
    ("model", "tokens"),
    [
        ("claude-opus-5-6", 1_000_000),
        ("claude-sonnet-4-5", 200_000),
        ("anthropic/claude-sonnet-4.6", 1_000_000),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", 200_000),
        ("global.anthropic.claude-opus-4-6-v1", 1_000_000),
        ("claude-opus-4-5@20251101", 200_000),
        ("claude-sonnet-4-20250514", 200_000),
        ("claude-sonnet-7", 1_000_000),
        ("gpt-4", 8_192),
        ("GPT-4o-mini-2024-07-18", 128_000),
        ("ft:gpt-4.1-2025-04-14:shop::a1b2", 1_047_576),
        ("gpt-5.1-codex", 272_000),
        ("gpt-5.4-mini", 272_000),
        ("gpt-5.5", 922_000),
        ("openai/gpt-5.6:nitro", 922_000),
        ("gpt-7-nova", 922_000),
        ("models/gemini-3-pro-preview", 1_048_576),
        ("deepseek-v4-pro", 1_000_000),
        ("mistral-5-flash", 1_048_576),
        ("gpt-4-custom", 128_000),
        ("my-deployment", 128_000),
        ("", 128_000),
    ],
)
def test_the_table_knows_a_model_however_it_is_spelled(model, tokens):
    assert find_window(model, Settings()).tokens == tokens


def test_each_source_beats_those_below_it(home, monkeypatch):
    def window(**given):
        found = find_window("gpt-5.6", load_settings(**given))
        return found.tokens, found.source

    assert window() == (922_000, "bundled table")
    home.mkdir()
    file = home / "fanfold.toml"
    file.write_text('lead_model = "gpt-5.6"\ncontext_limit = 10000\n')
    assert window() == (10_000, "context_limit, from fanfold.toml")
    file.write_text(file.read_text() + '[models."gpt-*"]\ncontext_limit = 20000\n')
    assert window()[0] == 20_000
    file.write_text(file.read_text() + "[models.gpt-5.6]\ncontext_limit = 30000\n")
    assert window()[0] == 30_000
    monkeypatch.setenv("FANFOLD_CONTEXT_LIMIT", "40k")
    assert window() == (40_000, "context_limit, from FANFOLD_CONTEXT_LIMIT")
    monkeypatch.setenv("FANFOLD_LEAD_CONTEXT_LIMIT", "50k")
    assert window() == (50_000, "lead_context_limit, from FANFOLD_LEAD_CONTEXT_LIMIT")
    assert window(context_limit=60_000)[0] == 60_000


def test_a_role_without_a_limit_falls_back_to_the_main_one():
    settings = load_settings(
        context_limit=50_000, lead_model="big", worker_model="small", worker_context_limit=8_000
    )
    windows = [find_window(model, settings).tokens for model in ("big", "small", "other")]
    assert windows == [50_000, 8_000, 50_000]


def test_a_cap_only_lowers():
    settings = load_settings(context_cap=300_000)
    assert find_window("gpt-5.6", settings).tokens == 300_000
    assert find_window("gpt-4o", settings).tokens == 128_000
    assert find_window("local", settings, reported=400_000).tokens == 300_000


def test_a_local_server_beats_the_table_and_larger_settings():
    assert find_window("gpt-4", Settings(), reported=32_768).tokens == 32_768
    overruled = find_window("smol", load_settings(context_limit=32_000), reported=4_096)
    assert overruled.tokens == 4_096
    assert "4,096" in overruled.notice
    assert "32,000" in overruled.notice
    smaller = find_window("smol", load_settings(context_limit=2_000), reported=4_096)
    assert (smaller.tokens, smaller.notice) == (2_000, None)
    assert "Assuming" in find_window("smol", Settings(), 4_096, assumed=True).notice
