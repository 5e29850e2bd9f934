"""The folds of real agents tell which files they read and how their commands ended."""

from dataclasses import replace

import pytest

from support import Call, Reply
from support.agents import CLAUDE, CODEX, TASK, Model
from support.doors import FANFOLD

pytestmark = pytest.mark.clients

SOURCE = "def vat(net):\n    return round(net * 0.19, 2)\n"
CHECK = "print('tax check: 2 of 7 rates are wrong')\nraise SystemExit(3)\n"
PATCH = "*** Begin Patch\\n*** Update File: tax.py\\n@@\\n-{}\\n+{}\\n*** End Patch"
OLD, NEW = "    return round(net * 0.19, 2)", "    return round(net * 0.21, 2)"
TOOLS = ["--allowedTools=Bash,Read,Edit", "-p"]
AGENTS = {
    "claude": replace(CLAUDE, arguments=TOOLS),
    "older claude": replace(CLAUDE, arguments=["--model", "claude-sonnet-4-5", *TOOLS]),
    "codex": CODEX,
}


def first_steps(agent, file):
    """A read, a command that fails, and an edit, each with the agent's own tool."""
    check = agent.shell("python3 check.py")
    if agent is CODEX:
        edit = Call("exec", f'text(await tools.apply_patch("{PATCH.format(OLD, NEW)}"))')
        return [agent.shell("sed -n 1,80p tax.py"), check, edit]
    path = {"file_path": str(file)}
    return [Call("Read", path), check, Call("Edit", path | {"old_string": OLD, "new_string": NEW})]


@pytest.mark.parametrize("name", AGENTS)
def test_a_fold_names_the_file_read_and_the_commands_outcome(start, provider, tmp_path, name):
    agent, file = AGENTS[name], tmp_path / "project" / "tax.py"
    file.write_text(SOURCE)
    file.with_name("check.py").write_text(CHECK)
    provider.script(*(Reply(calls=[call]) for call in first_steps(agent, file)))
    provider.default = Model(replace(agent, recall=None), provider, folds=1)
    start(agent, *FANFOLD, "run", "--budget", "24000", "--", agent.name, *agent.arguments, TASK)
    assert NEW in file.read_text()
    (fold,) = provider.folds
    assert "Read tax.py" in fold.replace(f"{file.parent}/", "")
    assert "$ python3 check.py → exit 3: tax check: 2 of 7 rates are wrong" in fold
    assert OLD not in fold
    assert not any(wrapper in fold for wrapper in ("chunk_id", "tools.exec", "total_tokens"))
