"""The settings that people change most, saved to the settings file."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import sqlalchemy as sa
from aiohttp import web

from fanfold.archive import tables
from fanfold.archive.records import Conversation
from fanfold.archive.statements import records
from fanfold.console.site import PageRequest
from fanfold.dialects import DIALECT_NAMES, DIALECTS
from fanfold.errors import InputError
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
from fanfold.settings.plausible import slips
from fanfold.settings.reading import find_setting, flatten, read_toml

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
_MOST_SUSPENDED = 20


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
    problems |= slips(changes)
    try:
        if not problems:
            save_settings(changes)
    except SettingsError as error:
        problems = error.problems
    except InputError as error:
        problems = {"": str(error)}
    if problems:
        problems = {_NEW_LIMIT if n == added else n: text for n, text in problems.items()}
        return _page(request, form, problems)
    _reload(request)
    return request.redirect("/settings?saved=1")


def refresh_prices(request: PageRequest) -> web.Response:
    _require_admin(request)
    price_list.refresh(request.context.settings)
    return request.redirect("/settings")


def _require_admin(request: PageRequest) -> None:
    if not request.viewer.may_configure:
        raise web.HTTPForbidden(text="The settings belong to whoever runs this server.")


def _groups(settings: Settings) -> dict[str, dict[str, str]]:
    models = {f"models.{model}.context_limit": model for model in settings.models}
    for name in _in_file():
        if found := re.fullmatch(r"models\.(.+)\.context_limit", name):
            models[name] = found[1]
    return {**GROUPS, "Limits by model": models}


def _reload(request: PageRequest) -> dict[str, str]:
    """Puts the file into effect, or returns what is wrong with it, by setting."""
    try:
        request.context.reload()
    except InputError as error:
        return error.problems if isinstance(error, SettingsError) else {"": str(error)}
    return {}


def _in_file() -> dict[str, Any]:
    """The file's values as they are written there, right or wrong."""
    found = {}
    with suppress(InputError):
        for name, value in flatten(read_toml(settings_path())):
            with suppress(InputError):
                found[find_setting(name)[0]] = value
    return found


def _suspended(request: PageRequest) -> list[Conversation]:
    """The conversations in which an undo has suspended the budget."""
    c, context = tables.conversations.c, request.context
    undone = sa.select(tables.notes.c.conversation_id).filter_by(kind="undo")
    query = tables.conversations.select().where(c.owner == request.viewer.owner, c.id.in_(undone))
    query = query.order_by(c.updated.desc()).limit(_MOST_SUSPENDED)
    found = context.read(lambda db: records(Conversation, db.execute(query)))
    return [each for each in found if context.status(each).orders.suspended]


def _page(request: PageRequest, form: Mapping[str, str], refused: dict[str, str]) -> web.Response:
    wrong, written = _reload(request), _in_file()
    settings, problems = request.context.settings, slips(written) | wrong | refused

    def field(name: str, label: str) -> FormField:
        known, origin = fields().get(name), settings.origin(name)
        overridden = origin.label if origin.layer > Layer.FILE else ""
        if wrong and not overridden:  # the settings in effect are older than the file
            value, chosen = written.get(name, settings.value(name)), name in written
        else:
            # A default that is written to the file counts as chosen, so it is only a placeholder.
            value, chosen = settings.value(name), origin.layer >= Layer.FILE
        text = "" if value is None else str(value).lower() if value is bool(value) else str(value)
        hidden = name in problems and name == "summary.key_variable"  # probably the key itself
        text = "***" if hidden and name in wrong else without_secrets(text)
        saved, choices = text if chosen or name in _CHOICES else "", _CHOICES.get(name, {})
        return FormField(
            name,
            label,
            known.help if known else "",
            form.get(f"saved:{name}", saved),
            saved if hidden else without_secrets(form.get(name, saved)),
            "" if saved else text,
            {**choices, saved: choices.get(saved, saved)} if choices else {},
            overridden,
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
    shown = {each.name for group in groups.values() for each in group}
    return request.render(
        "settings.html",
        400 if refused else 200,
        groups=groups,
        refused=bool(refused),
        wrong=bool(wrong),
        other_problems=[text for name, text in problems.items() if name not in shown],
        suspended=_suspended(request),
        path=settings_path(),
        prices=price_list.load(),
        bundled=table.bundled().origin,
    )
