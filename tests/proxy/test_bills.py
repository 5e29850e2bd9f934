"""At default settings nobody is worse off than without fanfold, whatever their traffic.

The bill is at most the direct one, plus one fold and one summary. TRAFFIC_SEED picks other traffic.
"""

import os
import random
from dataclasses import replace

import pytest

from support import wire
from support.billing import Cache, dollars
from support.provider import SUMMARY
from support.replies import Reply
from support.rewriters import Rewriter
from support.text import count
from support.traffic import SHAPES, SMALL_MODEL

SEED = os.environ.get("TRAFFIC_SEED", "0")


class Bills:
    """What the provider charges for fanfold's requests, and would have for the client's own."""

    def __init__(self, dialect):
        self._caches = Cache(dialect), Cache(dialect)
        self.direct = self.paid = self.fold = self.summary = 0  # the last two are the dearest
        self._folds = {None}

    def reply(self, reply, body):
        def answer(request):
            output = count(reply.text) + 20 * len(reply.calls)
            self.direct += dollars(self._caches[0].usage(body, output))
            usage = self._charge(request, output)
            if request.fold not in self._folds:
                self._folds.add(request.fold)
                self.fold = max(self.fold, dollars(replace(usage, output=0)))
            return replace(reply, usage=usage)

        return answer

    def summarise(self, request):
        usage = self._charge(request, 700)
        self.summary = max(self.summary, dollars(usage))
        return Reply(SUMMARY, usage=usage)

    def _charge(self, request, output):
        usage = self._caches[1].usage(request.json, output)
        self.paid += dollars(usage)
        return usage


def owed(dialect, body):
    """The texts and attachments that must arrive: the user's, and results not yet answered."""
    history = wire.after_instructions(wire.entries(dialect, body))
    spoke = [e.get("role") == "assistant" or e.get("type") == "function_call" for e in history]
    answered = max((at for at, own in enumerate(spoke) if own), default=-1)
    for at, entry in enumerate(history):
        if at > answered or (entry.get("role") == "user" and not any(wire.results(entry))):
            yield from pieces(entry)


def pieces(value):
    yield from wire.strings(value)
    yield from filter(None, (o.get("file_data") or o.get("data") for o in wire.objects(value)))


@pytest.mark.parametrize("shape", SHAPES)
def test_nothing_is_missing_and_the_bill_is_bounded(serve, provider, settle, dialect, shape):
    proxy, bills, rng = serve(), Bills(dialect), random.Random(f"{SEED} {shape} {dialect}")
    provider.default_summary = bills.summarise
    client = Rewriter(dialect, proxy.url, rewrite=list, cache=True, stream=rng.random() < 0.5)
    if dialect == "chat" and client.fields["stream"]:
        client.fields["stream_options"] = {"include_usage": True}

    for reply in SHAPES[shape](client, rng):
        body = client.body()
        provider.script(bills.reply(reply, body))
        client.send()
        settle()
        if body["model"] != SMALL_MODEL:  # that request is over its threshold
            arrived = set(pieces(provider.last.entries))
            missing = set(owed(dialect, body)) - arrived
            assert not [text[:60] for text in missing if text not in provider.last.text]
        assert bills.paid <= bills.direct + bills.fold + bills.summary + 1e-9

    assert len(provider.summaries) <= len(provider.folds) + 1
    if shape == "agent":
        assert provider.folds and bills.paid < bills.direct
    if shape.endswith(("_agent", "_chat")):
        assert len(proxy.context.conversations()) == 1
