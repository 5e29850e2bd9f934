"""Where a request is going, and in whose name."""

from collections.abc import Callable, Mapping

import msgspec

from fanfold.engine.costs.accounts import Account

LOCAL_OWNER = "local"
OWNER_HEADER = "x-fanfold-owner"


class Upstream(msgspec.Struct, frozen=True):
    base: str = ""  # the server's address; learned limits belong to it
    url: str = ""  # this request's own
    headers: Mapping[str, str] = {}  # as they go out, with lower-case names; never stored
    # An SDK's own way to send another request there, signed and with its TLS settings:
    # (body, extra headers, timeout) to (status, body).
    post: Callable[[bytes, Mapping[str, str], float], tuple[int, bytes]] | None = None
    accounts: tuple[Account, ...] = ()  # that pay besides the owner's own, such as a run's

    def __repr__(self) -> str:
        return "Upstream(...)"  # any of its fields may hold a key

    @property
    def subscription(self) -> bool:
        """A Claude, ChatGPT or Copilot login, which pays by the month and not by the token."""
        claude = self.headers.get("authorization", "").startswith("Bearer sk-ant-oat")
        copilot = "copilot-integration-id" in self.headers or ".githubcopilot.com" in self.base
        return claude or copilot or "chatgpt-account-id" in self.headers
