"""Gemini CLI's sessions, as JSON Lines or one document, and the chats that `/chat save` writes.

A message is written again whenever it changes. When the client rewrites its history, as it does
to compress it, it adds copies of the messages that stay, and then removes the originals.
"""

from itertools import takewhile
from typing import Any

from fanfold.dialects import GEMINI, Json
from fanfold.dialects.values import count, nested
from fanfold.events import Usage
from fanfold.transcripts.records import UNKNOWN, Records, moment
from fanfold.transcripts.transcript import Parent, RecordedCall, Transcript
from fanfold.transcripts.tree import Node, Tree, text_of

CLIENT = "gemini-cli"

_DISPLAY_ONLY = ("info", "warning", "error")
_CALL = ("id", "name", "args")
_SUMMARY, _OPENING = "<state_snapshot>", "<session_context>"


def recognises(record: Any) -> bool:
    match record:
        case {"sessionId": _, "projectHash": _} | {"history": [{"role": _, "parts": _}, *_]}:
            return True
    return False


def read(records: Records) -> list[Transcript]:
    sessions = [_SessionLog(records)]
    for record, _ in records:
        with records.reading():
            if recognises(record) and sessions[-1].id not in ("", record.get("sessionId")):
                sessions.append(_SessionLog(records))
            if not sessions[-1].read(record):
                records.skipped[UNKNOWN] += 1
    return [found for session in sessions for found in session.transcripts()]


class _SessionLog:
    def __init__(self, records: Records) -> None:
        self._records = records
        self._tree = Tree(records, GEMINI, CLIENT)
        self._about: Json = {}
        self._live: dict[str, Node] = {}  # by id, in order: what the client's history has now
        self._results: dict[Node, Node] = {}  # by reply
        self._open: Node | None = None  # the results of the latest reply

    @property
    def id(self) -> str:
        return str(self._about.get("sessionId") or "")

    def transcripts(self) -> list[Transcript]:
        last = self._tree.last
        if last and not last.parent and text_of(last.message).startswith(_OPENING):
            return []  # the client was only opened
        spawned = self._about.get("kind") == "subagent"
        parent = Parent(self._records.path.resolve().parent.name, "sub-agent") if spawned else None
        return self._tree.transcripts(self.id, self._about.get("summary"), parent)

    def read(self, record: Json) -> bool:
        """Add one record to the tree. False if its type is unknown."""
        match record:
            case {"$rewindTo": id}:
                ids = list(self._live)
                self._rewind(ids[ids.index(id) :] if id in ids else [])
            case {"$patch": dict(patch)}:  # its edits are the client's own pruning
                self._remove(set(patch.get("removeIds") or ()))
            case {"$set": {"messages": list(messages)}}:
                self._add_all([message for message in messages if message["id"] not in self._live])
                self._remove(self._live.keys() - {message["id"] for message in messages})
            case {"$set": dict(about)} | ({"sessionId": _} as about):
                self._about |= about
                self._add_all(about.get("messages") or [])
            case {"history": list(history)}:
                for message in history:
                    self._tree.add(dict(message), None)
            case {"id": _, "type": _}:
                return self._add(record)
            case _:
                return False
        return True

    def _add_all(self, messages: list[Json]) -> None:
        for message in messages:
            with self._records.reading():
                self._records.skipped[UNKNOWN] += not self._add(message)

    def _add(self, message: Json) -> bool:
        id, kind, at = message["id"], message["type"], moment(message.get("timestamp"))
        parts = _parts(message.get("content"))
        if kind == "gemini":
            if id not in self._live:
                self._live[id] = self._tree.add({}, at)
            self._update_reply(self._live[id], message, parts)
        elif kind == "user" and id not in self._live:
            last = self._tree.last
            waiting = last and self._open in (last, last.compaction and last.parent)
            if waiting and self._open and any("functionResponse" in part for part in parts):
                self._open.message = {"role": "user", "parts": parts}
                self._live[id] = self._open
            else:
                self._live[id] = self._tree.add({"role": "user", "parts": parts}, at)
        return kind in ("gemini", "user", *_DISPLAY_ONLY)

    def _update_reply(self, reply: Node, message: Json, parts: list[Json]) -> None:
        """Older versions keep results only with their calls; newer ones in a user's message too."""
        calls = message.get("toolCalls") or []
        if not any(part.get("thought") or "functionCall" in part for part in parts):
            thoughts = (
                text_of([thought.get("subject"), thought.get("description")]).strip()
                for thought in message.get("thoughts") or ()
            )
            parts = [
                *({"text": words, "thought": True} for words in thoughts if words),
                *parts,
                *({"functionCall": {key: call.get(key) for key in _CALL}} for call in calls),
            ]
        reply.message = {"role": "model", "parts": parts}
        if model := str(message.get("model") or ""):
            tokens = message.get("tokens")
            output = count(tokens, "output") + count(tokens, "thoughts")
            usage = Usage(count(tokens, "input"), output, count(tokens, "cached"))
            reply.call, reply.call_id = RecordedCall(usage, model), message["id"]
            self._tree.fields["model"] = model
        if calls and reply not in self._results and reply is self._tree.last:
            self._results[reply] = self._open = self._tree.add({}, None)
        if results := self._results.get(reply):
            results.message = {"role": "user", "parts": [p for c in calls for p in _result(c)]}
            results.at = max((moment(call.get("timestamp")) or 0 for call in calls), default=0)

    def _remove(self, gone: set[str]) -> None:
        ids = list(self._live)
        if not (end := max((at + 1 for at, id in enumerate(ids) if id in gone), default=0)):
            return
        later = [self._live[id] for id in ids[end:]]
        if not later:
            self._rewind(list(takewhile(gone.__contains__, reversed(ids)))[::-1])
        elif not any(node.call for node in later) and any(map(_is_clients, later)):
            self._undo_rewrite([self._live[id] for id in ids[:end]], ids[end:])
        self._live = {id: node for id, node in self._live.items() if id not in gone}

    def _undo_rewrite(self, originals: list[Node], new_ids: list[str]) -> None:
        """Drop the copies, let their ids stand for the originals, and note any summary."""
        new = [self._live.pop(id) for id in new_ids]
        summary = next(filter(_is_summary, new[:2]), None)
        copies = new_ids[new.index(summary) + 2 :] if summary else new_ids  # after an "OK"
        self._live |= reversed(list(zip(reversed(copies), reversed(originals), strict=False)))
        last = self._tree.last = new[0].parent
        if summary:
            kept_from = originals[-len(copies) :][0] if copies else None
            # Between turns, the time since the last message is mostly the user's.
            began = last.at if last and last is self._open else None
            self._tree.compact(text_of(summary.message), summary.at, kept_from, began)
        for node in new:
            node.message = None

    def _rewind(self, ids: list[str]) -> None:
        for id in reversed(ids):
            self._tree.last = self._live.pop(id).parent


def _is_summary(node: Node) -> bool:
    return nested(node.message, "role") == "user" and _SUMMARY in text_of(node.message)


def _is_clients(node: Node) -> bool:
    return nested(node.message, "role") == "model" or _is_summary(node)


def _parts(content: Any) -> list[Json]:
    parts = content if isinstance(content, list) else [content]
    return [{"text": part} if isinstance(part, str) else dict(part) for part in parts if part]


def _result(call: Json) -> list[Json]:
    """Return a call's own response. Some versions list those of the other calls with it."""
    own = {"id": call.get("id"), "name": call["name"]}
    if isinstance(result := call.get("result"), str):
        return [{"functionResponse": {**own, "response": {"output": result}}}]
    parts = _parts(result)
    return [part for part in parts if nested(part, "functionResponse", "id") in (None, own["id"])]
