"""What is particular to each client's format."""

import gzip
import json
from contextlib import closing

import pytest
from transcripts.writers import (
    GEMINI_CALL,
    GEMINI_RESULT,
    START,
    Claude,
    Codex,
    cline_lines,
    gemini_line,
    gemini_lines,
    goose_database,
    goose_session,
    opencode_database,
    opencode_lines,
    opencode_message,
    pi_entry,
    pi_lines,
    plain_lines,
    rousseau_database,
    said,
    stamp,
    text,
    write_lines,
)

from fanfold.events import Usage
from fanfold.transcripts import ClientCompaction, RecordedCall, read_transcripts


@pytest.fixture
def read(tmp_path):
    return lambda lines: read_transcripts(write_lines(tmp_path / "transcript.jsonl", lines))


def words(transcript):
    return [words for _, words in said(transcript)]


def test_claude_codes_parallel_calls_are_one_reply_and_one_bill(read):
    claude = Claude()
    claude.user("Look")
    first = claude.call("t1", "ls", id="m", output=1)
    second = claude.call("t2", "pwd", id="m", read=900, written=100, output=55)
    claude.result("t2", "/project", parentUuid=second)
    claude.result("t1", "a.txt", parentUuid=first)
    claude.line("progress")
    claude.line("attachment", attachment={"type": "queued_command", "prompt": "And hurry"})
    claude.reply("Done.")
    claude.model = "<synthetic>"
    claude.reply("API Error")
    [transcript] = read([*claude.lines, {"type": "custom-title", "customTitle": "Looking"}])
    assert words(transcript) == [
        "Look",
        "Bash ls\nBash pwd",
        "/project\na.txt",
        "And hurry",
        "Done.",
    ]
    assert list(transcript.calls) == [1, 4]
    assert transcript.calls[1] == RecordedCall(Usage(1_003, 55, 900, 100), "claude-opus-4-5")
    assert (transcript.title, transcript.times[0]) == ("Looking", START + 1)


def test_a_rewind_in_claude_code_leaves_a_branch(read):
    claude = Claude()
    claude.user("Start")
    fork = claude.reply("Which way?")
    claude.user("Left")
    dead_end = claude.reply("Went left.")
    claude.user("Right", parentUuid=fork)
    claude.reply("Went right.")
    claude.line("system", subtype="turn_duration", parentUuid=dead_end)
    live, branch = read(claude.lines)
    assert words(live)[2:] == ["Right", "Went right."]
    assert words(branch) == ["Start", "Which way?", "Left", "Went left."]
    assert branch.parent == ("s1", "branch", 2)


def test_claude_codes_compaction_is_undone_and_remembered(read):
    claude = Claude()
    claude.user("Start")
    kept = claude.reply("One.")
    claude.compact("We began.", preservedSegment={"headUuid": kept})
    after = len(claude.lines) - 2
    claude.user("More")
    claude.reply("Two.")
    [transcript] = read(claude.lines)
    assert words(transcript) == ["Start", "One.", "More", "Two."]
    assert transcript.compactions == [ClientCompaction(2, "We began.", 1, seconds=2)]

    [forked] = read(claude.lines[after:])
    assert (words(forked), forked.compactions) == (["We began.", "More", "Two."], [])


def test_a_lost_line_does_not_split_the_history(read):
    claude = Claude()
    for turn in "abc":
        claude.user(turn)
        claude.reply(turn.upper())
    del claude.lines[2]
    [transcript] = read(claude.lines)
    assert words(transcript) == ["a", "A", "B", "c", "C"]


def test_claude_codes_sub_agent_among_the_main_lines(read):
    main, agent = Claude(), Claude(agent="a7")
    main.user("Delegate")
    main.reply("Done.")
    agent.user("Count lines")
    agent.reply("Three.")
    parent, child = read([main.lines[0], *agent.lines, main.lines[1]])
    assert (words(parent), words(child)) == (["Delegate", "Done."], ["Count lines", "Three."])
    assert (child.id, child.parent) == ("s1/a7", ("s1", "sub-agent", 0))


def test_codex_bills_each_reply_once_and_follows_a_rollback(read):
    codex = Codex()
    codex.say("user", "Start")
    codex.call("t1", "ls")
    codex.result("t1", "a.txt")
    codex.usage(100)
    codex.say("assistant", "Which way?")
    codex.lines.append(codex.lines[-2])
    codex.usage(150, 90)
    codex.line("compacted", message="We began.", replacement_history=[])
    codex.say("user", "Left")
    codex.say("assistant", "Went left.")
    codex.line("event_msg", type="thread_rolled_back", num_turns=1)
    codex.say("user", "Right")
    live, branch = read(codex.lines)
    assert {at: call.usage.input for at, call in live.calls.items()} == {1: 100, 3: 150}
    assert (words(live)[4:], words(branch)[4:]) == (["Right"], ["Left", "Went left."])
    assert (live.compactions, branch.parent) == (
        [ClientCompaction(4, "We began.", seconds=5)],
        ("c1", "branch", 4),
    )
    assert (live.request.model, live.request.fields["instructions"]) == ("gpt-5.4", "Be brief.")


def test_a_codex_sub_agent_starts_from_its_parents_compacted_history(read):
    codex = Codex("child", parent_thread_id="c1", forked_from_id="c1")
    codex.line("session_meta", id="c1")
    inherited = [{"type": "message", "role": "user", "content": "Start"}]
    codex.line("compacted", message="", replacement_history=inherited)
    codex.say("user", "Count lines")
    [transcript] = read(codex.lines)
    assert (transcript.id, transcript.parent) == ("child", ("c1", "sub-agent", 0))
    assert words(transcript) == ["Start", "Count lines"]


def test_pis_tree_compaction_and_instructions(read):
    compaction = {"id": "e", "parentId": "d", "summary": "We built.", "firstKeptEntryId": "d"}
    tools = [{"name": "bash", "parameters": {}}]
    live, branch = read(
        [
            *pi_lines(),
            pi_entry("x", "a", "assistant", [text("Can't.")]),
            {"type": "compaction", **compaction},
            pi_entry("f", "e", "system", "", sections={"rules": "Be brief."}, toolsAdded=tools),
            pi_entry("g", "f", "user", "Thanks"),
        ]
    )
    assert (words(live)[3:], live.compactions) == (
        ["Fixed.", "Thanks"],
        [ClientCompaction(4, "We built.", 3)],
    )
    assert (words(branch)[1:], branch.parent) == (["Can't."], ("p1", "branch", 1))
    assert live.calls[1].usage == Usage(130, 5, 100, 20)
    assert live.request.fields["system"] == "Be brief."
    assert [tool["name"] for tool in live.request.fields["tools"]] == ["bash"]


def test_gooses_request_log(read):
    body = {"model": "gpt-4o", "messages": plain_lines()[:3]}
    [transcript] = read([{"model_config": {}, "input": body}, {"data": None, "usage": {}}])
    assert json.loads(transcript.request.encode(transcript.request.entries)) == body
    assert not transcript.skipped


def goose_exchange(id, result):
    call = {"status": "success", "value": {"name": "shell", "arguments": {"command": "make"}}}
    return [
        ("assistant", [{"type": "toolRequest", "id": id, "toolCall": call}]),
        ("user", [{"type": "toolResponse", "id": id, "toolResult": result}]),
    ]


def test_gooses_database(tmp_path):
    for_the_user = {**text("pretty"), "annotations": {"audience": ["user"]}}
    hidden = {"userVisible": False}
    messages = [
        ("user", "Build it", {"agentVisible": False}),
        *goose_exchange("t1", {"status": "success", "value": [text("old"), for_the_user]}),
        *goose_exchange("t2", {"status": "success", "value": {"content": [text("new")]}}),
        *goose_exchange("t3", {"status": "error", "error": "no such tool"}),
        ("assistant", [{"type": "systemNotification", "msg": "Compacting"}]),
        ("user", "We built.", hidden),
        ("assistant", "Compacted. The previous message contains a summary of it.", hidden),
        ("user", "Build it", hidden),
        ("assistant", "Built."),
    ]
    with closing(goose_database(tmp_path / "sessions.db")) as db:
        goose_session(db, "g1", messages)
        goose_session(db, "g2", [("user", "Count")], "sub_agent", "g1")
        db.execute("INSERT INTO messages VALUES (NULL, 'g2', 'user', '[{', 0, NULL)")
    main, child = read_transcripts(tmp_path / "sessions.db")
    assert words(main)[::2] == ["Build it", "old", "new", "no such tool"]
    assert (words(main)[7:], main.compactions) == (
        ["Built."],
        [ClientCompaction(7, "We built.", seconds=2)],
    )
    assert [item.parts[0].failed for item in main.items()[2::2]] == [False, False, True]
    assert (main.request.model, main.times[0], main.skipped) == ("gpt-4o", START, {"damaged": 1})
    assert child.parent == ("g1", "sub-agent", 0)


def test_a_wal_database_is_read_in_full_and_left_as_it_was(tmp_path):
    folder = tmp_path / "odd ?#% name"
    path = folder / "sessions.db"

    def files():
        return {f.name: f.read_bytes() for f in folder.iterdir() if not f.name.endswith("-shm")}

    with closing(goose_database(path)) as db:
        goose_session(db, "g1", [("user", "Only in the log")])
        db.execute("BEGIN IMMEDIATE")
        goose_session(db, "g2", [("user", "Not committed")])
        before = files()
        assert list(map(words, read_transcripts(path))) == [["Only in the log"]]
        assert files() == before
    before = files()
    assert len(read_transcripts(path)) == 1
    assert (files(), list(folder.iterdir())) == (before, [path])

    (packed := tmp_path / "packed").write_bytes(gzip.compress(path.read_bytes()))
    assert words(read_transcripts(packed)[0]) == ["Only in the log"]


def rousseau_message(seconds, role, **block):
    kind = next(iter(block))
    return {"role": role, "content": [{"kind": kind, **block}], "created_at": stamp(seconds)}


@pytest.mark.parametrize("version", [1, 2])
def test_rousseaus_database(tmp_path, version):
    messages = [
        rousseau_message(0, "user", text="Build it"),
        rousseau_message(
            1, "assistant", tool_use={"id": "t", "name": "sh", "input": {"c": "make"}}
        ),
        rousseau_message(2, "user", tool_result={"tool_use_id": "t", "output": "ok"}),
        rousseau_message(9, "assistant", text="Built."),
    ]
    head = [rousseau_message(5, "user", text="We began.")]
    [transcript] = read_transcripts(rousseau_database(tmp_path / "db", version, messages, head, 1))
    assert words(transcript) == ["Build it", "sh make", "ok", "Built."]
    assert (transcript.title, transcript.times[3]) == ("Build", START + 9)
    assert transcript.compactions == ([ClientCompaction(3, "We began.", 1)] if version == 2 else [])


@pytest.mark.parametrize("form", ["database", "export"])
def test_opencodes_compaction_is_undone_and_its_sub_agent_linked(tmp_path, form):
    state = {"status": "error", "input": {"filePath": "b.txt"}, "error": "Not found"}
    messages = [
        *opencode_lines(),
        opencode_message(4, "user", {"type": "compaction", "tail_start_id": "msg_003"}),
        opencode_message(5, "assistant", text("We built."), summary=True),
        opencode_message(6, "user", {**text("Continue if you have next steps"), "synthetic": True}),
        opencode_message(7, "assistant", {"type": "tool", "tool": "read", "state": state}),
    ]
    exports = [
        {"info": {"id": "o1", "title": "Build"}, "messages": messages},
        {
            "info": {"id": "o2", "parentID": "o1"},
            "messages": [opencode_message(8, "user", text("Look"))],
        },
    ]
    if form == "database":
        path = opencode_database(tmp_path / "opencode.db", *exports)
    else:
        path = tmp_path / "export.json"
        path.write_text(f"Exporting session: ses_1\n{json.dumps(exports, indent=2)}")
    main, agent = read_transcripts(path)
    assert words(main)[1:] == ["bash make", "ok", "Fixed.", "read b.txt", "Not found"]
    assert main.items()[-1].parts[0].failed
    assert main.compactions == [ClientCompaction(4, "We built.", 3, seconds=30)]
    assert main.calls == dict.fromkeys(
        [1, 3, 4], RecordedCall(Usage(130, 7, 100, 20), "claude-opus-4-5")
    )
    assert (main.title, agent.parent, words(agent)) == ("Build", ("o1", "sub-agent", 0), ["Look"])


@pytest.mark.parametrize("form", ["$patch", "$set"])
def test_gemini_clis_compression_is_undone(read, form):
    *before, result, _, last = gemini_lines()
    summary = "<state_snapshot>We built.</state_snapshot>"
    new = [
        gemini_line(63, "user", [{"text": summary}]),
        gemini_line(64, "gemini", [{"text": "Got it."}]),
        gemini_line(65, "gemini", [{"functionCall": GEMINI_CALL}]),
    ]
    rewrite = {
        "$patch": [*new, {"$patch": {"removeIds": ["g1", "g2"]}}],
        "$set": [{"$set": {"messages": new}}],
    }
    [transcript] = read([*before, *rewrite[form], result, last])
    assert said(transcript) == said(read(gemini_lines())[0])
    assert transcript.compactions == [ClientCompaction(3, summary, 1, seconds=60)]
    call = RecordedCall(Usage(130, 7, 100), "gemini-2.5-pro")
    assert (transcript.calls, transcript.skipped) == ({1: call, 3: call}, {})


def test_gemini_clis_pruned_copies_do_not_replace_the_originals(read):
    pruned = {"functionResponse": {"id": "t1", "name": "shell", "response": {"output": "…"}}}
    copies = [
        gemini_line(91, "user", [{"text": "Fix the café's build"}]),
        gemini_line(92, "gemini", [{"functionCall": GEMINI_CALL}]),
        gemini_line(93, "user", [pruned]),
        gemini_line(94, "gemini", [{"text": "Fixed."}]),
        {"$patch": {"removeIds": ["g1", "g2", "g3", "g90"]}},
    ]
    rewound = [{"$rewindTo": "g94"}, gemini_line(95, "gemini", "No luck.", model="gemini-2.5-pro")]
    live, branch = read([*gemini_lines(), *copies, *rewound])
    assert (words(live)[2:], words(branch)[2:]) == (["ok", "No luck."], ["ok", "Fixed."])
    assert (live.compactions, branch.parent) == ([], ("e1", "branch", 3))


def test_gemini_clis_older_sessions_and_saved_chats(read):
    head, user, _, call, _, _, last = gemini_lines()
    messages = [user, gemini_line(0, "info", "Update available"), call, last]
    [older] = read([{**head, "messages": messages}])
    assert (said(older), older.skipped) == (said(read(gemini_lines())[0]), {})
    history = [json.loads(item.raw) for item in older.items()]
    assert history[2] == {"role": "user", "parts": [GEMINI_RESULT]}
    for saved in ([{"history": history}], [history], [{"contents": history}], history):
        assert said(read(saved)[0]) == said(older)


def test_clines_session_with_its_compaction_beside_it(tmp_path, cli):
    path = write_lines(tmp_path / "n1/n1.messages.json", cline_lines())
    state = {"version": 1, "source_message_count": 3}
    state["messages"] = [{"role": "user", "content": [text("We built.")]}]
    write_lines(tmp_path / "n1/n1.compaction.json", [state])
    [transcript] = read_transcripts(path)
    assert transcript.compactions == [ClientCompaction(3, "We built.")]
    assert transcript.calls[3] == RecordedCall(Usage(130, 5, 100), "claude-opus-4-5")
    assert len(json.loads(cli("import", path.parent, "--json").out)["new"]) == 1


def test_clines_usage_for_a_whole_turn_is_not_taken_for_one_call(read):
    [session] = cline_lines()
    del session["messages"][1]["metrics"]
    assert read([session])[0].calls == {}


def test_clines_task_takes_usage_and_truncation_from_beside_it(tmp_path):
    roles = ["user", "assistant"] * 4
    messages = [{"role": role, "content": [text(f"m{at}")]} for at, role in enumerate(roles)]
    usage = json.dumps({"tokensIn": 10, "tokensOut": 5, "cacheReads": 100, "cacheWrites": 20})
    events = [
        {"ts": (START + at) * 1000, "say": "api_req_started", "text": usage}
        | {"conversationHistoryIndex": at - 1}
        for at in (0, 2, 4, 6)
    ]
    events.append({"conversationHistoryIndex": 6, "conversationHistoryDeletedRange": [2, 3]})
    write_lines(tmp_path / "17/ui_messages.json", [events])
    write_lines(tmp_path / "17/task_metadata.json", [{"model_usage": [{"model_id": "gpt-5.4"}]}])
    [task] = read_transcripts(
        write_lines(tmp_path / "17/api_conversation_history.json", [messages])
    )
    assert (task.id, task.client, task.request.model) == ("17", "cline", "gpt-5.4")
    assert task.calls == dict.fromkeys([1, 3, 5, 7], RecordedCall(Usage(130, 5, 100, 20)))
    assert task.compactions == [ClientCompaction(7, "", 4, "m0\nm1", 0, truncation=True)]
    assert task.times[2] == START + 2


@pytest.mark.parametrize(
    ("about", "seconds"),
    [({"trigger": "auto"}, 62), ({"trigger": "manual"}, None), ({"durationMs": 45_000}, 45)],
)
def test_claude_codes_wait_leaves_out_the_tools_time_and_the_users(read, about, seconds):
    claude = Claude()
    claude.user("Build")
    claude.call("t1", "make")
    claude.clock += 300
    claude.result("t1", "ok")
    claude.clock += 60
    claude.compact("We built.", **about)
    claude.line("attachment", attachment={"type": "file", "content": {"text": "all: build"}})
    [compaction] = read(claude.lines)[0].compactions
    assert (compaction.seconds, compaction.also_kept) == (seconds, "all: build")
