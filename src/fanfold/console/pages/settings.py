"""The settings that people change most, saved to the settings file."""

from collections.abc import Mapping
from typing import NamedTuple

from aiohttp import web

from fanfold.console.site import PageRequest
from fanfold.dialects import DIALECT_NAMES, DIALECTS
from fanfold.models import price_list, table
from fanfold.settings import (
    Layer,
    Settings,
    SettingsError,
    fields,
    save_settings,
    settings_path,
    without_secrets,
)

GROUPS = {
    "Folding": {"threshold": "Threshold", "budget": "Budget"},
    "Chat": {"model": "Model", "max_turns": "Max turns"},
    "Context limits": {
        "context_limit": "Every model",
        "context_cap": "Cap",
        "lead_model": "Lead model",
        "lead_context_limit": "Lead's limit",
        "worker_model": "Worker model",
        "worker_context_limit": "Worker's limit",
        "planner_model": "Planner model",
        "planner_context_limit": "Planner's limit",
    },
    "Limits by model": {},
    "Summariser": {
        "summary.enabled": "Narratives",
        "summary.words": "Longest narrative",
        "summary.model": "Summariser model",
        "summary.url": "Address",
        "summary.key_variable": "Key variable",
        "summary.dialect": "API",
    },
    "Costs": {"cost_tracking": "Cost tracking"},
}
_SWITCH = {"true": "On", "false": "Off"}
_CHOICES = {
    "summary.enabled": _SWITCH,
    "cost_tracking": _SWITCH,
    "summary.dialect": {
        "": "Found from the address",
        **{name: DIALECTS[name].title for name in DIALECT_NAMES},
    },
}
_NEW_MODEL, _NEW_LIMIT = "new_model", "new_limit"


class FormField(NamedTuple):
    """One input of the settings form."""

    name: str
    label: str
    help: str
    saved: str  # what the field held when the page was made, so that only changes are written
    typed: str
    placeholder: str = ""
    choices: Mapping[str, str] = {}
    overridden: str = ""  # by what
    problem: str = ""


def show(request: PageRequest) -> web.Response:
    _require_admin(request)
    request.context.reload()
    return _page(request, {}, {})


def save(request: PageRequest) -> web.Response:
    _require_admin(request)
    form, problems = request.form, {}
    names = [name for group in _groups(request.context.settings).values() for name in group]
    changes = {n: form[n] for n in names if n in form and form[n] != form.get(f"saved:{n}")}
    model, limit = form.get(_NEW_MODEL, "").strip(), form.get(_NEW_LIMIT, "").strip()
    added = f"models.{model}.context_limit"
    if model and limit:
        changes[added] = limit
    elif model or limit:
        problems[_NEW_LIMIT if model else _NEW_MODEL] = "Give both a model and its limit."
    if "***" in changes.get("summary.url", ""):
        problems["summary.url"] = "Part of this address was hidden. Type all of it."
    try:
        if not problems:
            save_settings(changes)
    except SettingsError as error:
        problems = {_NEW_LIMIT if n == added else n: text for n, text in error.problems.items()}
    if problems:
        return _page(request, form, problems)
    request.context.reload()
    return request.redirect("/settings?saved=1")


def refresh_prices(request: PageRequest) -> web.Response:
    _require_admin(request)
    price_list.refresh(request.context.settings)
    return request.redirect("/settings")


def _require_admin(request: PageRequest) -> None:
    if not request.viewer.may_configure:
        raise web.HTTPForbidden(text="Only an administrator may see the settings.")


def _groups(settings: Settings) -> dict[str, dict[str, str]]:
    models = {f"models.{model}.context_limit": model for model in settings.models}
    return {**GROUPS, "Limits by model": models}


def _page(
    request: PageRequest, form: Mapping[str, str], problems: Mapping[str, str]
) -> web.Response:
    settings = request.context.settings

    def field(name: str, label: str) -> FormField:
        known, origin, value = fields().get(name), settings.origin(name), settings.value(name)
        text = "" if value is None else str(value).lower() if value is bool(value) else str(value)
        # A default that is written to the file counts as chosen, so it is only a placeholder.
        saved = without_secrets(text) if origin.layer >= Layer.FILE or name in _CHOICES else ""
        typed = form.get(name, saved)
        if name in problems and name == "summary.key_variable":
            typed = saved  # it was probably the key itself
        return FormField(
            name,
            label,
            known.help if known else "",
            form.get(f"saved:{name}", saved),
            without_secrets(typed),
            "" if saved else text,
            _CHOICES.get(name, {}),
            origin.label if origin.layer > Layer.FILE else "",
            problems.get(name, ""),
        )

    def new(name: str, label: str, example: str) -> FormField:
        return FormField(
            name, label, "", "", form.get(name, ""), example, {}, "", problems.get(name, "")
        )

    groups = {
        title: [field(name, label) for name, label in group.items()]
        for title, group in _groups(settings).items()
    }
    groups["Limits by model"] += [
        new(_NEW_MODEL, "Another model", "a name, or a pattern such as qwen*"),
        new(_NEW_LIMIT, "Its limit", "such as 32k"),
    ]
    return request.render(
        "settings.html",
        400 if problems else 200,
        groups=groups,
        refused=bool(problems),
        path=settings_path(),
        prices=price_list.load(),
        bundled=table.bundled().origin,
    )
