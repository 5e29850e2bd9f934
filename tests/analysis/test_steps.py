"""What a call did, and how it ended."""

import json
import random

import pytest

from fanfold.folding.analysis.client_patterns import wrappers
from fanfold.folding.analysis.file_text import as_shown
from fanfold.folding.analysis.outcomes import outcome_of
from fanfold.folding.analysis.passage_store import PassageStore
from fanfold.folding.analysis.tool_calls import steps_in_text, steps_of
from fanfold.items import Part

PATCH = "*** Begin Patch\n*** Update File: a.py\n@@\n-x = 1\n+x = 2\n*** End Patch"


def steps(tool, output="", /, **arguments):
    return steps_of(Part("call", json.dumps(arguments), "1", tool), Part("result", output, "1"))


def script(source, *printed, state="completed"):
    output = "\n".join([f"Script {state}\nWall time 0.1 seconds\nOutput:\n", *printed])
    return steps_of(Part("call", source, "1", "exec"), Part("result", output, "1"))


def ran(output, **fields):
    fields = fields or {"exit_code": 0}
    return json.dumps({"chunk_id": "1f", **fields, "output": output}, separators=(",", ":"))


def files(steps):
    return {action.reads: outcome.text for action, outcome in steps if action.reads}


@pytest.mark.parametrize(
    "wrapper", wrappers.HEADERS + wrappers.FOOTERS, ids=lambda w: w.example[:30]
)
def test_a_wrapper_is_taken_off(wrapper):
    text = outcome_of(wrapper.kinds[0], wrapper.example.replace("…", "the output")).text
    assert wrapper.pattern.search(wrapper.example)
    assert text.removesuffix("Command aborted") == "the output" * ("…" in wrapper.example)


@pytest.mark.parametrize("client", wrappers.TRUNCATIONS)
def test_what_a_client_cut_out_of_a_file_is_a_gap(client):
    assert as_shown(f"one\n{wrappers.TRUNCATIONS[client][1]}\ntwo") == "one\n[…]\ntwo"


@pytest.mark.parametrize(
    ("tool", "output", "code", "running"),
    [
        ("Bash", "Exit code 3\nx", 3, ""),
        ("Bash", "the child left with exit code 3", None, ""),
        ("Bash", "Command running in background with ID: x", None, "x"),
        ("Bash", "Command did not end and was moved to the background (ID: b7). Wait.", None, "b7"),
        ("Agent", "Async agent launched successfully.\nagentId: a7 (internal)", None, "a7"),
        ("spawn_agent", '{"task_name":"/root/look"}', None, "/root/look"),
        ("bash", "x\n\nCommand exited with code 3", 3, ""),
        ("bash", '{\n  "returncode": 2,\n  "output": "no"\n}', 2, ""),
        (
            "shell",
            "Chunk ID: 1\nWall time: 1\nProcess running with session ID 9\nOutput:\n",
            None,
            "9",
        ),
        ("shell", "Exit code: 0\nWall time: 1\nOutput:\nExit code 3", 0, ""),
        ("fetch", "Command running in background with ID: x", None, ""),
        ("fetch", "Exit code 3", None, ""),
        ("Monitor", "Monitor started (task m4, timeout 300s).", None, "m4"),
        ("start_process", "Process started with PID 7701", None, "7701"),
        ("bash", "Process started with PID 7701", None, ""),
    ],
)
def test_how_a_call_ended(tool, output, code, running):
    ((_, outcome),) = steps(tool, output, command="make")
    assert (outcome.exit_code, outcome.running, outcome.failed) == (code, running, bool(code))


def test_a_wait_names_its_work_and_says_whether_it_goes_on():
    ((action, outcome),) = steps("TaskOutput", "<status>running</status>", task_id="b7")
    assert (action.kind, action.task, outcome.running) == ("wait", "b7", "b7")
    ((action, outcome),) = script("text(await tools.write_stdin({session_id: 9}))", ran("ok"))
    assert (action.task, outcome) == ("9", ("ok", False, 0, ""))


@pytest.mark.parametrize(
    ("tool", "arguments", "effect"),
    [
        ("send_email", {}, True),
        ("mcp__linear__update_issue", {}, True),
        ("frobnicate", {}, True),
        ("find_or_create_user", {}, True),
        ("check_in", {}, True),
        ("update_plan", {"plan": "Gold"}, True),
        ("http", {"method": "POST"}, True),
        ("query", {"sql": "DELETE FROM users"}, True),
        ("query", {"sql": "SELECT 1"}, False),
        ("get_order_details", {}, False),
        ("slack_search_messages", {}, False),
        ("git_log", {}, False),
        ("log_search", {}, False),
        ("log_expense", {}, True),
        ("purge_logs", {}, True),
        ("search_and_replace_records", {}, True),
        ("check_payment", {"action": "cancel"}, True),
        ("calendar", {"action": "list"}, False),
        ("fetch", {"url": "x", "options": {"method": "POST"}}, True),
        ("run_query", {"statement": "WITH old AS (SELECT 1) DELETE FROM users"}, True),
        ("graphql_query", {"query": "mutation { close(id: 1) }"}, True),
        ("web_search", {"query": "how to delete from a list"}, False),
        ("run_python", {"code": "requests.post(url)"}, True),
        ("update_plan", {"plan": []}, False),
    ],
)
def test_a_tool_has_an_effect_unless_it_reads_as_a_look_up(tool, arguments, effect):
    assert steps(tool, "Done.", **arguments)[0][0].effect == effect


@pytest.mark.parametrize(
    "command",
    [
        "gh pr create --title x",
        "git add -A && git commit -m \"$(cat <<'EOF'\nIt's done\nEOF\n)\"",
        "git -C app push",
        "gh api repos/a/b/issues -f title=x",
        "curl -X DELETE https://example.com/1",
        "sudo rm -rf build",
        "kubectl -n shop apply -f a.yaml",
        "aws s3 cp a s3://b",
        "npm publish",
        "url=$(gh pr create --fill); echo $url",
        "python - <<'EOF'\nsmtplib.SMTP('mail').sendmail(me, you, text)\nEOF",
        "./deploy.sh -e production",
        "make deploy-latest",
        "npx vercel --prod",
        "alembic upgrade head",
        "psql -f cleanup.sql",
        "mongosh --eval 'db.users.deleteMany({})'",
        "./scripts/deploy.sh prod",
        "bash -lc 'make release'",
        "psql -c 'drop table users'",
    ],
)
def test_a_command_with_an_effect(command):
    assert steps("bash", command=command)[0][0].effect


@pytest.mark.parametrize(
    "command",
    [
        "gh pr view 3",
        "sha=$(git rev-parse HEAD)",
        "python -c 'print(release)'",
        "git push --dry-run",
        "git log --grep 'git push'",
        "echo 'rm -rf /; git push'",
        "cat > deploy.sh <<'EOF'\ngit push\nEOF",
        "gh api graphql -f query='{ viewer { login } }'",
        "pytest tests/test_deploy.py",
        "cat deploy.sh",
        "kubectl get pods",
        "rm /tmp/scratch.txt",
    ],
)
def test_a_command_without_one(command):
    assert not steps("bash", command=command)[0][0].effect


@pytest.mark.parametrize(
    ("command", "output", "read"),
    [
        ("cat a.go", "1\tone\n2\ttwo\n", {"a.go": "1\tone\n2\ttwo"}),
        ("cd src && head -n 50 a.go", "one\n", {"src/a.go": "one"}),
        ("nl -ba a.go | sed -n '7,8p'", "  7\tx\n  8\ty\n", {"a.go": "[…]\nx\ny\n[…]"}),
        ("sed -n '1p;5p' a.go", "x\ny\n", {"a.go": "x\n[…]\ny\n[…]"}),
        ("sed -n 1,2p a; sed -n 1p b", "x\ny\nz\n", {"a": "x\ny\n[…]", "b": "z\n[…]"}),
        ("cat a; echo '== b'; cat b", "x\n== b\ny\n", {"a": "x", "b": "y"}),
        ("ls; echo '== b'; cat b", "b\n== b\ny\n", {"b": "y"}),
        ("nl -ba a; nl -ba b", " 1\tx\n 1\ty\n", {"a": "x", "b": "y"}),
        ("sed -n 1,9p a; sed -n 1,9p b", "x\ny\nz\n", {}),
        ("cat a; echo ---; cat b", "---\nx\n---\ny\n", {}),
        ("cat a b", "x\ny\n", {}),
        ("cat a | grep x", "x\n", {}),
        ("cat a > b", "", {}),
        ("cat a; sed -i s/x/y/ a", "x\n", {}),
        ("git show HEAD:a | head", "x\n", {}),
        ("nl -ba a | sed -n 1,9p", "nl: a: No such file or directory\n", {}),
    ],
)
def test_output_is_a_files_text_only_where_that_is_certain(command, output, read):
    assert files(steps("bash", output, command=command)) == read


def test_a_script_has_a_step_for_each_call():
    source = f"""// tools.exec_command({{cmd: "rm -rf /"}})
        const patch = {json.dumps(PATCH)};
        text(await tools.apply_patch(patch));
        const all = await Promise.all([
            tools.exec_command({{cmd: 'cat a.py', workdir: "/app"}}),
            tools.exec_command({{"cmd": `make test`, yield_time_ms: 10 * 1000}}),
        ]);
        all.forEach((result) => text(result));"""
    edit, read, test = script(source, "{}", ran('x = "2"\n'), ran("1 failed", exit_code=2))
    assert edit[0].changes[0][:3] == ("a.py", "x = 1", "x = 2") and not edit[1].failed
    assert files([read]) == {"/app/a.py": 'x = "2"'}
    assert (test[0].command, test[1]) == ("make test", ("1 failed", True, 2, ""))


@pytest.mark.parametrize(
    ("printing", "read"),
    [("text(r.output)", {"a.py": "x"}), ("text(r.output.slice(9))", {}), ('text("x")', {})],
)
def test_what_a_script_made_of_a_file_is_not_the_file(printing, read):
    source = f'const r = await tools.exec_command({{cmd: "cat a.py"}}); {printing}'
    assert files(script(source, "x\n")) == read


def test_a_script_that_fails_or_goes_on():
    patch = f"text(await tools.apply_patch({json.dumps(PATCH)}))"
    ((_, outcome),) = script(patch, "Script error:\napply_patch failed", state="failed")
    assert outcome.failed and "apply_patch failed" in outcome.text
    make = 'text(await tools.exec_command({cmd: "make"}))'
    assert script(make, ran("a", session_id=56))[0][1] == ("a", False, None, "56")
    assert script(make, state="running with cell ID 11")[0][1].running == "11"
    ((action, _),) = script(f"{make}; {patch}", "Script error:\nno", state="failed")
    assert (action.changes, action.writes) == ((), ("a.py",))


def test_a_result_that_was_cut_inside_an_escape_is_still_read():
    cut = ran("one\ntwo\nfour\nfive\n").replace("two\\nfour", "two\\…9 tokens truncated…our")
    source = 'text(await tools.exec_command({cmd: "cat a"}))'
    assert files(script(source, cut)) == {"a": "one\n[…]\nfive"}


def test_a_plan_inside_a_script_is_decoded():
    source = "await tools.update_plan({plan: [{step: 'Fix it', status: 'pending'}]})"
    ((action, _),) = script(source)
    assert action.kind == "todo"
    assert action.arguments == {"plan": [{"step": "Fix it", "status": "pending"}]}


@pytest.mark.parametrize(
    ("reply", "output"),
    [
        ("Look.\n```bash\ncat a.py\n```", "<returncode>0</returncode>\n<output>\nx = 1\n</output>"),
        ("Look.\n```\ncat a.py\n```", "OBSERVATION:\nx = 1"),
        ("<read_file>\n<path>a.py</path>\n</read_file>", "[read_file for 'a.py'] Result:\nx = 1"),
        (
            "<read_file>\n<args><file><path>a.py</path></file></args>\n</read_file>",
            "[read_file for 'a.py'] Result:\n<files>\n<file><path>a.py</path>\n"
            '<content lines="1-1">\n1 | x = 1\n</content>\n</file>\n</files>',
        ),
        (
            "<function=str_replace_editor>\n<parameter=command>view</parameter>\n"
            "<parameter=path>a.py</parameter>\n</function>",
            "EXECUTION RESULT of [str_replace_editor]:\n"
            "Here's the result of running `cat -n` on a.py:\n     1\tx = 1\n",
        ),
    ],
)
def test_an_agent_without_native_tools_reads_a_file(reply, output):
    assert files(steps_in_text(reply, output)) == {"a.py": "x = 1"}


def test_clines_edit_is_what_was_saved():
    diff = "------- SEARCH\nx = 1\n=======\nx = 2\n+++++++ REPLACE"
    reply = f"<replace_in_file>\n<path>a.py</path>\n<diff>\n{diff}\n</diff>\n</replace_in_file>"
    heading = "[replace_in_file for 'a.py'] Result:\n"
    saved = 'Saved.\n<final_file_content path="a.py">\nx = 2  # two\n</final_file_content>'
    assert steps_in_text(reply, heading)[0][0].changes[0][:3] == ("a.py", "x = 1\n", "x = 2\n")
    assert steps_in_text(reply, heading + saved)[0][0].changes[0][1:3] == (None, "x = 2  # two")
    assert steps_in_text(reply, f"{heading}The user denied this operation.")[0][1].failed


@pytest.mark.parametrize(
    ("previous", "output", "command"),
    [
        ("<bash-input>git pull</bash-input>", "<bash-stdout>ok</bash-stdout>", "git pull"),
        ("", "<user_shell_command>\n<command>\ngit pull\n</command>\n<result>ok", "git pull"),
        ("", "Ran `git pull`\n```\nok\n```", "git pull"),
        ("Try:\n```bash\ncat a.py\n```", '<teammate-message teammate_id="ann">Done.', ""),
    ],
)
def test_output_in_the_user_role_belongs_to_what_was_really_run(previous, output, command):
    ((action, _),) = steps_in_text(previous, output)
    assert (action.command, action.reads) == (command, "")


@pytest.mark.parametrize(
    ("tool", "name"),
    [("update_todo_list", "todos"), ("todo__todo_write", "content"), ("ls", "task_progress")],
)
def test_a_checklist_is_a_to_do_list(tool, name):
    action, _ = steps(tool, **{name: "- [x] Look\n- [ ] Fix"})[0]
    assert [todo["status"] for todo in action.arguments["todos"]] == ["completed", "pending"]


@pytest.mark.parametrize("seed", range(8))
def test_any_call_and_any_result_make_steps(seed):
    rng = random.Random(seed)
    pieces = [
        *"()[]{}'\"`\\$*|&;<>\n.,:=-    ", "''", "<<EOF", "EOF", "-c", "-n", "-e", "a.py", "git ",
        "checkout ", "sed -i ", "cat ", "cp ", "rm ", "bash ", "find -exec ", "cd ", "xargs ",
        "python ", "apply_patch ", "tools.exec_command(", "tools.apply_patch(", "const a = ", "cmd",
        "String.raw", ".join(", "\\ud800", "Script error:\n", "1\t", "head ", "echo ",
        PATCH, ran("x"),
    ]  # fmt: skip
    store = PassageStore()
    for position in range(400):
        text, output = ("".join(rng.choices(pieces, k=rng.randrange(14))) for _ in "ab")
        odd = rng.choice([text, [text], {"a": None}, 3, None])
        for step in (
            *script(text, output),
            *steps("bash", output, command=text),
            *steps("edit", output, path=text, edits=odd, old=odd, new=text),
            *steps("read", output, path="a.py", offset=odd, limit=odd),
            *steps_in_text(f"```sh\n{text}\n```", output),
        ):
            store.apply(position, *step)
            assert isinstance(step[1].text, str)
