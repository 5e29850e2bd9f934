"""Gathers the settings from arguments, variables, the file and the preset, in that order."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from fanfold.errors import InputError
from fanfold.paths import settings_path
from fanfold.settings.presets import PRESETS
from fanfold.settings.reading import check, read_toml, suggestion
from fanfold.settings.schema import (
    GIVEN,
    Layer,
    ModelSettings,
    Settings,
    Source,
    fields,
    variable_for,
)

Found = dict[str, tuple[Any, Source]]

_KEY_SETTINGS = ("key_variable", "summary.key_variable")
# Not settings: the home, what `run` tells its client, switches for tests, and what Kubernetes sets
# for a service "fanfold".
_OTHER_VARIABLES = re.compile(
    r"FANFOLD_(HOME$|HOOKUP$|GEMINI_URL$|TEST_|(\w+_)?(SERVICE_(HOST|PORT)|PORT($|_\d)))"
)


def load_settings(**given: Any) -> Settings:
    """The effective settings, or an InputError that names a wrong or unknown one.

    A nested setting is given as `summary={"words": 200}`, as `summary_words=200` or by its
    dotted name. None means not given.
    """
    return load_for_project(None, given)


def load_for_project(file: Path | None, given: Mapping[str, Any]) -> Settings:
    """With a project's own file over the user's. The caller sees to it that it is trusted."""
    found = _from_file(settings_path(), "fanfold.toml")
    if file:
        found |= _from_file(file, "the project's fanfold.toml")
    from_caller = _labelled(check(given), GIVEN)
    keys = [(found | from_caller).get(name, (None,))[0] for name in _KEY_SETTINGS]
    found |= _from_variables(keys) | from_caller
    preset, _ = found.get("preset", (None, None))
    for name, entry in _from_preset(preset).items():
        if name not in found or found[name][1].layer < entry[1].layer:
            found[name] = entry
    return _assemble(found)


def override(settings: Settings, **given: Any) -> Settings:
    """A copy with some values changed, checked like any others. Reads no file or variable."""
    kept = _chosen(settings)
    found = _labelled(check(given), GIVEN)
    if "preset" in found:
        kept = {name: entry for name, entry in kept.items() if entry[1].layer > Layer.PRESET}
        kept = _preset_values(found["preset"][0]) | kept
    return _assemble(kept | found)


def reset(settings: Settings, name: str) -> Settings:
    """A copy with one setting at its default."""
    return _assemble({key: entry for key, entry in _chosen(settings).items() if key != name})


def overriding_variable(name: str) -> str | None:
    """The variable that is set and so hides what the settings file says about a setting."""
    variable = variable_for(name)
    return variable if os.environ.get(variable, "").strip() else None


def _chosen(settings: Settings) -> Found:
    names = filter(settings.chosen, settings.names())
    return {name: (settings.value(name), settings.origin(name)) for name in names}


def _labelled(checked: Mapping[str, Any], source: Source) -> Found:
    return {name: (value, source) for name, value in checked.items()}


def _from_file(path: Path, label: str) -> Found:
    if not os.path.lexists(path):
        return {}
    return _labelled(check(read_toml(path), str(path)), Source(Layer.FILE, label))


def _from_variables(keys: list[Any]) -> Found:
    names = {variable_for(name): name for name in fields()}
    keys = [*keys, *(os.environ.get(variable_for(name)) for name in _KEY_SETTINGS)]
    found: Found = {}
    for variable in sorted(os.environ):
        if not variable.startswith("FANFOLD_") or not (value := os.environ[variable].strip()):
            continue
        if variable in names:
            name = names[variable]
        elif variable.startswith("FANFOLD_UPSTREAMS_"):
            name = "upstreams." + variable.removeprefix("FANFOLD_UPSTREAMS_").lower()
        elif variable in keys or _OTHER_VARIABLES.match(variable):
            continue
        else:
            known = [*names, "FANFOLD_HOME"]
            raise InputError(f"unknown variable {variable}{suggestion(variable, known)}")
        found |= _labelled(check({name: value}, variable), Source(Layer.VARIABLE, variable))
    return found


def _preset_values(preset: str) -> Found:
    return _labelled(PRESETS[preset], Source(Layer.PRESET, f"preset {preset}"))


def _from_preset(preset: str | None) -> Found:
    if preset is None:
        return {}
    return _preset_values(preset) | (_from_goose() if preset == "goose" else {})


def _from_goose() -> Found:
    """goose's variables rank with fanfold's own, just below them, and its file with the preset."""
    from fanfold.settings import foreign

    path = foreign.goose_config_path()
    config = foreign.read_document(path) if os.path.exists(path) else {}
    translation = foreign.from_goose(config, os.environ)
    found: Found = {}
    for name, key in translation.keys.items():
        if os.environ.get(key, "").strip():
            source = Source(Layer.VARIABLE, key)
        else:
            source = Source(Layer.PRESET, f"{key} in goose's {path.name}")
        found[name] = (translation.values[name], source)
    return found


def _assemble(found: Found) -> Settings:
    replace, defaults = msgspec.structs.replace, Settings()
    changes: dict[str, Any] = {"models": {}, "upstreams": {}}
    for name, (value, _) in found.items():
        head, _, rest = name.partition(".")
        if head == "upstreams":
            changes[head][rest] = value
        elif head == "models":
            model, _, key = rest.rpartition(".")
            table = changes[head].get(model, ModelSettings())
            changes[head][model] = replace(table, **{key: value})
        elif rest:
            changes[head] = replace(changes.get(head, getattr(defaults, head)), **{rest: value})
        else:
            changes[head] = value
    return Settings(sources={name: source for name, (_, source) in found.items()}, **changes)
