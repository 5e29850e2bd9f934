"""Writes transcripts the way each client does."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

START = 1_770_000_000


def stamp(seconds):
    return datetime.fromtimestamp(START + seconds, UTC).isoformat().replace("+00:00", "Z")


def write_lines(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def said(transcript):
    return [(item.role, item.plain()) for item in transcript.items()]


def text(words):
    return {"type": "text", "text": words}


class Claude:
    def __init__(self, session="s1", agent=None, model="claude-opus-4-5"):
        self.lines, self.last, self.model, self.clock = [], None, model, 0
        self.common = {"sessionId": session, "isSidechain": bool(agent)}
        self.common |= {"agentId": agent} if agent else {}

    def line(self, kind, **fields):
        self.clock += 1
        uuid = f"{self.common['sessionId']}-{len(self.lines)}"
        head = {"parentUuid": self.last, "uuid": uuid, "timestamp": stamp(self.clock)}
        self.lines.append({**head, **self.common, "type": kind, **fields})
        self.last = uuid
        return uuid

    def user(self, content, **fields):
        return self.line("user", message={"role": "user", "content": content}, **fields)

    def reply(self, block, id=None, read=0, written=1_500, output=40, **fields):
        usage = {"input_tokens": 3, "output_tokens": output}
        usage |= {"cache_read_input_tokens": read, "cache_creation_input_tokens": written}
        id = id or f"msg_{self.common['sessionId']}_{len(self.lines)}"
        content = [text(block) if isinstance(block, str) else block]
        message = {"id": id, "model": self.model, "role": "assistant", "content": content}
        return self.line("assistant", message={**message, "usage": usage}, **fields)

    def call(self, call_id, command, **fields):
        block = {"type": "tool_use", "id": call_id, "name": "Bash", "input": {"command": command}}
        return self.reply(block, **fields)

    def result(self, call_id, output, **fields):
        block = {"type": "tool_result", "tool_use_id": call_id, "content": output}
        return self.user([block], **fields)

    def compact(self, summary, **about):
        links = {"parentUuid": None, "logicalParentUuid": self.last}
        self.line("system", subtype="compact_boundary", compactMetadata=about, **links)
        self.user(summary, isCompactSummary=True)

    def save(self, path):
        return write_lines(path, self.lines)


def claude_lines():
    claude = Claude()
    claude.user("Fix the café's build")
    claude.call("t1", "make")
    claude.result("t1", "ok")
    claude.reply("Fixed.")
    return claude.lines


class Codex:
    def __init__(self, id="c1", **meta):
        self.lines, self.total = [], 0
        self.line("session_meta", id=id, base_instructions={"text": "Be brief."}, **meta)
        self.line("turn_context", model="gpt-5.4")

    def line(self, kind, **payload):
        self.lines.append({"timestamp": stamp(len(self.lines)), "type": kind, "payload": payload})

    def say(self, role, words):
        content = [{"type": "input_text" if role == "user" else "output_text", "text": words}]
        self.line("response_item", type="message", role=role, content=content)

    def call(self, id, command):
        arguments = json.dumps({"cmd": command})
        self.line("response_item", type="function_call", name="sh", call_id=id, arguments=arguments)

    def result(self, id, output):
        self.line("response_item", type="function_call_output", call_id=id, output=output)

    def usage(self, size, cached=0):
        self.total += size
        last = {"input_tokens": size, "cached_input_tokens": cached, "output_tokens": 9}
        info = {"last_token_usage": last, "total_token_usage": {"input_tokens": self.total}}
        self.line("event_msg", type="token_count", info=info)


def codex_lines():
    codex = Codex()
    codex.say("user", "Fix the café's build")
    codex.call("t1", "make")
    codex.usage(100)
    codex.result("t1", "ok")
    codex.say("assistant", "Fixed.")
    codex.usage(130, 90)
    return codex.lines


def pi_entry(id, parent, role, content, **fields):
    message = {"role": role, "content": content, **fields}
    links = {"id": id, "parentId": parent, "timestamp": stamp(ord(id))}
    return {"type": "message", **links, "message": message}


def pi_lines():
    call = {"type": "toolCall", "id": "t1", "name": "bash", "arguments": {"command": "make"}}
    usage = {"input": 10, "output": 5, "cacheRead": 100, "cacheWrite": 20}
    return [
        {"type": "session", "version": 3, "id": "p1", "cwd": "/project"},
        pi_entry("a", None, "user", "Fix the café's build"),
        pi_entry("b", "a", "assistant", [call], model="claude-opus-4-5", usage=usage),
        pi_entry("c", "b", "toolResult", [text("ok")], toolCallId="t1"),
        pi_entry("d", "c", "assistant", [text("Fixed.")], model="claude-opus-4-5", usage=usage),
    ]


def plain_lines():
    call = {"id": "t1", "type": "function", "function": {"name": "sh", "arguments": '"make"'}}
    return [
        {"role": "user", "content": "Fix the café's build"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "t1", "content": "ok"},
        {"role": "assistant", "content": "Fixed."},
    ]


def opencode_message(at, role, *parts, **about):
    times = {"created": (START + at) * 1000, "completed": (START + at + 30) * 1000}
    info = {"id": f"msg_{at:03}", "sessionID": "o1", "role": role, "time": times, **about}
    if role == "assistant":
        tokens = {"input": 10, "output": 5, "reasoning": 2, "cache": {"read": 100, "write": 20}}
        info |= {"modelID": "claude-opus-4-5", "tokens": {**tokens, "total": 137}}
        parts = ({"type": "step-start"}, *parts, {"type": "step-finish"})
    return {"info": info, "parts": list(parts)}


def opencode_lines():
    state = {"status": "completed", "input": {"command": "make"}, "output": "ok"}
    call = {"type": "tool", "tool": "bash", "callID": "t1", "state": state}
    return [
        opencode_message(1, "user", text("Fix the café's build")),
        opencode_message(2, "assistant", call),
        opencode_message(3, "assistant", text("Fixed.")),
    ]


def opencode_database(path, *exports):
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.executescript(
            """CREATE TABLE session (id, parent_id, title, time_created);
            CREATE TABLE message (id, session_id, time_created, data);
            CREATE TABLE part (id, message_id, data);"""
        )
        for number, export in enumerate(exports):
            about = export["info"]
            row = about["id"], about.get("parentID"), about.get("title"), number
            db.execute("INSERT INTO session VALUES (?,?,?,?)", row)
            for message in reversed(export["messages"]):
                info = dict(message["info"])
                id = info.pop("id")
                row = id, about["id"], info["time"]["created"], json.dumps(info)
                db.execute("INSERT INTO message VALUES (?,?,?,?)", row)
                parts = [(at, id, json.dumps(part)) for at, part in enumerate(message["parts"])]
                db.executemany("INSERT INTO part VALUES (?,?,?)", parts)
    return path


def gemini_line(at, kind, content, **fields):
    return {"id": f"g{at}", "timestamp": stamp(at), "type": kind, "content": content, **fields}


GEMINI_CALL = {"id": "t1", "name": "shell", "args": {"command": "make"}}
GEMINI_RESULT = {"functionResponse": {"id": "t1", "name": "shell", "response": {"output": "ok"}}}


def gemini_lines():
    tokens = {"input": 130, "output": 5, "cached": 100, "thoughts": 2}
    billed = {"tokens": tokens, "model": "gemini-2.5-pro"}
    done = {**GEMINI_CALL, "result": [GEMINI_RESULT], "timestamp": stamp(3)}
    return [
        {"sessionId": "e1", "projectHash": "f00", "kind": "main"},
        gemini_line(1, "user", [{"text": "Fix the café's build"}]),
        gemini_line(2, "gemini", "", **billed),
        gemini_line(2, "gemini", "", **billed, toolCalls=[done]),
        gemini_line(3, "user", [GEMINI_RESULT]),
        {"$set": {"lastUpdated": stamp(3)}},
        gemini_line(90, "gemini", "Fixed.", **billed),
    ]


def cline_lines():
    call = {"type": "tool_use", "id": "t1", "name": "run", "input": {"command": "make"}}
    result = {"type": "tool_result", "tool_use_id": "t1", "content": "ok"}
    metrics = {"inputTokens": 130, "outputTokens": 5, "cacheReadTokens": 100}
    billed = {"modelInfo": {"id": "claude-opus-4-5"}, "metrics": metrics}
    messages = [
        {"role": "user", "content": [text("Fix the café's build")]},
        {"role": "assistant", "content": [call], "ts": START * 1000, **billed},
        {"role": "user", "content": [result]},
        {"role": "assistant", "content": [text("Fixed.")], "ts": START * 1000 + 9, **billed},
    ]
    return [{"version": 1, "agent": "lead", "sessionId": "n1", "messages": messages}]


def log_lines():
    return [{"model": "gpt-5.4", "messages": plain_lines()[:length]} for length in (1, 3, 4)]


LINES = {
    "claude-code": claude_lines,
    "codex": codex_lines,
    "pi": pi_lines,
    "opencode": opencode_lines,
    "gemini-cli": gemini_lines,
    "cline": cline_lines,
    "plain": plain_lines,
    "log": log_lines,
}


def goose_database(path):
    """An open connection in WAL mode, as while goose runs."""
    path.parent.mkdir(parents=True, exist_ok=True)
    db = sqlite3.connect(path, isolation_level=None)
    db.executescript(
        """PRAGMA journal_mode=WAL;
        CREATE TABLE sessions (id, name, session_type, created_at, model_config_json,
            parent_session_id);
        CREATE TABLE messages (id INTEGER PRIMARY KEY, session_id, role, content_json,
            created_timestamp, metadata_json);"""
    )
    return db


def goose_session(db, id, messages, kind="user", parent=None):
    """Each message is a role, its blocks or text, and optionally its metadata."""
    config = json.dumps({"model_name": "gpt-4o"})
    db.execute("INSERT INTO sessions VALUES (?,?,?,?,?,?)", (id, id, kind, id, config, parent))
    for number, (role, content, *about) in enumerate(messages):
        blocks = [text(content)] if isinstance(content, str) else content
        row = id, role, json.dumps(blocks), (START + number) * 1000, json.dumps(dict(*about))
        db.execute("INSERT INTO messages VALUES (NULL,?,?,?,?,?)", row)


def rousseau_database(path, version, messages, head=(), base_seq=0):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute("CREATE TABLE sessions (id, title, payload, message_count, created_at)")
        payload = json.dumps({"messages": messages if version == 1 else None})
        db.execute("INSERT INTO sessions VALUES ('r1', 'Build', ?, 0, ?)", (payload, stamp(0)))
        db.execute("INSERT INTO sessions VALUES ('r2', 'Empty', '{\"messages\": null}', 0, '')")
        if version == 2:
            db.executescript(
                """ALTER TABLE sessions ADD head; ALTER TABLE sessions ADD base_seq;
                CREATE TABLE session_messages (session_id, seq, message);"""
            )
            update = "UPDATE sessions SET head = ?, base_seq = ? WHERE id = 'r1'"
            db.execute(update, (json.dumps(head), base_seq))
            rows = [(seq, json.dumps(message)) for seq, message in enumerate(messages)]
            db.executemany("INSERT INTO session_messages VALUES ('r1', ?, ?)", rows)
    return path
