import pkgutil
import re
import runpy
from pathlib import Path

from fanfold.cli import commands

SCRIPT = Path(__file__).parents[2] / "scripts" / "make_command_reference.py"


def test_the_command_reference_is_current():
    script = runpy.run_path(str(SCRIPT))
    assert script["PAGE"].read_text("utf-8") == script["page"](), f"run scripts/{SCRIPT.name}"


def test_help_lists_every_command(cli):
    listed = cli("-h").out
    assert cli("help").out == listed
    for module in pkgutil.iter_modules(commands.__path__):
        assert re.search(rf"^\W+{module.name.rstrip('_')} ", listed, re.MULTILINE)


def test_ctrl_c_ends_a_command_quietly_with_status_130(cli, monkeypatch):
    def interrupted(**given):
        raise KeyboardInterrupt

    monkeypatch.setattr("fanfold.cli.commands.config.load_settings", interrupted)
    assert cli("config") == (130, "", "")
