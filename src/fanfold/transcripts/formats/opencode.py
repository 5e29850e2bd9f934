"""opencode's `opencode.db`, and the sessions that `opencode export` prints."""

from collections.abc import Iterable, Iterator
from typing import Any

from fanfold.dialects import MESSAGES, Json
from fanfold.dialects.values import count, nested
from fanfold.errors import InputError
from fanfold.events import Usage
from fanfold.transcripts.formats.parts import turns
from fanfold.transcripts.records import UNKNOWN, Database, Records, RecordSource, decode, moment
from fanfold.transcripts.transcript import Parent, RecordedCall, Transcript
from fanfold.transcripts.tree import Node, Tree

CLIENT = "opencode"


def recognises(record: Any) -> bool:
    match record:
        case {"info": {"id": _}, "messages": list()} | {"info": {"role": _}, "parts": list()}:
            return True
    return False


def read(records: Records) -> list[Transcript]:
    """Read exports, or the messages of one session as opencode's server lists them."""
    found, messages = [], []
    for record, _ in records:
        if not recognises(record):
            records.skipped[UNKNOWN] += 1
        elif isinstance(record.get("messages"), list):
            about = record["info"]
            names = about.get("id"), about.get("title"), about.get("parentID")
            found += _session(records, record["messages"], *names)
        else:
            messages.append(record)
    if messages:
        found += _session(records, messages, messages[0]["info"].get("sessionID"), "", None)
    return found


def recognises_database(database: Database) -> bool:
    return {"message_id", "data"} <= database.columns("part")


def read_database(database: Database) -> list[Transcript]:
    found = []
    for session in database.rows("SELECT * FROM session ORDER BY time_created, id"):
        names = session["id"], session.get("title"), session.get("parent_id")
        found += _session(database, _messages(database, session["id"]), *names)
    newer = not found and database.columns("session_message")
    if newer and any(database.rows("SELECT 1 AS one FROM session_message LIMIT 1")):
        raise InputError("opencode's messages are in a table that isn't read: session_message")
    return found


def _messages(database: Database, session: str) -> Iterator[Json]:
    """Yield a session's messages in the shape of an export."""
    query = "SELECT id, data FROM message WHERE session_id = ? ORDER BY time_created, id"
    for message in database.rows(query, session):
        parts = []
        query = "SELECT data FROM part WHERE message_id = ? ORDER BY id"
        for part in database.rows(query, message["id"]):
            with database.reading():
                parts.append(decode(part["data"]).value)
        with database.reading():
            yield {"info": {**decode(message["data"]).value, "id": message["id"]}, "parts": parts}


def _session(
    source: RecordSource, messages: Iterable[Json], id: Any, title: Any, parent: Any
) -> list[Transcript]:
    """A compaction is three messages: a request, the summary, and a prompt to go on."""
    tree = Tree(source, MESSAGES, CLIENT)
    nodes: dict[str, Node] = {}
    kept_from = None
    for message in messages:
        with source.reading():
            about, parts = message["info"], message["parts"]
            at = moment(nested(about, "time", "created"))
            just_compacted = tree.last and tree.last.compaction
            if request := next((p for p in parts if p["type"] == "compaction"), None):
                kept_from = nodes.get(request.get("tail_start_id"))
            elif about.get("summary") is True:
                words = "\n".join(part["text"] for part in parts if part["type"] == "text")
                if words and not about.get("error"):
                    tree.compact(words, moment(about["time"].get("completed")), kept_from, began=at)
            elif not (just_compacted and all(part.get("synthetic") for part in parts)):
                added = [tree.add(turn, at) for turn in turns(about["role"], parts)]
                if added:
                    first = nodes[about.get("id")] = added[0]
                    first.call = _call(about)
                    first.call_id = f"{at} {first.call.usage}"  # a fork's copies have new ids
                    tree.fields["model"] = first.call.model or tree.fields.get("model")
    return tree.transcripts(id, title, Parent(str(parent), "sub-agent") if parent else None)


def _call(about: Json) -> RecordedCall:
    tokens = about.get("tokens")
    read, written = count(tokens, "cache", "read"), count(tokens, "cache", "write")
    prompt = count(tokens, "input") + read + written
    # Only some versions count reasoning in the output.
    output = max(count(tokens, "output"), count(tokens, "total") - prompt)
    return RecordedCall(Usage(prompt, output, read, written), str(about.get("modelID") or ""))
