"""Cline's sessions (`ID.messages.json`), and its older tasks (`api_conversation_history.json`).

Both hold Messages. Some of the usage, times and compactions are in files beside them.
"""

from bisect import bisect_right
from collections.abc import Iterable
from typing import Any

from fanfold.dialects import MESSAGES, Json
from fanfold.dialects.values import blocks_of, count, nested
from fanfold.errors import InputError
from fanfold.events import Usage
from fanfold.transcripts.records import UNKNOWN, Records, decode, moment
from fanfold.transcripts.transcript import Parent, RecordedCall, Transcript
from fanfold.transcripts.tree import Node, Tree, text_of

CLIENT = "cline"
TASK_FILE = "api_conversation_history.json"

_ALWAYS_KEPT = 2  # of a task's first messages


def recognises(record: Any) -> bool:
    match record:
        case {"version": int(), "sessionId": _, "messages": list()}:
            return True
        case {"role": "user", "content": [{"text": str(task)}, *rest]}:
            details = (str(nested(block, "text")) for block in rest)
            return task.startswith("<task>") and any(
                words.startswith("<environment_details>") for words in details
            )
    return False


def read(records: Records) -> list[Transcript]:
    values = [value for value, _ in records]
    sessions = [value for value in values if recognises(value) and "sessionId" in value]
    if not sessions:
        return _task(records, values)
    records.skipped[UNKNOWN] += len(values) - len(sessions)
    return [found for session in sessions for found in _session(records, session)]


def _session(records: Records, session: Json) -> list[Transcript]:
    if session["version"] != 1:
        raise InputError(f"it is version {session['version']} of Cline's format; only 1 is read")
    tree, id = Tree(records, MESSAGES, CLIENT), str(session["sessionId"])
    tree.fields["system"] = session.get("system_prompt")
    # Only the latest compaction is on record.
    state = records.beside(records.path.name.replace(".messages.json", ".compaction.json"))
    summed = False  # the next usage is of several calls together
    for index, message in enumerate(session["messages"]):
        with records.reading():
            if index and index == nested(state, "source_message_count"):
                tree.compact(text_of([kept["content"] for kept in state["messages"]]), None)
            node, metrics = _add(tree, message), message.get("metrics")
            if message["role"] == "assistant":
                if metrics and not summed:
                    names = "inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens"
                    prompt, output, read, written = (count(metrics, name) for name in names)
                    _bill(tree, node, Usage(prompt, output, read, written))
                summed = not metrics
    folder = records.path.resolve().parent.name
    spawned = session.get("agent", "lead") != "lead"
    if spawned and id == folder:
        id = f"{id}/{records.path.name.partition('.')[0]}"
    return tree.transcripts(id, parent=Parent(folder, "sub-agent") if spawned else None)


def _task(records: Records, messages: list[Any]) -> list[Transcript]:
    in_place = records.path.name.startswith(TASK_FILE)
    events = records.beside("ui_messages.json") if in_place else None
    replies = [at for at, message in enumerate(messages) if nested(message, "role") == "assistant"]
    requests, cuts = _by_reply(records, blocks_of(events), replies)
    tree = Tree(records, MESSAGES, CLIENT)
    nodes: dict[int, Node] = {}
    for index, message in enumerate(messages):
        if not nested(message, "role"):
            records.skipped[UNKNOWN] += 1
            continue
        with records.reading():
            if index in cuts:
                opening = text_of([kept["content"] for kept in messages[:_ALWAYS_KEPT]])
                tree.truncate(nodes.get(cuts[index] + 1), opening)
            node = nodes[index] = _add(tree, message)
            node.at = node.at or moment(
                nested(requests.get(index) or requests.get(index + 1), "ts")
            )
            if reported := requests.get(index):
                read, written = count(reported, "cacheReads"), count(reported, "cacheWrites")
                prompt = count(reported, "tokensIn") + read + written
                _bill(tree, node, Usage(prompt, count(reported, "tokensOut"), read, written))
            elif tokens := nested(message, "metrics", "tokens"):  # reads and writes are one sum
                prompt = count(tokens, "prompt") + count(tokens, "cached")
                _bill(tree, node, Usage(prompt), size_only=True)
    if in_place and not tree.fields.get("model"):
        match records.beside("task_metadata.json"):
            case {"model_usage": [*_, {"model_id": str(model)}]}:
                tree.fields["model"] = model
    found = tree.transcripts(records.path.resolve().parent.name if in_place else "")
    for transcript in found:
        transcript.bare = True
    return found


def _by_reply(
    records: Records, events: Iterable[Json], replies: list[int]
) -> tuple[dict[int, Json], dict[int, int]]:
    """Map each reply to its request's record, and to the end of what was dropped before it."""
    requests: dict[int, Json] = {}
    cuts: dict[int, int] = {}
    dropped = 0
    for event in events:
        with records.reading():
            latest = event.get("conversationHistoryIndex")  # the history's last message just then
            if latest is None or (next_reply := bisect_right(replies, latest)) == len(replies):
                continue
            if event.get("say") == "api_req_started":
                requests[replies[next_reply]] = {**decode(event["text"]).value, "ts": event["ts"]}
            if (end := int((event.get("conversationHistoryDeletedRange") or [0])[-1])) > dropped:
                dropped = cuts[replies[next_reply]] = end
    return requests, cuts


def _add(tree: Tree, message: Json) -> Node:
    if model := nested(message, "modelInfo", "id") or nested(message, "modelInfo", "modelId"):
        tree.fields["model"] = str(model)
    entry = {"role": message["role"], "content": message["content"]}
    return tree.add(entry, moment(message.get("ts")))


def _bill(tree: Tree, reply: Node, usage: Usage, size_only: bool = False) -> None:
    reply.call = RecordedCall(usage, tree.fields.get("model", ""), size_only)
    reply.call_id = f"{reply.at} {usage}" if reply.at else ""
