"""pi's session files: entries linked by `id` and `parentId` or, in version 1, by their order."""

from pathlib import PureWindowsPath
from typing import Any

from fanfold.dialects import MESSAGES, Json
from fanfold.dialects.values import blocks_of, count
from fanfold.events import Usage
from fanfold.transcripts.formats import blocks
from fanfold.transcripts.records import UNKNOWN, Records, moment
from fanfold.transcripts.transcript import Parent, RecordedCall, Transcript
from fanfold.transcripts.tree import Node, Tree

CLIENT = "pi"

_BOOKKEEPING = ("context_edit", "custom", "label", "model_change", "thinking_level_change", "usage")


def recognises(record: Any) -> bool:
    match record:
        case {"type": "session", "cwd": _} | {"type": "message", "message": {"role": _}}:
            return True
    return False


def read(records: Records) -> list[Transcript]:
    session = _Session(records)
    for number, (entry, _) in enumerate(records):
        with records.reading():
            if not session.read(entry, number):
                records.skipped[UNKNOWN] += 1
    return session.tree.transcripts(session.id, session.title, session.parent)


class _Session:
    def __init__(self, records: Records) -> None:
        self.tree = Tree(records, MESSAGES, CLIENT)
        self.id = self.title = ""
        self.parent: Parent | None = None
        self._nodes: dict[str | int, Node | None] = {}
        self._results: Node | None = None  # the message that takes the latest reply's results
        self._sections: dict[str, str | None] = {}
        self._tools: dict[str, Json] = {}
        self._latest: float | None = None  # the time of the latest message

    def read(self, entry: Json, number: int) -> bool:
        """Add one entry to the tree. False if its type is unknown."""
        tree = self.tree
        if parent := entry.get("parentId"):
            tree.last = self._nodes.get(parent, tree.last)
        elif "parentId" in entry:
            tree.last = None
        try:
            return self._add(entry, moment(entry.get("timestamp")))
        finally:
            self._nodes[entry.get("id", number)] = tree.last

    def _add(self, entry: Json, at: float | None) -> bool:
        match entry.get("type"):
            case "message":
                self._latest = at
                return self._message(entry["message"], at)
            case "custom_message":
                self._user(_content(entry["content"]), at)
            case "branch_summary":
                self._user(blocks.text(entry["summary"]), at)
            case "compaction":
                kept = entry.get("firstKeptEntryId") or entry.get("firstKeptEntryIndex", "")
                self.tree.compact(entry["summary"], at, self._nodes.get(kept), self._latest)
            case "session":
                self.id = entry["id"]
                if file := entry.get("parentSession") or entry.get("branchedFrom"):
                    name = PureWindowsPath(file).stem  # which takes either kind of slash
                    self.parent = Parent(name.partition("_")[2] or name, "branch")
            case "session_info":
                self.title = entry.get("name") or ""
            case kind:
                return kind in _BOOKKEEPING
        return True

    def _message(self, message: Json, at: float | None) -> bool:
        content = _content(message.get("content"))
        match message["role"]:
            case "user" | "custom" | "hookMessage":
                self._user(content, at)
            case "assistant":
                reply = self.tree.add({"role": "assistant", "content": content}, at)
                reply.call = _call(message)
                reply.call_id = f"{message.get('timestamp') or at} {reply.call.usage}"
            case "toolResult":
                result = blocks.result(message["toolCallId"], content, message.get("isError"))
                if self._results and self._results.message and self._results is self.tree.last:
                    self._results.message["content"] += result
                else:
                    self._results = self._user(result, at)
            case "bashExecution":
                if not message.get("excludeFromContext"):
                    ran = f"{message['command']}\n{message.get('output', '')}"
                    self._user(blocks.text(f"<user_shell_command>{ran}</user_shell_command>"), at)
            case "system":
                self._patch_system(message, content)
            case _:
                return False
        return True

    def _user(self, content: list[Json], at: float | None) -> Node:
        return self.tree.add({"role": "user", "content": content}, at)

    def _patch_system(self, message: Json, content: list[Json]) -> None:
        """Apply a system message to the prompt and the tools. The request gets the latest."""
        self._sections |= {block["text"]: block["text"] for block in content}
        self._sections |= message.get("sections") or {}
        for tool in message.get("toolsRemoved") or ():
            self._tools.pop(tool["name"], None)
        for tool in message.get("toolsAdded") or ():
            name = tool["name"]
            self._tools[name] = blocks.tool(name, tool.get("description"), tool.get("parameters"))
        system = "\n\n".join(filter(None, self._sections.values()))
        self.tree.fields = {"system": system, "tools": list(self._tools.values())}


def _content(content: Any) -> list[Json]:
    return [converted for block in blocks_of(content) for converted in _block(block)]


def _block(block: Json) -> list[Json]:
    match block["type"]:
        case "text":
            return blocks.text(block["text"])
        case "thinking":
            return blocks.thinking(block.get("thinking"), block.get("thinkingSignature"))
        case "toolCall":
            return blocks.call(block["id"], block["name"], block.get("arguments"))
        case "image":
            return blocks.image(block.get("mimeType"), block.get("data"))
    return [block]


def _call(message: Json) -> RecordedCall:
    reported = message.get("usage")
    read, written = count(reported, "cacheRead"), count(reported, "cacheWrite")
    usage = Usage(
        input=count(reported, "input") + read + written,
        output=count(reported, "output"),
        cache_read=read,
        cache_write=written,
        cache_write_long=count(reported, "cacheWrite1h"),
    )
    return RecordedCall(usage, str(message.get("model") or ""))
