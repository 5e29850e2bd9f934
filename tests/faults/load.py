"""Agents that keep proxies folding, and the check that what their folds promise is archived."""

import itertools
import random
import re
import sqlite3
import threading
from collections import Counter
from contextlib import closing

import httpx2

from fanfold import Context
from support import DIALECTS, Call, Conversation, Reply, prose, wait_for

FLAGS = ("--context-limit", 6000)
_LENGTH = 120  # messages, after which an agent starts another conversation


class Load:
    """Each request goes to one of `urls`, and is sent again if that proxy dies."""

    def __init__(self, provider, agents=4):
        self.urls = []
        self.counts = Counter()
        self.last_fold = ""  # the newest
        self._histories = {}
        self._unchecked = {}  # the conversation of each fold that the provider has seen
        self._seen = set()
        self._failures = []
        self._provider = provider
        self._stop = threading.Event()
        self._threads = [threading.Thread(target=self._agent, args=[n]) for n in range(agents)]
        provider.window, provider.default = FLAGS[1], self._answer

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        for thread in self._threads:
            thread.join()
        assert not self._failures

    def wait(self, requests):
        """Until the provider has seen that many more."""
        goal = self.counts["requests"] + requests
        wait_for(lambda: self._failures or self.counts["requests"] >= goal, timeout=240)
        assert not self._failures

    def check(self, archive):
        """Every ref in every new fold gives the message that the agent had at that place."""
        folds = dict(self._unchecked)
        with Context(archive=archive) as context:
            for fold, name in folds.items():
                self._check(context, fold, self._histories[name])
                del self._unchecked[fold]
        with closing(sqlite3.connect(archive)) as db:
            assert db.execute("PRAGMA quick_check").fetchall() == [("ok",)]

    def _check(self, context, fold, history):
        refs, handle = set(re.findall(r"\bm\d+\b", fold)), re.search(r"fold-\d+", fold)
        self.counts["folds" if handle else "folds without refs"] += 1
        if not handle:
            assert not refs
            return
        for ref in refs:
            original = str(history[int(ref[1:]) - 1])
            found = context.recall(handle[0], {"ref": ref})
            assert set(re.findall(r"mark_\d+", original)) == set(re.findall(r"mark_\d+", found))
        self.counts["refs"] += len(refs)

    def _answer(self, request):
        self._provider.requests.clear()  # a long run would keep gigabytes
        self._provider.summaries.clear()
        self.counts["requests"] += 1
        if request.fold and request.fold not in self._seen:
            self._seen.add(request.fold)
            self.last_fold = request.fold
            self._unchecked[request.fold] = request.headers["x-conversation"]
        call = Call("read", {"path": f"src/mark_{self.counts['requests']}.py"})
        return Reply(calls=[call], thinking="Hm.")

    def _agent(self, number):
        chance = random.Random(number)
        try:
            for count in itertools.count():
                client = Conversation(DIALECTS[(number + count) % 3], stream=count % 2 == 0)
                name = client.headers["x-conversation"] = f"{number}.{count}"
                self._histories[name] = client.user(f"Do task {name}.").history
                while len(client.history) < _LENGTH:
                    if not self._send(client, chance):
                        return
                    mark = f"mark_{chance.randrange(10**9)}"
                    client.results(f"{mark}\n{prose(chance.choice([60, 500, 1200]), mark)}")
                    if chance.random() < 0.1:
                        client.assistant("So far, so good.").user(f"Now look at {mark}.")
        except Exception as failure:
            self._failures.append(failure)

    def _send(self, client, chance):
        while not self._stop.is_set():
            try:
                client.url = chance.choice(self.urls)
                client.send()
                return True
            except (IndexError, httpx2.TransportError):
                self._stop.wait(0.01)
        return False
