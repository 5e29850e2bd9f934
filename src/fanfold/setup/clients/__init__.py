"""What `fanfold on` changes for each client. A module has `folder` and `plan`."""

from pathlib import Path
from typing import Protocol

from fanfold.proxy.clients import Launch
from fanfold.setup.clients import claude, codex, gemini, goose, opencode, pi
from fanfold.setup.plan import ClientPlan


class ClientSetup(Protocol):
    def folder(self, launch: Launch) -> Path:
        """Where its user settings are."""

    def plan(self, plan: ClientPlan) -> None:
        """Raises `InputError` if it can't be set up."""


CLIENTS: dict[str, ClientSetup] = {
    "claude": claude,
    "codex": codex,
    "opencode": opencode,
    "pi": pi,
    "goose": goose,
    "gemini": gemini,
}
