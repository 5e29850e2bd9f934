"""Settings: what they are, where they come from, and where state is kept."""

from fanfold.paths import home, make_home, replace_file, settings_path
from fanfold.settings.loading import load_settings, override, overriding_variable, reset
from fanfold.settings.providers import PROVIDERS
from fanfold.settings.reading import SettingsError, printable
from fanfold.settings.saving import save_settings
from fanfold.settings.schema import Layer, Settings, Strategy, fields
from fanfold.settings.values import without_secrets

__all__ = [
    "PROVIDERS",
    "Layer",
    "Settings",
    "SettingsError",
    "Strategy",
    "fields",
    "home",
    "load_settings",
    "make_home",
    "override",
    "overriding_variable",
    "printable",
    "replace_file",
    "reset",
    "save_settings",
    "settings_path",
    "without_secrets",
]
