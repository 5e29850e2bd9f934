"""Sets Claude Code up in its user settings, which its editor extensions read too."""

import json
from pathlib import Path

from fanfold.dialects import Json
from fanfold.dialects.values import nested
from fanfold.errors import InputError
from fanfold.plugins.files import claude_plugin, status_line
from fanfold.proxy.clients import Launch, claude
from fanfold.proxy.clients.claude_policy import (
    PLUGIN_SKIPPED,
    find_policy,
    in_organisation,
    is_managed,
    machine_settings,
    read_state,
)
from fanfold.setup.changes import AddFile, AddItem, SetKey
from fanfold.setup.files import read_file
from fanfold.setup.plan import ClientPlan

_URL = "ANTHROPIC_BASE_URL"
_KEYS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")
_CLOUDS = tuple(f"CLAUDE_CODE_USE_{cloud}" for cloud in ("BEDROCK", "VERTEX", "FOUNDRY"))


def folder(launch: Launch) -> Path:
    return claude.user_file(launch).parent


def plan(plan: ClientPlan) -> None:
    launch, path = plan.launch, claude.user_file(plan.launch)
    launch.arguments = ["--setting-sources", "user"]
    state = read_state(claude.state_file(launch))
    files = [claude.read_files(launch)[path], {"env": state.get("env")}]
    _check_plain_json(path)
    # A variable in this shell doesn't keep them from an editor's Claude Code.
    can_be_managed = not claude.first_value(files, "env", _URL)
    policy = find_policy(launch, state) if can_be_managed else None
    # Behind the proxy it would never hear of an organisation's first settings, either.
    at_stake = (policy or {}) if can_be_managed and in_organisation(state) else policy
    obstacle = _obstacle(plan, [*files, {"env": launch.environment}], at_stake)
    if proxied := plan.recorded.proxy and not obstacle:
        _redirect(plan, files, state, policy)
        _find_bypasses(plan, path)
        if can_be_managed:
            plan.notes.append("behind a proxy it has no Remote Control: --no-proxy keeps that")
        if can_be_managed and not plan.recorded.gave_up_managed:
            plan.recorded.login_file = str(claude.state_file(launch).absolute())
    elif is_managed(policy):
        raise InputError(f"{PLUGIN_SKIPPED}, and {obstacle or 'the proxy is off: add --proxy'}")
    plan.notes += filter(None, [obstacle, launch.warning])

    for kind, rules in claude.added_rules(policy if proxied else None).items():
        plan.changes += [AddItem(path, ("permissions", kind), rule) for rule in rules]
    line = status_line(plan.hookup())
    if claude.first_value(files, "statusLine") not in (None, line):
        plan.notes.append(
            "your own status line stays. To add fanfold's to it, pipe the JSON that it gets "
            f"to `{line['command']}`"
        )
    server = {"type": "stdio", **plan.recall_server, "alwaysLoad": True}
    plan.changes += [
        SetKey(path, ("statusLine",), line, replace=False),
        SetKey(claude.state_file(launch), ("mcpServers", "fanfold"), server),
    ]
    for name, content in claude_plugin(plan.hookup(), supplies_folds=not proxied).items():
        plan.changes.append(AddFile(folder(launch) / "skills/fanfold" / name, content))


def _check_plain_json(path: Path) -> None:
    try:
        json.loads((read_file(path) or "").removeprefix("\ufeff").strip() or "{}")
    except json.JSONDecodeError as error:
        raise InputError(
            f"Claude Code ignores all of {path}, which has a comment or a trailing comma "
            f"near line {error.lineno}: take it out"
        ) from error


def _obstacle(plan: ClientPlan, layers: list[Json], policy: Json | None) -> str:
    """Why its base URL has to stay, if it does."""
    for name in _CLOUDS:
        if claude.first_value(layers, "env", name) not in (None, "0", "false"):
            return f"{name} is set, and that provider's requests can't go through fanfold"
    for path, managed in machine_settings().items():
        if nested(managed, "env", _URL) or managed.get("allowedProviders"):
            return f"{path} fixes its provider"
    if policy is not None and not plan.recorded.gave_up_managed:
        return f"{claude.policy_warning(policy)} To accept that, add --give-up-managed-settings"
    return ""


def _redirect(plan: ClientPlan, files: list[Json], state: Json, policy: Json | None) -> None:
    launch, path = plan.launch, claude.user_file(plan.launch)
    layers = [*files, {"env": launch.environment}]
    variables = claude.redirect(launch, layers, policy)
    plan.changes += [SetKey(path, ("env", name), value) for name, value in variables.items()]
    in_file = claude.first_value(files, "env", _URL)
    if not (in_file and claude.first_value(files, "apiKeyHelper")):  # whose keys keep changing
        keys = [claude.first_value([*layers, policy or {}], "env", name) for name in _KEYS]
        keys.append(state.get("primaryApiKey"))
        from_variable = not in_file and bool(launch.environment.get(_URL))
        headers = claude.first_value(layers, "env", "ANTHROPIC_CUSTOM_HEADERS")
        plan.check_keys(
            variables[_URL], ["anthropic"], keys, headers=headers, from_variable=from_variable
        )


def _find_bypasses(plan: ClientPlan, user_file: Path) -> None:
    plan.launch.arguments = ["--setting-sources", "project,local"]
    try:
        files = claude.read_files(plan.launch)
    except InputError:  # a project's broken file is no reason to refuse the user's set-up
        return
    for path, settings in files.items():
        names = [name for name in (_URL, *_CLOUDS) if nested(settings, "env", name)]
        if names and path.absolute() != user_file:
            plan.bypasses.append(
                f"in this folder, {path} sets {names[0]}: use `fanfold run -- claude` here"
            )
