"""Gathers the settings from arguments, variables, the file and the preset, in that order."""

import os
import re
from collections.abc import Mapping
from typing import Any

import msgspec

from fanfold.errors import InputError
from fanfold.settings.paths import settings_path
from fanfold.settings.presets import PRESETS
from fanfold.settings.reading import check, read_toml, suggestion
from fanfold.settings.schema import GIVEN, Layer, ModelSettings, Settings, Source, fields

Found = dict[str, tuple[Any, Source]]

# Not settings: the home, switches for tests, and what Kubernetes sets for a service "fanfold".
_OTHER_VARIABLES = re.compile(r"FANFOLD_(HOME$|TEST_|(\w+_)?(SERVICE_(HOST|PORT)|PORT($|_\d)))")


def load_settings(**given: Any) -> Settings:
    """The effective settings, or an InputError that names a wrong or unknown one.

    A nested setting is given as `summary={"words": 200}`, as `summary_words=200` or by its
    dotted name. None means not given.
    """
    from_file, from_caller = _from_file(), _labelled(check(given), GIVEN)
    key_variable, _ = (from_file | from_caller).get("summary.key_variable", (None, None))
    found = from_file | _from_variables(key_variable) | from_caller
    if "preset" in found:
        found = _from_preset(found["preset"][0]) | found
    return _assemble(Settings(), found)


def override(settings: Settings, **given: Any) -> Settings:
    """A copy with some values changed, checked like any others. Reads no file or variable."""
    found = _labelled(check(given), GIVEN)
    if "preset" in found:
        preset = _from_preset(found["preset"][0])
        unset = {n: preset[n] for n in preset if settings.origin(n).layer <= Layer.PRESET}
        found = unset | found
    return _assemble(settings, found)


def _labelled(checked: Mapping[str, Any], source: Source) -> Found:
    return {name: (value, source) for name, value in checked.items()}


def _from_file() -> Found:
    path = settings_path()
    if not os.path.lexists(path):
        return {}
    return _labelled(check(read_toml(path), str(path)), Source(Layer.FILE, path.name))


def _from_variables(key_variable: str | None) -> Found:
    names = {field.variable: field.name for field in fields().values()}
    keys = (key_variable, os.environ.get("FANFOLD_SUMMARY_KEY_VARIABLE"))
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


def _from_preset(preset: str) -> Found:
    return _labelled(PRESETS[preset], Source(Layer.PRESET, f"preset {preset}"))


def _assemble(base: Settings, found: Found) -> Settings:
    replace = msgspec.structs.replace
    changes: dict[str, Any] = {"models": dict(base.models), "upstreams": dict(base.upstreams)}
    for name, (value, _) in found.items():
        head, _, rest = name.partition(".")
        if head == "upstreams":
            changes[head][rest] = value
        elif head == "models":
            model, _, key = rest.rpartition(".")
            changes[head][model] = replace(
                changes[head].get(model, ModelSettings()), **{key: value}
            )
        elif rest:
            changes[head] = replace(changes.get(head, getattr(base, head)), **{rest: value})
        else:
            changes[head] = value
    sources = base.sources | {name: source for name, (_, source) in found.items()}
    return replace(base, sources=sources, **changes)
