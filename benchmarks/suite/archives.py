"""Fills an archive with generated conversations."""

import time

from msgspec.structs import replace

from fanfold import Context
from fanfold.archive.activity import save_calls
from fanfold.engine import records
from fanfold.events import Usage
from suite import inputs

_CALLS_EACH = 20
_DAYS = 90


def add_short(context: Context, count: int) -> None:
    """Until there are `count` conversations, each with some months-old calls to account for."""
    known = {conversation.id for conversation in context.conversations()}
    for seed in range(len(known), count):
        context.prepare([inputs.opening(-seed - 1)])
    used = Usage(40_000, 300, 38_000, 2_000)
    bill = records.priced(context.settings, used, owner="local", model=inputs.MODELS["chat"])()
    call = replace(bill.call, baseline=used.input)
    added = [found.id for found in context.conversations() if found.id not in known]
    with context.archive.writing() as db:
        for number, id in enumerate(added):
            at = time.time() - _DAYS * 86_400 * number / len(added)
            save_calls(db, id, [replace(call, at=at - 30 * step) for step in range(_CALLS_EACH)])


def add_long(context: Context, length: int) -> str:
    """One conversation, with the folds and the calls that it would have. Returns its id."""
    messages = inputs.history("chat", length, seed=length)
    for end in range(21, len(messages) + 1, 20):
        view = context.prepare(inputs.request("chat", messages[:end]))
        for _ in range(10):
            context.observe(view, view.tokens)
    return context.conversation(view).id
