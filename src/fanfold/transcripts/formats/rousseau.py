"""rousseau's `sessions.db`. Version 1 has the messages in `payload`, and version 2 in rows."""

from fanfold.dialects import MESSAGES, Json
from fanfold.transcripts.formats import blocks
from fanfold.transcripts.records import Database, decode, moment
from fanfold.transcripts.transcript import Transcript
from fanfold.transcripts.tree import Node, Tree

CLIENT = "rousseau"


def recognises_database(database: Database) -> bool:
    return {"payload", "message_count"} <= database.columns("sessions")


def read_database(database: Database) -> list[Transcript]:
    has_rows = bool(database.columns("session_messages"))
    found = []
    for session in database.rows("SELECT * FROM sessions ORDER BY created_at"):
        tree = Tree(database, MESSAGES, CLIENT)
        if has_rows:
            _add_rows(database, tree, session)
        if not tree.last:
            with database.reading():
                for message in decode(session["payload"]).value.get("messages") or ():
                    with database.reading():
                        _add(tree, message)
        found += tree.transcripts(session.get("id"), session.get("title"))
    return found


def _add_rows(database: Database, tree: Tree, session: Json) -> None:
    """Add a session's rows. After a compaction the agent sees `head` and those from `base_seq`."""
    summary, written = "", None
    with database.reading():
        if head := decode(session.get("head") or "[]").value:
            parts = (block.get("text", "") for message in head for block in message["content"])
            summary, written = "\n".join(parts), moment(head[0].get("created_at"))
    kept: Node | None = None
    query = "SELECT seq, message FROM session_messages WHERE session_id = ? ORDER BY seq"
    for row in database.rows(query, session.get("id")):
        with database.reading():
            message = decode(row["message"]).value
            in_view = row["seq"] >= (session.get("base_seq") or 0)
            if summary and in_view and (moment(message.get("created_at")) or 0) >= (written or 0):
                tree.compact(summary, written, kept)
                summary = ""
            node = _add(tree, message)
            kept = kept or (node if in_view else None)
    if summary:
        tree.compact(summary, written, kept)


def _add(tree: Tree, message: Json) -> Node:
    content = [converted for block in message["content"] or () for converted in _block(block)]
    entry = {"role": message["role"], "content": content}
    return tree.add(entry, moment(message.get("created_at")))


def _block(block: Json) -> list[Json]:
    match block:
        case {"kind": "tool_use", "tool_use": call}:
            return blocks.call(call["id"], call["name"], call.get("input"))
        case {"kind": "tool_result", "tool_result": result}:
            output = blocks.text(result.get("output"))
            return blocks.result(result["tool_use_id"], output, result.get("is_error"))
        case {"kind": "image", "image": image}:
            return blocks.image(image.get("media_type"), image.get("data"))
    return blocks.text(block.get("text"))
