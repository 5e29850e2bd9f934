"""goose. The environment beats its config.yaml."""

import shlex

from fanfold.proxy.clients.launch import RECALL, Launch
from fanfold.settings.foreign import goose_config_path, read_document


def wire(launch: Launch) -> None:
    path, environment = goose_config_path(), launch.environment
    config = read_document(path) if path.is_file() else {}
    # A host has no /v1, which goose adds itself.
    base_url = environment.get("OPENAI_BASE_URL", "").rstrip("/").removesuffix("/v1")
    for vendor, fallback in (("openai", base_url), ("anthropic", ""), ("openrouter", "")):
        name = f"{vendor.upper()}_HOST"
        own = environment.get(name) or fallback or config.get(name)
        environment[name] = launch.through(own, vendor)
    # It would rewrite old tool results, and each time the conversation would look new.
    environment.setdefault("GOOSE_TOOL_PAIR_SUMMARIZATION", "false")
    environment |= launch.recall_variables
    launch.arguments = launch.arguments or ["session"]
    if launch.arguments[0] in ("run", "session", "s"):
        launch.arguments[1:1] = ["--with-extension", shlex.join(RECALL)]
    launch.resume = "session --resume"
