"""Turns a provider's failures into one-line errors."""

import re
from typing import Any

import httpx2
import msgspec

from fanfold.agent.connection import Connection
from fanfold.dialects import DIALECTS, HOSTED_PROVIDERS
from fanfold.errors import FanfoldError
from fanfold.secrets import mask, mask_known
from fanfold.settings import without_secrets
from fanfold.settings.providers import key_in, maker_of, variable_of

_SHORTEST_KEY = 16
_NO_TOOLS = re.compile(
    r"not support (?:tools|tool|function)|support tool use|enable-auto-tool-choice|requires --jinja"
    r"|(?:tools?|function)(?: use| calling| calls)? (?:is|are) (?:not|un) ?supported"
    r"|unsupported (?:param\w*|field):? .?tools",
    re.IGNORECASE,
)


class ProviderError(FanfoldError):
    """The provider gave no usable reply. The conversation is saved, and can go on."""

    def __init__(self, text: str, status: int = 0, retry_after: float | None = None) -> None:
        super().__init__(text)
        self.status = status
        self.retry_after = retry_after  # seconds; 0 for the usual backoff, None for no retry

    @property
    def refuses_tools(self) -> bool:
        return self.status >= 400 and bool(_NO_TOOLS.search(str(self)))


def refused(connection: Connection, response: httpx2.Response, body: bytes) -> ProviderError:
    """Builds the error for a response with a failing status."""
    status = response.status_code
    try:
        said = message_of(msgspec.json.decode(body))
    except (ValueError, RecursionError):
        said = message_of(body.decode(errors="replace"))
    # Some servers quote the key or the URL, and not every key looks like one.
    headers = response.request.headers
    names = DIALECTS[connection.dialect].auth_headers(connection.key)
    keys = (headers.get(name, "").rpartition(" ")[2] for name in ("authorization", *names))
    sent = (*keys, *response.url.params.values())
    said = mask_known(said, [key for key in sent if len(key) >= _SHORTEST_KEY])
    hint = f" ({_about_the_key(connection)})" if status == 401 else ""
    error = ProviderError(f"the provider answered {status}: {said}{hint}", status)
    transient = status in (408, 409, 429) or status >= 500
    if transient and not error.refuses_tools and response.headers.get("x-should-retry") != "false":
        wait = response.headers.get("retry-after", "")
        error.retry_after = float(wait) if re.fullmatch(r"[0-9]{1,5}(\.[0-9]+)?", wait) else 0
    return error


def unreachable(connection: Connection, error: Exception, begun: bool = False) -> ProviderError:
    """Builds the error for a connection that failed, before the reply or during it."""
    cause = str(error) or type(error).__name__
    if isinstance(error, httpx2.ReadTimeout):
        where = without_secrets(connection.base)
        return ProviderError(f"{where} took the request, but then sent nothing for ten minutes")
    if begun:
        return ProviderError(f"the reply broke off: {cause}")
    text = f"can't reach {without_secrets(connection.base)}: {cause}"
    return ProviderError(text, retry_after=0)


def message_of(error: Any) -> str:
    """Finds the message in a provider's error, and returns it masked and on one line."""
    while isinstance(error, list | dict) and error:
        if isinstance(error, list):
            error = error[0]
        elif inner := error.get("error") or error.get("message") or error.get("detail"):
            error = inner
        else:
            break
    return " ".join(mask(str(error)[:5_000]).split())[:500]


def _about_the_key(connection: Connection) -> str:
    """Explains a 401, and names an exported key that was withheld from this address."""
    if connection.key:
        return "key_variable names the variable that holds the key"
    likeliest_first = sorted(HOSTED_PROVIDERS, key=lambda name: name != maker_of(connection.model))
    if not (variable := next(filter(key_in, map(variable_of, likeliest_first)), None)):
        return "no key was sent; --key-variable names the variable that holds one"
    return (
        f"{variable} was not sent, since a provider's key goes to no other address unasked; "
        f"--key-variable {variable} sends it there"
    )
