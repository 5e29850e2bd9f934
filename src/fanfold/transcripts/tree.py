"""Builds transcripts from a tree of messages: a rewind leaves the old turns in the file."""

from dataclasses import dataclass, replace
from typing import Any

from msgspec import Raw

from fanfold.dialects import Dialect, Json
from fanfold.dialects.request import read_item, to_json
from fanfold.items import Item
from fanfold.transcripts.records import RecordSource
from fanfold.transcripts.transcript import (
    ClientCompaction,
    Parent,
    ParsedRequest,
    RecordedCall,
    Transcript,
)

_NOT_TEXT = ("type", "role", "id", "data", "signature", "encrypted_content")
_LONGEST_WAIT = 600  # seconds; in a longer gap before a summary, the user was probably away


@dataclass(eq=False)
class Node:
    """A message, which its reader may still add blocks to, or a compaction by the client."""

    parent: "Node | None"
    message: Json | None = None
    at: float | None = None
    call: RecordedCall | None = None
    call_id: str = ""
    compaction: ClientCompaction | None = None  # its indexes are set for each branch
    kept_from: "Node | None" = None


class Tree:
    def __init__(self, source: RecordSource, dialect: Dialect, client: str) -> None:
        self.last: Node | None = None  # where the conversation would go on
        self.fields: Json = {}  # of its request
        self._source = source
        self._dialect = dialect
        self._client = client
        self._nodes: list[Node] = []

    def add(self, message: Json, at: float | None) -> Node:
        """Append a message to `last`."""
        return self._append(Node(self.last, message, at))

    def compact(
        self,
        summary: str,
        at: float | None,
        kept_from: Node | None = None,
        began: float | None = None,
    ) -> Node:
        """Record a client's compaction. With nothing before it, the summary opens the history."""
        if not self.last:
            return self.add({"role": "user", "content": str(summary)}, at)
        seconds = at - began if at and began and 0 < at - began <= _LONGEST_WAIT else None
        compaction = ClientCompaction(0, str(summary), seconds=seconds)
        return self._append(Node(self.last, compaction=compaction, kept_from=kept_from))

    def truncate(self, kept_from: Node | None, also_kept: str) -> Node:
        """Record that a client dropped older messages without a summary."""
        compaction = ClientCompaction(0, also_kept=also_kept, seconds=0, truncation=True)
        return self._append(Node(self.last, compaction=compaction, kept_from=kept_from))

    def put_back(self, value: Any) -> None:
        """If the client has just compacted, note something that it put back in view."""
        if self.last and (made := self.last.compaction):
            also_kept = text_of([made.also_kept, value]).strip()
            self.last.compaction = replace(made, also_kept=also_kept)

    def transcripts(
        self, id: Any, title: Any = "", parent: Parent | None = None
    ) -> list[Transcript]:
        """Return the live branch, then each abandoned one that has a message of its own."""
        entries = {node: item for node in self._nodes if (item := self._item(node))}
        found: list[Transcript] = []
        owners: dict[Node, Transcript] = {}
        for leaf in filter(None, [self.last, *reversed(self._nodes)]):
            if leaf in owners or (found and leaf not in entries):
                continue
            path = _path_to(leaf)
            transcript = self._transcript(path, entries)
            transcript.id = f"{id}#{len(found) + 1}" if id and found else str(id or "")
            transcript.title, transcript.parent = str(title or ""), parent
            if shared := [node for node in path if node in owners and node in entries]:
                transcript.parent = Parent(owners[shared[-1]].id, "branch", len(shared))
            owners |= {node: transcript for node in path if node not in owners}
            found.append(transcript)
        return found

    def _append(self, node: Node) -> Node:
        self._nodes.append(node)
        self.last = node
        return node

    def _item(self, node: Node) -> Item | None:
        message = node.message
        if message and (message.get("content") or message.get("parts") or "role" not in message):
            with self._source.reading():
                return read_item(self._dialect, to_json(message), message)
        return None

    def _transcript(self, path: list[Node], entries: dict[Node, Item]) -> Transcript:
        history: list[Raw] = []
        items: list[Item] = []
        fields = {name: Raw(to_json(value)) for name, value in self.fields.items() if value}
        request = ParsedRequest(self._dialect, fields, history, items)
        transcript = Transcript(request, client=self._client)
        places: dict[Node | None, int] = {}
        for node in path:
            index = places[node] = len(history)
            if node.compaction:
                kept_from = places.get(node.kept_from)
                transcript.compactions.append(
                    replace(node.compaction, index=index, kept_from=kept_from)
                )
            if node in entries:
                items.append(entries[node])
                history.append(Raw(entries[node].raw))
                if node.at:
                    transcript.times[index] = node.at
                if node.call and node.call.usage.prompt > 0:
                    transcript.calls[index], transcript.ids[index] = node.call, node.call_id
        return transcript


def text_of(value: Any) -> str:
    """Join the texts in a JSON value, one a line."""
    if isinstance(value, dict):
        value = [child for key, child in value.items() if key not in _NOT_TEXT]
    return "\n".join(map(text_of, value)) if isinstance(value, list) else str(value or "")


def _path_to(node: Node | None) -> list[Node]:
    path = []
    while node:
        path.append(node)
        node = node.parent
    return path[::-1]
