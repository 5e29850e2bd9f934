"""Tells the people who share an owner apart, by what their requests say about them."""

import hashlib
import re
import threading
from collections.abc import Sequence

import xxhash
from cachetools import LRUCache, cached
from msgspec import Raw

from fanfold.dialects import PROMPT_FIELDS
from fanfold.dialects.headers import KEY_HEADERS
from fanfold.dialects.request import Request, instruction_text
from fanfold.dialects.values import nested
from fanfold.items import Item
from fanfold.session_ids import SESSION_HEADER
from fanfold.text import DATE
from fanfold.upstream import Upstream

_KEY_IN_URL = re.compile(r"//[^/@]{1,2000}@|[?&](?:api[_-]?)?key=[^&]*")
_CLOCK = re.compile(
    rf"{DATE}"
    r"|\d\d?:\d\d(?::\d\d(?:[.,]\d{1,9})?)?(?: ?[ap]m\b)?"
    r"|\b(?:mon|tues|wednes|thurs|fri|satur|sun)day\b"
    r"|\b(?:time|timestamp|now)(?: is)?\W{1,4}\d{10,19}(?:\.\d{1,9})?"
    r"|^x-anthropic-billing-header:.*",
    re.IGNORECASE,
)


def caller_of(owner: str, request: Request, lead: Sequence[Item], upstream: Upstream) -> bytes:
    """A hash of the key, the end user and the instructions, salted with the owner."""
    headers, fields = upstream.headers, request.fields
    # A login's token is renewed, and its account stays.
    key = headers.get("chatgpt-account-id") or [
        next(filter(None, map(headers.get, KEY_HEADERS)), "").removeprefix("Bearer "),
        *_KEY_IN_URL.findall(upstream.url),
    ]
    user = [
        fields.get("user"),
        fields.get("safety_identifier"),
        nested(fields, "metadata", "user_id"),
        headers.get("x-openwebui-user-id"),
    ]
    if session := headers.get(SESSION_HEADER):  # or two sessions that open alike would share pins
        user.append(session)
    said = ascii(("fanfold caller", owner, key, fields.get("api_key"), user)).encode()
    return hashlib.sha256(said + _instructions(request, lead)).digest()[:16]


def instructions_text(request: Request, lead: Sequence[Item]) -> str:
    """The system prompt, wherever the dialect has it."""
    fields = map(instruction_text, _prompts(request))
    return "\n".join([*fields, *(p.text for item in lead for p in item.parts if p.kind == "text")])


def without_times(text: str) -> str:
    """A text without the dates and times that a client may refresh in each request."""
    return _CLOCK.sub("", text).strip()


def _quick_hash(request: Request, lead: Sequence[Item]) -> int:
    return xxhash.xxh3_128_intdigest(b"".join([*_prompts(request), *[item.raw for item in lead]]))


@cached(LRUCache(4_096), _quick_hash, threading.Lock())
def _instructions(request: Request, lead: Sequence[Item]) -> bytes:
    """A digest of the instructions without any date or time in them."""
    return hashlib.sha256(without_times(instructions_text(request, lead)).encode()).digest()


def _prompts(request: Request) -> list[Raw]:
    raw = request.fields.raw
    return [raw[name] for name in PROMPT_FIELDS if name in raw]
