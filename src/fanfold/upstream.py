"""Where a request is going, and in whose name."""

import base64
from collections.abc import Callable, Mapping

import msgspec

from fanfold.costs.accounts import Account
from fanfold.models.client_limits import find_client_limit
from fanfold.settings import Settings

LOCAL_OWNER = "local"
OWNER_HEADER = "x-fanfold-owner"

# An SDK's own way to send another request to the same server, signed and with its TLS settings:
# (URL, body, extra headers, timeout) to (status, body).
Post = Callable[[str, bytes, Mapping[str, str], float], tuple[int, bytes]]


class Upstream(msgspec.Struct, frozen=True):
    base: str = ""  # the server's address; learned limits belong to it
    url: str = ""  # this request's own
    headers: Mapping[str, str] = {}  # as they go out, with lower-case names; never stored
    post: Post | None = None
    accounts: tuple[Account, ...] = ()  # that pay besides the owner's own, such as a run's
    # A file or fanfold's own agent: the owner alone says whose the conversation is.
    single_user: bool = False
    # The sizes at which the client is set up to compact by itself, by model; "" is any other.
    client_limits: Mapping[str, int] = {}

    def __repr__(self) -> str:
        return "Upstream(...)"  # any of its fields may hold a key

    def client_limit(self, settings: Settings, model: str, window: int) -> int | None:
        """The size at which the client would compact by itself, if it is known to."""
        configured = self.client_limits.get(model, self.client_limits.get(""))
        for limit in (settings.client_limit, configured):
            if limit is not None:
                return limit or None
        return find_client_limit(self.headers, model, window)

    @property
    def subscription(self) -> bool:
        """A Claude, ChatGPT or Copilot login, which pays by the month and not by the token."""
        bearer = self.headers.get("authorization", "").removeprefix("Bearer ")
        claude = bearer.startswith("sk-ant-oat")
        # Sign in with ChatGPT sends a token to OpenAI's own API, whose keys all start with sk-.
        at_openai = self.base.startswith("https://api.openai.com") and bearer[:3] not in ("", "sk-")
        chatgpt = "chatgpt-account-id" in self.headers or at_openai or _is_chatgpt_token(bearer)
        copilot = "copilot-integration-id" in self.headers or ".githubcopilot.com" in self.base
        return claude or copilot or chatgpt


def _is_chatgpt_token(bearer: str) -> bool:
    """By the claims of a JWT, for one on its way to a gateway."""
    try:
        _, claims, _ = bearer.split(".")
        return b"chatgpt" in base64.urlsafe_b64decode(claims + "==")
    except ValueError:
        return False
