"""Builds transcripts from a tree of messages: a rewind leaves the old turns in the file."""

from dataclasses import dataclass
from typing import Any

from msgspec import Raw

from fanfold.dialects import Dialect, Json
from fanfold.dialects.request import Request, read_item, to_json
from fanfold.transcripts.records import RecordSource
from fanfold.transcripts.transcript import ClientCompaction, Parent, RecordedCall, Transcript


@dataclass(eq=False)
class Node:
    """A message, which its reader may still add blocks to, or a compaction by the client."""

    parent: "Node | None"
    message: Json | None = None
    at: float | None = None
    call: RecordedCall | None = None
    call_id: str = ""
    summary: str | None = None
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

    def compact(self, summary: str, at: float | None, kept_from: Node | None = None) -> Node:
        """Record a client's compaction. With nothing before it, the summary opens the history."""
        if not self.last:
            return self.add({"role": "user", "content": str(summary)}, at)
        return self._append(Node(self.last, summary=str(summary), kept_from=kept_from))

    def transcripts(
        self, id: Any, title: Any = "", parent: Parent | None = None
    ) -> list[Transcript]:
        """Return the live branch, then each abandoned one that has a message of its own."""
        entries = {node: raw for node in self._nodes if (raw := self._entry(node)) is not None}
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

    def _entry(self, node: Node) -> Raw | None:
        message = node.message
        if message and (message.get("content") or "role" not in message):
            with self._source.reading():
                return Raw(read_item(self._dialect, to_json(message), message).raw)
        return None

    def _transcript(self, path: list[Node], entries: dict[Node, Raw]) -> Transcript:
        history: list[Raw] = []
        fields = {name: Raw(to_json(value)) for name, value in self.fields.items() if value}
        transcript = Transcript(Request(self._dialect, fields, history, ""), client=self._client)
        places: dict[Node | None, int] = {}
        for node in path:
            index = places[node] = len(history)
            if node.summary is not None:
                compaction = ClientCompaction(index, node.summary, places.get(node.kept_from))
                transcript.compactions.append(compaction)
            if node in entries:
                history.append(entries[node])
                if node.at:
                    transcript.times[index] = node.at
                if node.call and node.call.usage.prompt > 0:
                    transcript.calls[index], transcript.ids[index] = node.call, node.call_id
        return transcript


def _path_to(node: Node | None) -> list[Node]:
    path = []
    while node:
        path.append(node)
        node = node.parent
    return path[::-1]
