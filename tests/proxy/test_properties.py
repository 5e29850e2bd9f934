"""Generated histories with forks, rewinds and restarts keep every promise at every request."""

import json
import random
import re

import pytest

from support import DIALECTS, Call, Conversation, Reply, png, prose
from support.wire import after_instructions, text_of

STEPS = 70
RESULT_SIZES = [5, 40, 200, 500, 900, 2500, 9000]


class Branch:
    def __init__(self, client, last=None):
        self.client = client
        self.last = last  # the request that the provider last got for it
        self.ends = []  # the lengths at which its history was sent


def tags(text):
    return set(re.findall(r"TAG\d+X", text))


def extend(branch, rng, tag):
    """The client's next move: the results that are due, or something that the user says."""
    client = branch.client
    if client.history and (calls := client.open_calls()):
        sizes = rng.choices(RESULT_SIZES, [3, 4, 6, 6, 3, 1, 0.5], k=len(calls))
        client.results(*(f"{tag} {prose(size, rng.random())}" for size in sizes))
        if rng.random() > 0.1:
            return
    picture = png(8, 8, rng.random()) if rng.random() < 0.05 else None
    client.user(f"Please handle {tag} now.", picture)
    if rng.random() < 0.08 and client.dialect != "gemini":  # which has no such role
        client.add({"role": "system", "content": f"Setting {tag} is on."})


def reply(rng, tag):
    calls = [Call("read", {"path": f"{tag}/{n}.txt"}) for n in range(rng.choice([0, 1, 1, 1, 3]))]
    text = prose(rng.choice([5, 60, 400]), tag) if not calls or rng.random() < 0.4 else ""
    return Reply(text, calls, thinking=prose(20, tag) if rng.random() < 0.5 else None)


def check_refs(context, request, history):
    """The fold's handle leads to a conversation that holds each original that it names."""
    handle = re.search(r"fold-[0-9a-f]+", request.text)[0]
    holders = (
        c for c in context.conversations() for f in context.folds(c.id) if f.handle == handle
    )
    stored = after_instructions(
        [json.loads(bytes(e)) for e in context.history(next(holders).id).entries]
    )
    numbers = {int(number) for number in re.findall(r"\bm(\d+)\b", request.text)}
    assert numbers and all(stored[n - 1] == history[n - 1] for n in numbers)
    for line in (request.fold or "").splitlines():
        if quoted := re.match(r"\W*m(\d+)\b.*(Please handle TAG\d+X now\.)", line):
            assert quoted[2] in text_of(history[int(quoted[1]) - 1])


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("dialect", [*DIALECTS, "gemini"])
def test_every_view_fits_is_valid_extends_and_resolves(serve, provider, dialect, seed):
    rng = random.Random(f"{dialect} {seed}")
    provider.window = window = rng.choice([4096, 6000, 8000])
    proxy = serve(context_limit=window)
    branches = [Branch(Conversation(dialect, stream=seed % 2 == 1))]
    handles = set()
    for step in range(STEPS):
        branch, tag = rng.choice(branches[-2:]), f"TAG{step}X"
        if rng.random() < 0.04:
            proxy.stop()
            proxy = serve(context_limit=window)
        if branch.ends and rng.random() < 0.08:
            branches.append(branch := Branch(branch.client.fork(rng.choice(branch.ends))))
        extend(branch, rng, tag)
        client = branch.client
        client.url, history = proxy.url, list(client.history)
        provider.script(reply(rng, tag))
        client.send()

        request, own = provider.last, text_of(history)
        assert not provider.overflows
        assert tags(request.text) <= tags(own), "something from another branch"
        assert all(words in request.text for words in re.findall(r"Please handle \w+ now\.", own))
        handle = frozenset(re.findall(r"fold-[0-9a-f]+", request.text))
        if handle and handle not in handles:
            check_refs(proxy.context, request, history)
        elif branch.last:
            assert request.extends(branch.last)
        handles.add(handle)
        branch.last = request
        branch.ends.append(len(client.history))
    assert 3 <= len(handles) <= STEPS // 2
