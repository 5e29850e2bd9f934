"""How to set up each real agent, and a model's part in a task that takes several folds."""

import base64
import json
import re
from collections.abc import Callable
from dataclasses import dataclass

from support.replies import Call, Reply
from support.text import prose

NOTES = 40
TASK = "Read every note, and never delete one."


def note(number):
    return (
        f"{prose(700, number)}\nthe password of note {number} is plum{number}tree\n{prose(700)}\n"
    )


@dataclass
class Agent:
    name: str
    arguments: list[str]  # for one task without a terminal; the task comes last
    files: dict[str, str]  # in its user's home; $URL stands for the provider
    variables: dict[str, str]
    shell: Callable[[str], Call]
    recall: Callable[[dict], Call] | None
    finish: Reply | str = "All read."


class Model:
    """Reads notes until it has seen enough folds, recalls the first note, and stops."""

    def __init__(self, agent, provider, folds=3):
        self.agent, self.provider, self.folds = agent, provider, folds
        self.steps = []  # the task's requests, without titles and the like
        self.recalled = False

    def __call__(self, request):
        if '"tools"' not in json.dumps(request.json) or TASK not in request.text:
            return "A title"
        self.steps.append(request)
        if len(self.provider.folds) < self.folds and len(self.steps) <= NOTES:
            call = self.agent.shell(f"cat note{len(self.steps) - 1}.txt")
            return Reply("Reading on.", [call], thinking=f"Step {len(self.steps)}.")
        if self.agent.recall and not self.recalled:
            self.recalled = True
            handle = re.search(r"fold-\w+", request.fold)[0]
            return Reply(calls=[self.agent.recall({"handle": handle, "query": "plum0tree"})])
        return self.agent.finish


def _script(tool, arguments):
    return Call("exec", f"text(await tools.{tool}({json.dumps(arguments)}))")


CLAUDE = Agent(
    "claude",
    ["--allowedTools=Bash", "-p"],
    {".claude/settings.json": '{"env": {"ANTHROPIC_BASE_URL": "$URL"}}'},
    {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_AUTOUPDATER": "1"},
    lambda command: Call("Bash", {"command": command}),
    lambda arguments: Call("mcp__fanfold__recall", arguments),
)
CODEX_QUIET = """check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features = { plugins = false, apps = false }
"""
CODEX = Agent(
    "codex",
    ["exec", "-s", "workspace-write"],
    {".codex/config.toml": f'openai_base_url = "$URL/v1"\n{CODEX_QUIET}'},
    {"CODEX_API_KEY": "sk-made-up"},
    lambda command: _script("exec_command", {"cmd": command}),
    lambda arguments: _script("mcp__fanfold__recall", arguments),
)
_LOCAL = {
    "npm": "@ai-sdk/openai-compatible",
    "options": {"baseURL": "$URL/v1", "apiKey": "made-up"},
    "models": {"m": {"limit": {"context": 100_000, "output": 4000}}},
}
_SCHEMA = "https://opencode.ai/config.json"  # opencode itself writes it in if it is missing
_OFF = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")
OPENCODE = Agent(
    "opencode",
    ["run", "-m", "local/m"],
    {
        ".config/opencode/opencode.json": json.dumps(
            {"$schema": _SCHEMA, "share": "disabled", "provider": {"local": _LOCAL}}
        )
    },
    {
        **{f"OPENCODE_DISABLE_{feature}": "1" for feature in _OFF},
        "npm_config_offline": "true",
        "ANTHROPIC_BASE_URL": "$URL/v1",
    },
    lambda command: Call("bash", {"command": command, "description": "Read a note"}),
    lambda arguments: Call("fanfold_recall", arguments),
)
PI = Agent(
    "pi",
    ["--model", "local/m", "-p"],
    {
        ".pi/agent/models.json": """{"providers": {
            "local": {"baseUrl": "$URL/v1", "apiKey": "made-up", "api": "openai-completions",
                      "models": [{"id": "m"}]},  // on this machine
            "anthropic": {"baseUrl": "$URL"},
        }}"""
    },
    {"PI_OFFLINE": "1", "PI_TELEMETRY": "0"},
    lambda command: Call("bash", {"command": command}),
    lambda arguments: Call("mcp__fanfold__recall", arguments),
)
GEMINI = Agent(
    "gemini",
    ["--skip-trust", "--yolo", "--model", "gemini-3.8-flash", "-p"],
    {".gemini/settings.json": '{"privacy": {"usageStatisticsEnabled": false}}'},
    {"GEMINI_API_KEY": "made-up", "GOOGLE_GEMINI_BASE_URL": "$URL"},
    lambda command: Call("run_shell_command", {"command": command}),
    lambda arguments: Call("mcp_fanfold_recall", arguments),
)
MINI = Agent(
    "mini",
    ["-m", "openai/m", "-y", "--exit-immediately", "-t"],
    {".config/mini-swe-agent/.env": "MSWEA_CONFIGURED='true'\nOPENAI_BASE_URL='$URL/v1'\n"},
    {
        "MSWEA_COST_TRACKING": "ignore_errors",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    },
    lambda command: Call("bash", {"command": command}),
    None,
    Reply(calls=[Call("bash", {"command": "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"})]),
)


def token(**claims):
    parts = (base64.urlsafe_b64encode(json.dumps(part).encode()) for part in ({}, claims, "x"))
    return b".".join(part.rstrip(b"=") for part in parts).decode()


def name_upstreams(home, provider):
    home.mkdir()
    named = (f'{name} = "{provider.url}/{name}"' for name in ("anthropic", "openai", "chatgpt"))
    (home / "fanfold.toml").write_text("\n".join(["[upstreams]", *named]))
