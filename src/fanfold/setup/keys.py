"""Decides whether a key is meant for the upstream that `fanfold on` recorded.

The client's settings now hold fanfold's address. So a key for some other server, which used to go
there by a variable or an edit of that address, may arrive here instead.
"""

import re
from collections.abc import Iterator, Mapping
from urllib.parse import urlsplit

from fanfold.dialects.headers import KEY_HEADERS
from fanfold.setup.record import ANY_KEY, RecordedRoute, SetupRecord

_FORMS = {
    "anthropic": re.compile(r"sk-ant-"),
    "openai": re.compile(r"sk-(?:proj-|svcacct-|admin-|None-|\w{20}T3BlbkFJ)"),
    "chatgpt": re.compile(r"eyJ[\w-]*\.[\w-]*\."),
    "openrouter": re.compile(r"sk-or-"),
    "gemini": re.compile(r"AIza|AQ\.|ya29\."),
}


def keys_in(headers: Mapping[str, str], query: Mapping[str, str]) -> Iterator[str]:
    for value in (*map(headers.get, KEY_HEADERS), query.get("key")):
        if key := re.sub(r"(?i)^bearer\b", "", value or "").strip():
            yield key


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
        f"run `fanfold on {client} --trust-key {fingerprint}`."
    )
