"""Reads the settings of goose, rousseau-agent and agentsfleet as fanfold's own."""

import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from fanfold.errors import InputError, why_unreadable
from fanfold.settings.providers import PROVIDERS
from fanfold.settings.reading import read_text, read_value
from fanfold.settings.schema import fields

GOOSE = {
    "GOOSE_AUTO_COMPACT_THRESHOLD": "threshold",
    "GOOSE_CONTEXT_STRATEGY": "strategy",
    "GOOSE_MAX_TURNS": "max_turns",
    "GOOSE_CONTEXT_LIMIT": "context_limit",
    "GOOSE_LEAD_MODEL": "lead_model",
    "GOOSE_LEAD_CONTEXT_LIMIT": "lead_context_limit",
    "GOOSE_WORKER_MODEL": "worker_model",
    "GOOSE_WORKER_CONTEXT_LIMIT": "worker_context_limit",
    "GOOSE_PLANNER_MODEL": "planner_model",
    "GOOSE_PLANNER_CONTEXT_LIMIT": "planner_context_limit",
    "GOOSE_PROVIDER": "provider",
    "GOOSE_MODEL": "model",
}
ROUSSEAU = {
    "enabled": "enabled",
    "trigger_messages": "trigger_messages",
    "keep_recent": "keep_recent",
    "prompt": "summary.prompt",
}
AGENTSFLEET = {"context_cap_tokens": "context_cap", "stage_chunk_threshold": "threshold"}

_NO_EQUIVALENT = "fanfold has no such setting"
_ASSIGNMENT = re.compile(r"(?:export\s+)?([A-Za-z_]\w*)=(.*)")


class Translation(msgspec.Struct):
    preset: str
    values: dict[str, Any] = {}  # by fanfold's name; None asks for the preset's value
    keys: dict[str, str] = {}  # the other tool's name for each
    left: dict[str, str] = {}  # its keys that were not translated, and why

    def take(self, key: str, name: str, value: Any) -> None:
        if isinstance(value, dict | list):
            raise InputError(f"{key} must be a single value")
        self.values[name] = None if _blank(value) else read_value(key, fields()[name].read, value)
        self.keys[name] = key


def translate_file(path: Path) -> Translation:
    """Translate a file of any of the three tools: YAML, JSON, front matter or shell variables."""
    document = read_document(path)
    try:
        if "x-agentsfleet" in document or "x-agentsfleet" in _as_table(document.get("config")):
            return from_agentsfleet(document if "x-agentsfleet" in document else document["config"])
        if any(key.upper().startswith("GOOSE_") or key == "active_provider" for key in document):
            return from_goose(document, {})
        if isinstance(document.get("agent"), dict) or "agent.compression" in document:
            return from_rousseau(document)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    raise InputError(
        f"{path} has no settings of goose (GOOSE_*), rousseau (agent.compression) "
        "or agentsfleet (x-agentsfleet)"
    )


def from_goose(config: Mapping[str, Any], environment: Mapping[str, str]) -> Translation:
    """goose's own order holds: a variable beats its config.yaml."""
    written = {key.upper() if key.upper() in GOOSE else key: value for key, value in config.items()}
    if active := written.pop("active_provider", None):
        written["GOOSE_PROVIDER"] = active
    given = {key: value for key, value in environment.items() if not _blank(value)}
    provider = given.get("GOOSE_PROVIDER", written.get("GOOSE_PROVIDER"))
    provider = provider.strip().lower() if isinstance(provider, str) else ""
    if model := _as_table(_as_table(written.get("providers")).get(provider)).get("model"):
        written["GOOSE_MODEL"] = model
        del written["providers"]

    result = Translation("goose", left={key: _NO_EQUIVALENT for key in written if key not in GOOSE})
    written |= given
    if provider and (reason := _why_not(provider, written)):
        result.left["GOOSE_PROVIDER"] = f"{reason}; set upstream to its URL"
    for key, name in GOOSE.items():
        if not _blank(written.get(key)) and key not in result.left:
            result.take(key, name, written[key])
    return result


def from_rousseau(config: Mapping[str, Any]) -> Translation:
    result = Translation("rousseau")
    section = {"enabled": False} | _section(config, ("agent", "compression"), result)
    if _blank(section["enabled"]):
        section["enabled"] = False
    _take_all(section, "agent.compression", ROUSSEAU, result)
    return result


def from_agentsfleet(config: Mapping[str, Any]) -> Translation:
    result = Translation("agentsfleet")
    section = _section(config, ("x-agentsfleet", "context"), result)
    _take_all(section, "x-agentsfleet.context", AGENTSFLEET, result)
    return result


def goose_config_path() -> Path:
    if (root := Path(os.environ.get("GOOSE_PATH_ROOT", ""))).is_absolute():
        return root / "config" / "config.yaml"
    if sys.platform == "win32":
        return Path(os.environ.get("APPDATA", ""), "Block", "goose", "config", "config.yaml")
    folder = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return Path(folder, "goose", "config.yaml")


def read_document(path: Path) -> dict[str, Any]:
    import yaml

    text = read_text(path).replace("\r\n", "\n")
    lines = [line.strip() for line in text.split("\n")]
    lines = [line for line in lines if line and not line.startswith("#")]
    try:
        if lines and _ASSIGNMENT.fullmatch(lines[0]):
            return _variables(lines)
        if text.lstrip().startswith("{"):
            document = msgspec.json.decode(text)
        elif path.suffix.lower() == ".md":
            document = yaml.safe_load(text.lstrip().partition("\n---")[0])
        else:
            document = yaml.safe_load(text)
    except yaml.MarkedYAMLError as error:  # its full text would quote the line, keys and all
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{path} is not valid YAML: line {line}: {error.problem}") from error
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"can't read {path}: {why_unreadable(error)}") from error
    return _as_table(document)


def _variables(lines: list[str]) -> dict[str, Any]:
    import shlex

    matches = filter(None, map(_ASSIGNMENT.fullmatch, lines))
    return {match[1]: " ".join(shlex.split(match[2], comments=True)) for match in matches}


def _why_not(provider: str, written: Mapping[str, Any]) -> str | None:
    """A key meant for a gateway must not go to the provider that the gateway imitates."""
    if provider not in PROVIDERS:
        return "fanfold doesn't know this provider's address"
    usual = PROVIDERS[provider].split("/")[2]
    for key in (f"{provider.upper()}_HOST", f"{provider.upper()}_BASE_URL"):
        if isinstance(address := written.get(key), str) and address.strip():
            host = address.strip().split("://")[-1].split("/")[0].replace("localhost", "127.0.0.1")
            if host not in (usual, usual.partition(":")[0]):
                return f"{key} moves it"
    return None


def _section(
    config: Mapping[str, Any], path: tuple[str, ...], result: Translation
) -> dict[str, Any]:
    """The table at a path. Whatever stands beside it on the way is noted as left out."""
    table = dict(config)
    if ".".join(path) in table:
        path = (".".join(path),)
    for depth, step in enumerate(path):
        result.left |= {".".join((*path[:depth], k)): _NO_EQUIVALENT for k in table if k != step}
        if not isinstance(table.get(step), dict | None):
            raise InputError(f"{'.'.join(path[: depth + 1])} must be a table of settings")
        table = _as_table(table.get(step))
    return table


def _take_all(
    section: Mapping[str, Any], prefix: str, names: Mapping[str, str], result: Translation
) -> None:
    for key, value in section.items():
        if key not in names:
            result.left[f"{prefix}.{key}"] = _NO_EQUIVALENT
        else:
            default = key != "enabled" and means_default(value)
            result.take(f"{prefix}.{key}", names[key], None if default else value)


def means_default(value: Any) -> bool:
    return isinstance(value, str | int | float) and bool(
        re.fullmatch(r"auto|0(\.0*)?", str(value).strip().lower())
    )


def _blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def _as_table(value: Any) -> dict[str, Any]:
    return {str(key): item for key, item in value.items()} if isinstance(value, dict) else {}
