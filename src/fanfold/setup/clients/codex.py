"""Sets Codex up in its config.toml, which its editor extension and its app read too."""

from pathlib import Path

from fanfold.errors import InputError
from fanfold.proxy.clients import Launch, codex
from fanfold.proxy.clients.launch import read_json
from fanfold.settings.reading import read_toml
from fanfold.setup.changes import SetKey
from fanfold.setup.plan import ClientPlan


def folder(launch: Launch) -> Path:
    return codex.user_file(launch).parent


def plan(plan: ClientPlan) -> None:
    launch, path = plan.launch, codex.user_file(plan.launch)
    layers = codex.read_files(launch)
    if not (redirected := codex.redirect(launch, layers)):
        provider = codex.setting(layers, "model_provider")
        raise InputError(f"its provider {provider} has no base_url in {path} to redirect")
    ((keys, url),) = redirected.items()
    if keys == ("openai_base_url",):  # any other provider names its own key
        login = read_json(folder(launch) / "auth.json")
        known = [launch.environment.get("CODEX_API_KEY"), login.get("OPENAI_API_KEY")]
        # A login's token keeps changing, so at a server of the user's it can't be checked.
        if not (login.get("tokens") and codex.setting(layers, *keys)):
            plan.check_keys(url, ["openai", "chatgpt"], known)
    server = plan.recall_server | codex.WITHOUT_PROMPT
    plan.changes += [SetKey(path, keys, url), SetKey(path, codex.RECALL_SERVER, server)]
    _note_profiles(plan)


def _note_profiles(plan: ClientPlan) -> None:
    for path in sorted(folder(plan.launch).glob("*.config.toml")):
        try:
            own_provider = read_toml(path).keys() & {"model_provider", "openai_base_url"}
        except InputError:  # Codex says so itself, if that profile is ever used
            continue
        if own_provider:
            name = path.name.removesuffix(".config.toml")
            plan.notes.append(
                f"the profile {name} has its own provider: use `fanfold run -- codex -p {name}`"
            )
