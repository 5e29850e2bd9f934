"""Catches values that are valid but can only be slips, such as a budget of 20 for 20k."""

from collections.abc import Mapping
from typing import Any

from fanfold.errors import InputError
from fanfold.settings.reading import SettingsError, check

FEWEST_TOKENS = 1_000
SMALLEST_THRESHOLD = 0.01
_SIZES = ("budget", "context_limit", "context_cap")


def slips(written: Mapping[str, Any]) -> dict[str, str]:
    """A message for each such value, by name. Those that aren't valid at all are passed over."""
    found = {}
    for given, text in written.items():
        try:
            checked = check({given: text})
        except InputError:
            continue
        for name, value in checked.items():
            if name.endswith(_SIZES) and 0 < value < FEWEST_TOKENS:
                found[name] = (
                    f"{name} counts tokens, and no conversation fits in {value}: "
                    f"give at least {FEWEST_TOKENS}, or {value}k for {value * 1000:,}"
                )
            elif name == "threshold" and 0 < value < SMALLEST_THRESHOLD:
                found[name] = (
                    f"a threshold of {value * 100:g}% would fold at every request: "
                    "give at least 1%, such as 0.8 or 80%"
                )
    return found


def refuse_slips(written: Mapping[str, Any]) -> None:
    if found := slips(written):
        raise SettingsError(found)
