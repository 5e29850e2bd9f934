"""Filters and decodes the headers that the proxy forwards."""

from collections.abc import Mapping

from multidict import CIMultiDict

from fanfold.upstream import LOCAL_OWNER, OWNER_HEADER

TOKEN_HEADER = "x-fanfold-token"

_HOP_BY_HOP = (
    *("connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "proxy-connection"),
    *("te", "trailer", "transfer-encoding", "upgrade", "host", "expect", "content-length"),
)


def end_to_end(headers: Mapping[str, str], *dropped: str) -> CIMultiDict[str]:
    """A copy of the headers without the hop-by-hop ones and those in `dropped`."""
    kept = CIMultiDict(headers)
    named = map(str.strip, kept.get("connection", "").split(","))
    for name in (*_HOP_BY_HOP, *named, *dropped):
        kept.popall(name, None)
    return kept


def named_owner(headers: Mapping[str, str]) -> str:
    return as_text(headers.get(OWNER_HEADER, "")) or LOCAL_OWNER


def as_text(header: str) -> str:
    """Decodes a header's value.

    aiohttp reads headers as UTF-8, but JavaScript and Python's own client send Latin-1.
    """
    raw = header.encode(errors="surrogateescape")
    return header if raw.decode(errors="replace") == header else raw.decode("latin-1")
