"""Codex's rollout files: Responses items as they were sent, among events for its own display."""

from typing import Any

from fanfold.dialects import RESPONSES, Json
from fanfold.dialects.request import read_item
from fanfold.dialects.values import count
from fanfold.events import Usage
from fanfold.folding.analysis.speakers import user_words
from fanfold.transcripts.records import UNKNOWN, Records, moment
from fanfold.transcripts.transcript import Parent, RecordedCall, Transcript
from fanfold.transcripts.tree import Node, Tree

CLIENT = "codex"

_BOOKKEEPING = ("token_usage_record", "world_state")


def recognises(record: Any) -> bool:
    kinds = ("session_meta", "response_item")
    return isinstance(record, dict) and record.get("type") in kinds and "payload" in record


def read(records: Records) -> list[Transcript]:
    rollout = _Rollout(records)
    for line, _ in records:
        with records.reading():
            if not rollout.read(line):
                records.skipped[UNKNOWN] += 1
    return rollout.tree.transcripts(rollout.id, parent=rollout.parent)


class _Rollout:
    def __init__(self, records: Records) -> None:
        self.tree = Tree(records, RESPONSES, CLIENT)
        self.id = ""
        self.parent: Parent | None = None
        self._prompts: list[Node] = []
        self._unbilled: Node | None = None  # where the reply began whose usage is still to come
        self._total: Any = None
        self._asked: float | None = None  # when the model last had something to answer

    def read(self, line: Json) -> bool:
        """Add one line to the tree. False if its type is unknown."""
        at = moment(line.get("timestamp"))
        match line.get("type"), line.get("payload") or {}:
            case "response_item", item:
                is_summary = (line.get("metadata") or {}).get("compaction_output")
                if not is_summary and item["type"] != "ghost_snapshot":
                    self._add(item, at)
            case "event_msg", {"type": "token_count", "info": dict(info)}:
                self._bill(info)
            case "event_msg", {"type": "thread_rolled_back", "num_turns": int(turns)}:
                for _ in range(min(turns, len(self._prompts))):
                    self.tree.last = self._prompts.pop().parent
            case "compacted", {"replacement_history": list(items)} if not self.tree.last:
                for item in items:  # a fork starts from its parent's compacted history
                    self._add(item, at)
                self._unbilled = None
            case "compacted", compacted:
                self.tree.compact(compacted.get("message") or "", at, began=self._asked)
                self.tree.put_back(compacted.get("replacement_history"))
            case "event_msg", {"type": "task_started"}:
                self._asked = at
            case "turn_context", context:
                self.tree.fields["model"] = str(context.get("model") or "")
            case "session_meta", meta:
                if not self.id:  # a fork repeats its parent's
                    self._begin(meta)
            case kind, _:
                return kind == "event_msg" or kind in _BOOKKEEPING
        return True

    def _begin(self, meta: Json) -> None:
        self.id = str(meta["id"])
        self.tree.fields["instructions"] = (meta.get("base_instructions") or {}).get("text")
        match meta:
            case {"parent_thread_id": str(id)} | {
                "source": {"subagent": {"thread_spawn": {"parent_thread_id": str(id)}}}
            }:
                self.parent = Parent(id, "sub-agent")
            case {"forked_from_id": str(id)}:
                self.parent = Parent(id, "branch")

    def _add(self, message: Json, at: float | None) -> None:
        item = read_item(RESPONSES, b"", message)
        node = self.tree.add(message, at)
        self._asked = self._asked if item.role == "assistant" else at
        if item.role == "assistant":
            self._unbilled = self._unbilled or node
        elif user_words(item):
            self._prompts.append(node)
            self._unbilled = None  # an interrupted reply reports nothing

    def _bill(self, info: Json) -> None:
        total, last = info.get("total_token_usage"), info["last_token_usage"]
        repeated, self._total = total and total == self._total, total
        if repeated or not self._unbilled:
            return
        usage = Usage(
            input=count(last, "input_tokens"),
            output=count(last, "output_tokens"),
            cache_read=count(last, "cached_input_tokens"),
            cache_write=count(last, "cache_write_input_tokens"),
        )
        # Calls have no id here, but a fork's copies have the same running total.
        reply, self._unbilled = self._unbilled, None
        reply.call_id = f"{(reply.message or {}).get('id')} {usage} {total}"
        reply.call = RecordedCall(usage, self.tree.fields.get("model", ""))
