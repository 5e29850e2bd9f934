"""Sets goose up in its config.yaml, which its desktop app reads too. Variables override that."""

from pathlib import Path
from urllib.parse import urlsplit

from fanfold.proxy.clients import Launch, goose
from fanfold.settings.foreign import goose_config_path
from fanfold.setup.changes import AddItem, SetKey
from fanfold.setup.plan import ClientPlan

_VENDORS = ("openai", "anthropic", "openrouter")


def folder(launch: Launch) -> Path:
    return goose_config_path().parent


def plan(plan: ClientPlan) -> None:
    launch, path = plan.launch, goose_config_path()
    settings, environment = goose.read_files(launch), launch.environment
    in_use = environment.get("GOOSE_PROVIDER") or settings.get("active_provider")
    in_use = str(in_use or settings.get("GOOSE_PROVIDER") or "").lower()
    for vendor in _VENDORS:
        names = [f"{vendor.upper()}_HOST", *["OPENAI_BASE_URL"] * (vendor == "openai")]
        name = next((name for name in reversed(names) if settings.get(name)), names[0])
        own = settings.get(name)
        if name == "OPENAI_BASE_URL" and not (address := urlsplit(launch.checked_url(own))).path:
            own = address._replace(path="/v1").geturl()  # as goose reads a bare host
        plan.changes.append(SetKey(path, (name,), url := launch.proxied_url(own, vendor)))
        overriding = next(filter(environment.get, names), None)
        meant = {} if overriding else environment  # or they are for that other server
        key, headers = (meant.get(f"{vendor.upper()}_{n}") for n in ("API_KEY", "CUSTOM_HEADERS"))
        plan.check_keys(url, [vendor], [key], headers=headers)
        if overriding and vendor == in_use:
            plan.bypasses.append(
                f"{overriding} is set in this shell: move it to {path}, and run `fanfold on goose`"
            )
    if in_use and in_use not in _VENDORS:
        plan.bypasses.append(f"its provider is {in_use}: choose one of {', '.join(_VENDORS)}")
    goose.set_client_limit(launch, settings)
    command, arguments = plan.recall_server.values()
    server = {"type": "stdio", "name": "fanfold", "enabled": True, "cmd": command}
    plan.changes += [
        SetKey(path, ("extensions", "fanfold"), server | {"args": arguments, "timeout": 300}),
        # It would rewrite old tool results, and each time the conversation would look new.
        SetKey(path, ("GOOSE_TOOL_PAIR_SUMMARIZATION",), False, replace=False),
    ]
    if str(environment.get("GOOSE_MODE") or settings.get("GOOSE_MODE") or "auto") != "auto":
        rules = path.with_name("permission.yaml")
        none: dict[str, list[str]] = {"always_allow": [], "ask_before": [], "never_allow": []}
        plan.changes += [
            SetKey(rules, ("user",), none, replace=False),  # goose needs all three
            AddItem(rules, ("user", "always_allow"), "fanfold__recall"),
        ]
