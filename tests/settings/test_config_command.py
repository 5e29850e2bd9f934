import json
import re
import runpy
from pathlib import Path

from fanfold.settings import load_settings

ROOT = Path(__file__).parents[2]


def test_config_shows_each_value_with_its_source(cli, file, monkeypatch):
    file.write_text('database = "postgresql://me:hush@db/fanfold"\n[models.m]\ncontext_limit = 9')
    file.write_text(file.read_text() + '\n[mcpServers.db]\ncommand = "db"\nenv = {KEY = "hush"}')
    monkeypatch.setenv("FANFOLD_THRESHOLD", "0.6")
    monkeypatch.setenv("FANFOLD_TOKEN", "hush")
    shown = cli("config", "--context-limit", "32k").out
    for line in (
        "threshold +FANFOLD_THRESHOLD +0.6",
        "budget +off: threshold is set +0",
        "context_limit +flag or argument +32000",
        "models.m.context_limit +fanfold.toml +9",
        'strategy +default +"summarize"',
    ):
        assert re.search(f"^{line}$", shown, re.MULTILINE)
    as_json = cli("config", "--json", "--preset", "rousseau").out
    assert json.loads(as_json)["keep_recent"] == {"value": 8, "source": "preset rousseau"}
    assert "hush" not in shown + as_json


def test_set_and_unset(cli, file, monkeypatch):
    assert cli("config", "set", "summary.words", "120").status == 0
    assert load_settings().summary.words == 120
    assert cli("config", "set", "budget", "-1").status == 2
    monkeypatch.setenv("FANFOLD_SUMMARY_WORDS", "5")
    said = cli("config", "unset", "summary.words").out
    assert "was 120" in said
    assert "FANFOLD_SUMMARY_WORDS is set" in said
    assert "words" not in file.read_text()
    assert cli("config", "path").out == f"{file}\n"


def test_import_saves_and_tells_what_it_replaced_and_left(cli, file, goose_config):
    file.write_text("# Mine.\nthreshold = 0.5\n")
    goose_config.write_text("GOOSE_AUTO_COMPACT_THRESHOLD: 0.6\nOPENAI_API_KEY: hush\n")
    assert "threshold = 0.6" in cli("config", "import", goose_config, "--dry-run").out
    assert load_settings().threshold == 0.5
    said = cli("config", "import", goose_config).out
    assert "was 0.5" in said
    assert "Not translated:\n  OPENAI_API_KEY" in said
    assert "hush" not in said
    assert file.read_text() == '# Mine.\nthreshold = 0.6\npreset = "goose"\n'


def test_import_of_a_missing_file_is_one_line(cli, home):
    result = cli("config", "import", "nowhere.yaml")
    assert (result.status, result.err.count("\n")) == (2, 1)
    assert "nowhere.yaml" in result.err
    assert not home.exists()


def test_the_reference_in_the_docs_is_current():
    script = runpy.run_path(str(ROOT / "scripts" / "make_settings_reference.py"))
    assert script["PAGE"].read_text("utf-8") == script["page"](), "run make_settings_reference.py"


def test_the_examples_in_the_docs_load(file):
    page = (ROOT / "docs" / "settings.md").read_text("utf-8")
    (example,) = re.findall(r"```toml\n(.*?)```", page, re.DOTALL)
    file.write_text(example)
    assert load_settings().models


def test_a_size_that_lacks_its_k_is_not_saved(cli, file):
    for name in ("budget", "context-limit", "models.qwen.context_limit", "lead_context_limit"):
        result = cli("config", "set", name, "20")
        assert (result.status, "20k" in result.err) == (2, True)
    assert cli("config", "set", "budget", "0").status == 0
    file.write_text("context_cap = 32  # for the laptop\n")
    assert "32k" in cli("config").err
    cli("config", "unset", "context_cap")
    assert file.read_text() == "# for the laptop\n"
