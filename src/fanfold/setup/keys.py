"""Decides whether a key is meant for the upstream that `fanfold on` recorded.

The client's settings now hold fanfold's address. So a key for some other server, which used to go
there by a variable or an edit of that address, may arrive here instead.
"""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from urllib.parse import urlsplit

from fanfold.proxy.clients.claude_policy import in_organisation, read_state
from fanfold.setup.record import ANY_KEY, RecordedRoute, SetupRecord

_FORMS = {
    "anthropic": re.compile(r"sk-ant-"),
    "openai": re.compile(r"sk-(?:proj-|svcacct-|admin-|None-|\w{20}T3BlbkFJ)"),
    "chatgpt": re.compile(r"\AeyJ[\w-]*+\.[\w-]*+\."),
    "openrouter": re.compile(r"sk-or-"),
    "gemini": re.compile(r"AIza|AQ\.|ya29\."),
}
# A gateway's key may travel beside the vendor's, as in x-litellm-api-key or helicone-auth.
_KEY_HEADER = re.compile(
    r"(?i)(?!proxy-|(?:x-)?openai-)(?:.*-)?"
    r"(?:(?:api|virtual|subscription|functions)-?key|auth|authorization|secret|(?:access|auth)-token)"
)
_CUSTOM_HEADER = re.compile(r"(?<![\w-])([\w-]++) *+[:=]([^,\n]*)")


def keys_in(headers: Mapping[str, str], query: Mapping[str, str]) -> Iterator[str]:
    values = (value for name, value in headers.items() if _KEY_HEADER.fullmatch(name))
    for value in (*values, query.get("key", "")):
        if key := re.sub(r"(?i)^\s*bearer\b", "", value).strip():
            yield key


def custom_keys(headers: object) -> Iterator[str]:
    """The keys in a client's setting for custom headers, such as "x-title: A, x-api-key: B"."""
    return keys_in(dict(_CUSTOM_HEADER.findall(str(headers or ""))), {})


def key_refusal(record: SetupRecord, client: str, route: RecordedRoute, key: str) -> str:
    """Why the key may not go to the route's upstream, with the cure. Empty if it may."""
    check, fingerprint = route.keys, record.fingerprint(key)
    if not check or {fingerprint, ANY_KEY} & set(check.fingerprints):
        return ""
    if any(_FORMS[vendor].match(key) for vendor in check.vendors):
        return ""
    host = urlsplit(route.base).hostname
    return (
        f"fanfold did not forward this request: `fanfold on` recorded {host} for {client}, and "
        f"this key may be meant for another server. If it is, use `fanfold run -- {client}`, or "
        f"set that server as its base URL and run `fanfold on {client}`. If it is for {host}, "
        f"run `fanfold on {client} --trust-key {fingerprint}` (or `any`, if it keeps changing)."
    )


@lru_cache(maxsize=16)
def login_refusal(login_file: str, key: str) -> str:
    """Refuses a login to an organisation that came after `on`. The file is read at each new key."""
    if not (login_file and in_organisation(read_state(Path(login_file)))):
        return ""
    return (
        "fanfold did not forward this request: Claude Code is now signed in to an organisation, "
        "whose managed settings it doesn't load behind a proxy. Run `fanfold off claude` or, to "
        "accept that, `fanfold on claude --give-up-managed-settings`."
    )
