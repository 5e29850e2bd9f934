"""goose's `sessions.db`, and the files in which it records a provider's exchanges."""

from collections.abc import Iterable
from typing import Any

from fanfold.dialects import MESSAGES, Json
from fanfold.dialects.request import to_json
from fanfold.dialects.values import count
from fanfold.events import Usage
from fanfold.transcripts.formats import blocks
from fanfold.transcripts.records import Database, Records, decode, moment
from fanfold.transcripts.transcript import Parent, RecordedCall, Transcript
from fanfold.transcripts.tree import Node, Tree

CLIENT = "goose"

_AFTER_A_SUMMARY = "The previous message contains a summary"


def recognises_database(database: Database) -> bool:
    return "content_json" in database.columns("messages")


def read_database(database: Database) -> list[Transcript]:
    rows: dict[Any, list[Json]] = {}
    for row in database.rows("SELECT * FROM messages ORDER BY id"):
        rows.setdefault(row.get("session_id"), []).append(row)
    found = []
    for session in database.rows("SELECT * FROM sessions ORDER BY created_at"):
        tree = Tree(database, MESSAGES, CLIENT)
        with database.reading():
            config = decode(session.get("model_config_json") or "{}").value or {}
            tree.fields["model"] = config.get("model_name")
        _add_rows(database, tree, rows.pop(session.get("id"), ()))
        parent = None
        if parent_id := session.get("parent_session_id"):
            spawned = "sub" in str(session.get("session_type"))
            parent = Parent(str(parent_id), "sub-agent" if spawned else "branch")
        title = session.get("name") or session.get("description")
        found += tree.transcripts(session.get("id"), title, parent)
    return found


def _add_rows(database: Database, tree: Tree, rows: Iterable[Json]) -> None:
    """Add a session's rows, without a compaction's hidden summary, note and repeated prompt."""
    hidden_before: Node | None = None
    typed: set[str] = set()
    for row in rows:
        with database.reading():
            content = _content(decode(row["content_json"]).value)
            about = decode(row.get("metadata_json") or "{}").value or {}
            hidden, at = about.get("userVisible") is False, moment(row.get("created_timestamp"))
            words = _words(content)
            if hidden and hidden_before and _AFTER_A_SUMMARY in words[:200]:
                assert hidden_before.message
                summary = _words(hidden_before.message["content"])
                tree.last, hidden_before.message = hidden_before.parent, None
                tree.compact(summary, at, began=tree.last.at if tree.last else None)
                hidden_before = None
            elif not (hidden and words and words in typed):
                node = tree.add({"role": row["role"], "content": content}, at)
                hidden_before = node if hidden else None
                typed.add(words)


def recognises(record: Any) -> bool:
    """Whether it is an object of exchanges, each under a hash of its input."""
    match next(iter(record.values()), None) if isinstance(record, dict) else None:
        case {"input": {"messages": list()}, "output": {"message": _}}:
            return True
    return False


def read(records: Records) -> list[Transcript]:
    assert records.document
    trees: dict[str, Tree] = {}
    nodes: dict[tuple[str, Node | None, bytes], Node] = {}
    exchanges = []
    for exchange in records.document.value.values():
        with records.reading():
            exchanges.append(([*exchange["input"]["messages"]], exchange))
    for messages, exchange in sorted(exchanges, key=lambda pair: len(pair[0])):
        with records.reading():
            system, output = str(exchange["input"].get("system")), exchange["output"]
            tree = trees[system] = trees.pop(system, Tree(records, MESSAGES, CLIENT))
            tools = [
                blocks.tool(tool["name"], tool.get("description"), tool.get("inputSchema"))
                for tool in exchange["input"].get("tools") or ()
            ]
            tree.fields, tree.last = {"system": system, "tools": tools}, None
            for message in (*messages, output["message"]):
                entry = {"role": message["role"], "content": _content(message["content"])}
                key = system, tree.last, to_json(entry)
                tree.last = nodes[key] = nodes.get(key) or tree.add(
                    entry, moment(message.get("created"))
                )
            counts = output["usage"]["usage"]
            usage = Usage(count(counts, "input_tokens"), count(counts, "output_tokens"))
            nodes[key].call = RecordedCall(usage, str(output["usage"]["model"]), size_only=True)
    # The longest exchange came last, and the others may only have asked for a title.
    return [found for tree in reversed(trees.values()) for found in tree.transcripts("")]


def _words(content: list[Json]) -> str:
    return "\n".join(block["text"] for block in content if block["type"] == "text")


def _content(content: list[Json]) -> list[Json]:
    return [converted for block in content for converted in _block(block)]


def _block(block: Json) -> list[Json]:
    match block:
        case {"type": "text", "text": words} | {"type": "resource", "resource": {"text": words}}:
            return blocks.text(words)
        case {"type": "thinking"}:
            return blocks.thinking(block.get("thinking"), block.get("signature"))
        case {"type": "redactedThinking", "data": data}:
            return [{"type": "redacted_thinking", "data": data}]
        case {"type": "image"}:
            return blocks.image(block.get("mimeType"), block.get("data"))
        case {"type": "toolRequest" | "frontendToolRequest", "id": id, "toolCall": call}:
            value = call.get("value") or {"name": "invalid", "arguments": call}
            return blocks.call(id, value["name"], value.get("arguments"))
        case {"type": "toolResponse", "id": id, "toolResult": {"value": list(output)}}:
            return blocks.result(id, _output(output), False)
        case {"type": "toolResponse", "id": id, "toolResult": {"value": dict(value)}}:
            return blocks.result(id, _output(value.get("content") or []), value.get("isError"))
        case {"type": "toolResponse", "id": id, "toolResult": failure}:
            return blocks.result(id, blocks.text(failure.get("error")), True)
    return []  # notifications and confirmations, which the model never sees


def _output(content: list[Json]) -> list[Json]:
    """Convert a tool's output, without the blocks that are meant only for the user."""
    audiences = ((block.get("annotations") or {}).get("audience") for block in content)
    pairs = zip(content, audiences, strict=True)
    return _content([block for block, whom in pairs if not whom or "assistant" in whom])
