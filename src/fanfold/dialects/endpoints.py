"""Which URL paths carry a history."""

import re
from typing import NamedTuple

from fanfold.dialects import CHAT, MESSAGES, OLLAMA, RESPONSES, Dialect


class Endpoint(NamedTuple):
    dialect: Dialect
    generates: bool = True  # counting tokens and the provider's own compaction start no fold
    model: str = ""  # where the path names it and the body does not


_SUFFIXES = {
    "/chat/completions": Endpoint(CHAT),
    "/api/chat": Endpoint(OLLAMA),
    "/responses": Endpoint(RESPONSES),
    "/responses/input_tokens": Endpoint(RESPONSES, generates=False),
    "/responses/compact": Endpoint(RESPONSES, generates=False),
    "/messages": Endpoint(MESSAGES),
    "/messages/count_tokens": Endpoint(MESSAGES, generates=False),
}
_VERTEX = re.compile(r"/publishers/anthropic/models/([^/:]+):(?:streamR|r)awPredict$")
# Other makers' models at this path take other formats.
_BEDROCK = re.compile(r"/((?:[a-z-]{2,9}\.)?anthropic\.[^/]{1,200})/invoke(?:-with-[a-z-]{1,20})?$")
_AZURE = re.compile(r"/deployments/([^/]+)/")


def find_endpoint(method: str, path: str) -> Endpoint | None:
    if method != "POST":
        return None
    for suffix, endpoint in _SUFFIXES.items():
        if path.rstrip("/").endswith(suffix):
            deployment = _AZURE.search(path)
            return endpoint._replace(model=deployment[1]) if deployment else endpoint
    if bedrock := _BEDROCK.search(path):
        return Endpoint(MESSAGES, model=bedrock[1])
    vertex = _VERTEX.search(path)
    return Endpoint(MESSAGES, vertex[1] != "count-tokens", vertex[1]) if vertex else None


def unstreamed(url: str) -> str:
    """The clouds choose streaming by the URL."""
    url = url.replace(":streamRawPredict", ":rawPredict")
    return url.replace("/invoke-with-response-stream", "/invoke")
