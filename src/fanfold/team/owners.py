"""How a team names the owners of conversations, and the accounts that pay for their calls."""

from fanfold.costs.accounts import Account, SpendingRefused


def person_owner(workspace: str, person: str) -> str:
    return f"{workspace}/person/{person}"


def fleet_owner(workspace: str, fleet: str) -> str:
    return f"{workspace}/fleet/{fleet}"


def workspace_account(workspace: str) -> str:
    return f"{workspace}/"


def accounts_of(owner: str) -> list[Account]:
    """The accounts that pay for an owner's calls: its own, and its workspace's."""
    match owner.split("/"):
        case [workspace, "person" | "fleet" as kind, _]:
            shared = Account(workspace_account(workspace), f"the workspace {workspace}")
            return [Account(owner, f"this {kind}"), shared]
    raise SpendingRefused("this conversation belongs to no workspace.", status=403)
