"""Sets opencode up with one plug-in, which hands each request to the service on its way out."""

from pathlib import Path

from fanfold.plugins.files import opencode_plugin
from fanfold.proxy.clients import Launch, opencode
from fanfold.proxy.clients.launch import read_json, table
from fanfold.setup.changes import AddFile
from fanfold.setup.plan import ClientPlan


def folder(launch: Launch) -> Path:
    return launch.folder("XDG_CONFIG_HOME", "~/.config") / "opencode"


def plan(plan: ClientPlan) -> None:
    launch = plan.launch
    # Not by `opencode debug config`, which writes to these files.
    for name in ("config.json", "opencode.json", "opencode.jsonc"):
        for provider in table(read_json(folder(launch) / name), "provider").values():
            if isinstance(provider, dict):
                opencode.set_client_limits(launch, provider)
    plugin = opencode_plugin(plan.hookup(relayed=True))
    plan.changes.append(AddFile(folder(launch) / "plugins/fanfold.js", plugin))
