"""Watches a successful reply from Ollama's own API: one JSON object, or one to a line."""

import re

import msgspec

from fanfold.dialects import Dialect, Json
from fanfold.dialects.refusals import Overflow, read_refusal
from fanfold.dialects.replies import Reply
from fanfold.events import Usage

_NOTABLE = re.compile(rb'"(?:(?:prompt_)?eval_count|error)"')
_OBJECT = msgspec.json.Decoder(Json)


class OllamaReply(Reply):
    def __init__(self, dialect: Dialect, status: int, content_type: str) -> None:
        super().__init__(dialect, status, "ndjson" in content_type, False, False)
        self._read_usage = dialect.usage
        self._usage: Usage | None = None
        self._pieces: list[bytes] = []

    @property
    def usage(self) -> Usage | None:
        return self._usage

    def feed(self, chunk: bytes) -> bytes:
        self._pieces.append(chunk)
        if not self.streamed or b"\n" not in chunk:
            return b""
        lines, gap, rest = b"".join(self._pieces).rpartition(b"\n")
        for line in lines.split(b"\n"):
            self._note(line)
        if isinstance(self.refusal, Overflow) and not self.begun:
            return b""
        self._pieces, self.begun = [rest], True
        return lines + gap

    def end(self) -> bytes:
        rest, self._pieces = b"".join(self._pieces), []
        self._note(rest)
        return rest

    def _note(self, data: bytes) -> None:
        try:
            found = _OBJECT.decode(data) if _NOTABLE.search(data) else {}
        except (ValueError, RecursionError):
            return
        if "error" in found:
            self.refusal = read_refusal(200, data)
        elif found.get("done"):
            self._usage = self._read_usage(found)
