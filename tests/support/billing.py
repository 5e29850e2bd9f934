"""A provider's prompt cache, and what it charges."""

import json

from support import wire
from support.replies import Usage

LEAST_CACHED = 1024  # tokens
LOOKBACK = 20  # entries before a marker, among which Messages looks for a hit


class Cache:
    """It holds prefixes that end with an entry, for each model, and forgets nothing.

    Messages writes only up to a marker. The other dialects cache every prefix unasked.
    """

    def __init__(self, dialect):
        self._dialect, self._held, self._sizes = dialect, set(), {}

    def usage(self, body, output):
        prefixes, marks = self._prefixes(body)
        prompt = prefixes[-1][1]
        if self._dialect == "messages":
            read = [p for at in marks for p in prefixes[max(0, at - LOOKBACK) : at + 1]]
            stored = [prefixes[at] for at in marks]
        else:
            read = stored = prefixes
        cached = max((size for key, size in read if key in self._held), default=0)
        stored = {key: size for key, size in stored if size >= LEAST_CACHED}
        self._held.update(stored)
        written = max([cached, *stored.values()]) - cached if self._dialect == "messages" else 0
        return Usage(prompt, output, cached, written)

    def _prefixes(self, body):
        """The key and size of each, and the places of those that end in a marker."""
        front = {name: body.get(name) for name in ("model", "tools", *wire.INSTRUCTIONS)}
        history = wire.history_key(self._dialect)
        prefixes, marks, key, size = [], [], 0, 0
        for at, part in enumerate([front, *wire.entries(self._dialect, body)]):
            marks += [at] * any("cache_control" in found for found in wire.objects(part))
            said = json.dumps(wire.normal(part), sort_keys=True)
            if said not in self._sizes:
                self._sizes[said] = wire.tokens(self._dialect, {history: [part]} if at else front)
            key, size = hash((key, said)), size + self._sizes[said]
            prefixes.append((key, size))
        return prefixes, marks


def dollars(usage):
    """At $5 a million tokens, with the usual rates for the cache and for output."""
    fresh = usage.prompt - usage.cached - usage.written
    return 5e-6 * (fresh + 0.1 * usage.cached + 1.25 * usage.written + 5 * usage.output)
