"""Sets Gemini CLI up in its settings.json, by an override of each request's base URL.

Its .env file would not do: any project's own hides it, and it counts only in a trusted folder.
"""

from contextlib import chdir
from pathlib import Path

from fanfold.dialects.values import nested
from fanfold.errors import InputError
from fanfold.proxy.clients import Launch, gemini
from fanfold.proxy.clients.launch import read_json
from fanfold.setup.changes import AddItem, SetKey
from fanfold.setup.plan import ClientPlan

_OVERRIDES = ("modelConfigs", "customOverrides")


def folder(launch: Launch) -> Path:
    return gemini.user_home(launch) / ".gemini"


def plan(plan: ClientPlan) -> None:
    launch, path = plan.launch, folder(plan.launch).absolute() / "settings.json"
    with chdir(Path.home()):  # away from any project's files
        start = gemini.read_start(launch)
    if start.obstacle:
        raise InputError(start.obstacle)
    url, variables = start.proxied_url(launch, start.url_variable), start.variables
    keys = [variables.get(name) for name in ("GEMINI_API_KEY", "GOOGLE_API_KEY")]
    own = start.url_variable in variables
    headers = variables.get("GEMINI_CLI_CUSTOM_HEADERS")
    plan.check_keys(url, ["gemini"], keys, headers=headers, from_variable=own, at_vendor=not own)
    options = {"httpOptions": {"baseUrl": f"${{{gemini.RUN_VARIABLE}:-{url}}}"}}
    # An override can't match everything. The second is for sub-agents, which have other scopes.
    for match in ({"overrideScope": "core"}, {"model": "base"}):
        override = {"match": match, "modelConfig": {"generateContentConfig": options}}
        plan.changes.append(AddItem(path, _OVERRIDES, override))
    server = plan.recall_server | {"trust": True}
    plan.changes.append(SetKey(path, ("mcpServers", "fanfold"), server))
    project = Path(".gemini/settings.json")
    if project.absolute() != path and nested(read_json(project), *_OVERRIDES) is not None:
        plan.bypasses.append(
            f"in this folder, {project} sets {_OVERRIDES[1]}: use `fanfold run -- gemini` here"
        )
