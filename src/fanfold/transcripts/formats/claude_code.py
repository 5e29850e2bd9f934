"""Claude Code's session files: a line for each block, linked by `uuid` and `parentUuid`."""

import re
from typing import Any

from fanfold.dialects import MESSAGES, Json
from fanfold.dialects.values import blocks_of, count, nested
from fanfold.transcripts.records import UNKNOWN, Records, moment
from fanfold.transcripts.transcript import Parent, RecordedCall, Transcript
from fanfold.transcripts.tree import Node, Tree

CLIENT = "claude-code"

_TITLES = {"custom-title": "customTitle", "ai-title": "aiTitle", "summary": "summary"}
_BOOKKEEPING = {
    *("agent-color", "agent-name", "agent-setting", "api-request", "api-request-blob"),
    *("api-request-route", "atis-latch", "cost-state", "file-history-snapshot", "last-prompt"),
    *("mode", "permission-mode", "pr-link", "progress", "queue-operation", "tag", "tools-used"),
}
_COMMAND = re.compile(r"<command-name>(/(?!clear<|model<)[^<]{1,80})</command-name>")
_NOT_A_MODEL = "<synthetic>"  # on the client's own error messages


def recognises(record: Any) -> bool:
    return isinstance(record, dict) and "parentUuid" in record and "type" in record


def read(records: Records) -> list[Transcript]:
    """Read a session, with the sub-agents that older versions wrote into the same file."""
    agents: dict[str, _Agent] = {}
    session, titles = "", {}
    for line, _ in records:
        with records.reading():
            kind = line.get("type")
            session = str(line.get("sessionId") or session)
            if kind in _TITLES:
                titles[kind] = line[_TITLES[kind]]
                continue
            name = str(line.get("agentId") or ("agent" if line.get("isSidechain") else ""))
            if name not in agents:
                agents[name] = _Agent(records)
            if not agents[name].read(line) and kind not in _BOOKKEEPING:
                records.skipped[UNKNOWN] += 1
    title = next((titles[kind] for kind in _TITLES if kind in titles), "")
    main = agents.pop("", None)
    found = main.tree.transcripts(session, title or main.title) if main else []
    for name, agent in agents.items():
        found += agent.tree.transcripts(f"{session}/{name}", "", Parent(session, "sub-agent"))
    return found


class _Agent:
    def __init__(self, records: Records) -> None:
        self.tree = Tree(records, MESSAGES, CLIENT)
        self.title = ""
        self._ends: dict[str, Node | None] = {}  # by uuid: what a child of that line follows
        self._starts: dict[str, Node] = {}  # by uuid: the reply that the line is a part of
        self._replies: dict[str, Node] = {}  # by the provider's message id
        self._results: dict[Node, list[Json]] = {}  # by reply
        self._callers: dict[str, Node] = {}  # by call id
        self._latest: float | None = None  # the time of the latest message
        self._boundary: Json = {}  # what is on record about the coming summary

    def read(self, line: Json) -> bool:
        """Add one line to the tree. False if its type is unknown."""
        tree, uuid = self.tree, line.get("uuid")
        if line.get("type") == "api-request-shape":
            tree.fields = {name: line["shape"].get(name) for name in ("system", "tools")}
            return True
        if not uuid or uuid in self._ends:  # lines are written again after a compaction
            return bool(uuid)
        live = tree.last
        parent = line.get("parentUuid") or line.get("logicalParentUuid")
        if parent or line.get("subtype") != "compact_boundary":
            # A parent whose line was lost is taken to be the line before.
            start = tree.last = self._ends.get(parent, live) if parent else None
        else:
            start = live
        try:
            return self._add(line, uuid)
        finally:
            self._ends[uuid] = tree.last
            if tree.last is start:  # a hook's or a tool's late word doesn't revive a branch
                tree.last = live

    def _add(self, line: Json, uuid: str) -> bool:
        at = moment(line.get("timestamp"))
        match line.get("type"):
            case "assistant":
                if line["message"].get("model") != _NOT_A_MODEL:
                    self._starts[uuid] = self._reply(line["message"], uuid, at)
                self._latest = at
            case "user" if line.get("isCompactSummary"):
                self._compact(line["message"]["content"], at)
            case "user":
                if self.tree.last is None and (command := _COMMAND.search(str(line["message"]))):
                    self.title = command[1]  # what follows is the command's text, not the user's
                self._user(line["message"]["content"], at)
                self._latest = at
            case "attachment":
                if line["attachment"].get("type") == "queued_command":  # typed while it worked
                    self._user(line["attachment"]["prompt"], at)
                else:
                    self.tree.put_back(line["attachment"])
            case "system":
                self._boundary = dict(line.get("compactMetadata") or self._boundary)
            case _:
                return False
        return True

    def _compact(self, content: Any, at: float | None) -> None:
        """Add a summary. An automatic one began at the latest message; a manual one, any time."""
        about, self._boundary = self._boundary, {}
        began = None if about.get("trigger") == "manual" else self._latest
        if at and (milliseconds := count(about, "durationMs")):
            began = at - milliseconds / 1000
        kept = self._starts.get(str(nested(about, "preservedSegment", "headUuid")))
        self.tree.compact("\n".join(block["text"] for block in blocks_of(content)), at, kept, began)

    def _reply(self, message: Json, uuid: str, at: float | None) -> Node:
        """Add blocks to their reply. Tools run while it streams, so results come in between."""
        id = str(message.get("id") or uuid)
        blocks = blocks_of(message["content"])
        calls = [block["id"] for block in blocks if block["type"] == "tool_use"]
        if not (reply := self._replies.get(id)):
            reply = self._replies[id] = self.tree.add({"role": "assistant", "content": []}, at)
            self.tree.add({"role": "user", "content": self._results.setdefault(reply, [])}, at)
        assert reply.message
        reply.message["content"] += blocks
        self._callers |= dict.fromkeys(calls, reply)
        if usage := message.get("usage"):
            reply.call = RecordedCall(MESSAGES.usage(usage), str(message.get("model") or ""))
            reply.call_id = f"{id} {reply.at}"
        return reply

    def _user(self, content: Any, at: float | None) -> None:
        others = []
        for block in blocks_of(content):
            if reply := self._callers.get(block.get("tool_use_id")):
                self._results[reply].append(block)
            else:
                others.append(block)
        if others:
            typed = content if isinstance(content, str) else others
            self.tree.add({"role": "user", "content": typed}, at)
