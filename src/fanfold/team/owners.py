"""How a team names the owners of conversations, and the accounts that pay for their calls."""

from fanfold.costs.accounts import Account, SpendingRefused


def person_owner(workspace: str, person: str) -> str:
    return f"{workspace}/person/{person}"


def fleet_owner(workspace: str, fleet: str) -> str:
    return f"{workspace}/fleet/{fleet}"


def workspace_account(workspace: str) -> str:
    return f"{workspace}/"


def accounts_of(owner: str) -> list[Account]:
    """An owner's own account has the owner's name."""
    match owner.split("/"):
        case [workspace, "person" | "fleet" as kind, _]:
            shared = Account(workspace_account(workspace), f"the workspace {workspace}")
            return [Account(owner, f"this {kind}"), shared]
    raise SpendingRefused("this conversation belongs to no workspace.", status=403)
