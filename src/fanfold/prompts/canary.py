"""Rules with a sign that shows whether the model still follows them."""

import re
from collections.abc import Callable, Iterator
from typing import Self

import msgspec

from fanfold.errors import InputError

_DECORATION = "*_`#> \t"
# Only a whole line, unconditional and with the sign in quotes, is sure enough to check.
_STATED = re.compile(
    r"^[-*\d. \t]{0,8}(?:(?:important|critical|rule|canary)[*:! ]{1,6})?(?:you must |always ){0,2}"
    r"(?:(?P<start>start|begin|open)|end|finish) (?:every|each|all(?: of)?(?: your)?|your) "
    r"(?:repl(?:y|ies)|responses?|answers?|messages?) with(?: the(?: exact)? \w{1,8})?:? "
    r"[\"'`“](?P<sign>[^\"`”\n<{]{1,100})[\"'`”][.!*]{0,3}[ \t]{0,8}$",
    re.IGNORECASE | re.MULTILINE,
)


class Canary(msgspec.Struct, frozen=True):
    """A rule whose effect shows in a reply.

    `rule` is what the model is told. `check` says whether a reply shows the sign.
    """

    rule: str
    check: Callable[[str], bool]

    @classmethod
    def first_line(cls, sign: str, rule: str = "") -> Self:
        rule, bare = rule or f'Start every reply with the line "{sign}".', _bare(sign)
        return cls(rule, lambda reply: reply.lstrip(_DECORATION + "\r\n").startswith(bare))

    @classmethod
    def last_line(cls, sign: str, rule: str = "") -> Self:
        rule, bare = rule or f'End every reply with the line "{sign}".', _bare(sign)
        return cls(rule, lambda reply: bare in reply.strip().rpartition("\n")[2])


def canaries_in(text: str) -> Iterator[Canary]:
    """Finds the canaries that a text states, as in: Start every reply with "Aye"."""
    for match in _STATED.finditer(text):
        make = Canary.first_line if match["start"] else Canary.last_line
        if match["sign"].strip():
            yield make(match["sign"], rule=match[0])


def _bare(sign: str) -> str:
    if not sign.strip():
        raise InputError("a canary needs a sign, and this one is empty")
    return sign.strip(_DECORATION) or sign.strip()
