"""Sets pi up with one extension, which hands each request to the service on its way out."""

from pathlib import Path

from fanfold.plugins.files import pi_extension
from fanfold.proxy.clients import Launch, pi
from fanfold.setup.changes import AddFile
from fanfold.setup.plan import ClientPlan


def folder(launch: Launch) -> Path:
    return launch.folder("PI_CODING_AGENT_DIR", "~/.pi/agent")


def plan(plan: ClientPlan) -> None:
    pi.set_client_limits(plan.launch)
    extension = pi_extension(plan.hookup(relayed=True))
    plan.changes.append(AddFile(folder(plan.launch) / "extensions/fanfold.js", extension))
