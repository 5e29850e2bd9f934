"""Settings: what they are, where they come from, and where state is kept."""

from fanfold.settings.loading import load_settings, override
from fanfold.settings.paths import home, make_home, replace_file, settings_path
from fanfold.settings.reading import SettingsError
from fanfold.settings.schema import Layer, Settings, Strategy, explain, fields
from fanfold.settings.values import PROVIDERS, without_secrets

__all__ = [
    "PROVIDERS",
    "Layer",
    "Settings",
    "SettingsError",
    "Strategy",
    "explain",
    "fields",
    "home",
    "load_settings",
    "make_home",
    "override",
    "replace_file",
    "settings_path",
    "without_secrets",
]
