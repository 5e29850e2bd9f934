import json
from pathlib import Path


def test_the_example_in_the_docs_is_what_models_prints(cli):
    page = (Path(__file__).parents[2] / "docs" / "settings.md").read_text("utf-8")
    shown = cli("models", "claude-opus-5-6").out
    assert f"$ fanfold models claude-opus-5-6\n{shown}```" in page


def test_models_says_when_it_does_not_know(cli):
    shown = cli("models", "house-blend").out
    assert "128,000 tokens (default for unknown models)" in shown
    assert "Prices: unknown" in shown
    assert json.loads(cli("models", "house-blend", "--json").out)["prices"] is None


def test_models_asks_a_local_server(cli, site):
    site.pages["/props"] = {"default_generation_settings": {"n_ctx": 2048}}
    shown = cli("models", "gpt-5.6", "--upstream", site.url, "--context-limit", "32k").out
    assert "2,048 tokens (local server)" in shown
    assert "instead of 32,000" in shown
    assert "input $0.00, output $0.00" in shown


def test_prices_shows_the_age_of_the_list(cli, site, monkeypatch):
    monkeypatch.setenv("FANFOLD_PRICES_URL", f"{site.url}/models")
    assert "Never refreshed" in cli("prices").out
    failed = cli("prices", "refresh")
    assert (failed.status, "404" in failed.err) == (1, True)
    pricing = {"prompt": "0.000000075", "completion": "0.000003"}
    site.pages["/models"] = {"data": [{"id": "acme/nova", "pricing": pricing}]}
    assert cli("prices", "refresh").status == 0
    assert "Refreshed just now" in cli("prices").out
    assert json.loads(cli("prices", "--json").out)["refreshed"]["models"] == 1
    assert "input $0.075, output $3.00" in cli("models", "nova").out
