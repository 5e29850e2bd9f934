"""What replies and refusals teach about a model behind an upstream: its scale, window and rules."""

import threading
import time
from functools import lru_cache
from typing import Any

from cachetools import FIFOCache, LRUCache
from msgspec.structs import replace

from fanfold.archive.activity import read_model_limits
from fanfold.archive.records import ModelLimits
from fanfold.dialects.refusals import Overflow
from fanfold.engine.writer import ArchiveWriter
from fanfold.models.tokens import prior_scale
from fanfold.models.traits import binds_thinking
from fanfold.settings import without_secrets

LIMIT_LASTS = 24 * 3600
SMALLEST_GUESS = 1_024
_MOST_MODELS = 10_000

_stored_as = lru_cache(maxsize=256)(without_secrets)


class ModelLimitsCache:
    """The limits of each owner's models, from the archive, and the rules that hold for everyone."""

    def __init__(self, writer: ArchiveWriter) -> None:
        self._writer = writer
        self._limits = LRUCache[tuple[str, str, str], ModelLimits](_MOST_MODELS)
        self._binds_thinking = FIFOCache[tuple[str, str], bool](_MOST_MODELS)
        self._alternates = FIFOCache[tuple[str, str], bool](_MOST_MODELS)
        self._lock = threading.Lock()

    def find(self, owner: str, upstream: str, model: str) -> ModelLimits:
        key = owner, _stored_as(upstream), model
        with self._lock:
            if found := self._limits.get(key):
                return found
        if not self._writer.archive.in_memory:
            found = self._writer.try_read(lambda db: read_model_limits(db, *key))
        with self._lock:
            return self._limits.setdefault(key, found or ModelLimits(*key, prior_scale(model)))

    def is_known(self, owner: str, upstream: str, model: str) -> bool:
        """Whether `find` would answer without asking the archive."""
        return (owner, _stored_as(upstream), model) in self._limits

    def facts(self, limits: ModelLimits) -> dict[str, Any]:
        """The fields of a `Snapshot` that describe its model."""
        key = limits.upstream, limits.model
        with self._lock:
            binds, alternates = self._binds_thinking.get(key), key in self._alternates
        binds = binds_thinking(limits.model) if binds is None else binds
        return {"model": replace(limits), "binds_thinking": binds, "alternates": alternates}

    def learn_thinking(self, limits: ModelLimits, binds: bool) -> None:
        with self._lock:
            self._binds_thinking[limits.upstream, limits.model] = binds

    def learn_alternation(self, limits: ModelLimits) -> None:
        with self._lock:
            self._alternates[limits.upstream, limits.model] = True

    def forget(self, owner: str) -> None:
        with self._lock:
            for key in [key for key in self._limits if key[0] == owner]:
                del self._limits[key]


def learned_limit(limits: ModelLimits) -> int | None:
    return limits.limit if time.time() - limits.learned < LIMIT_LASTS else None


def learn_limit(limits: ModelLimits, overflow: Overflow, sent: int) -> None:
    if limits.accepted >= sent:
        limits.accepted = 0  # the limit has come down since
    if overflow.limit:
        limits.limit = overflow.limit
    elif overflow.excess and overflow.excess < sent:
        limits.limit = sent - overflow.excess
    else:
        # If all that it has accepted was small, that says little: halve, and see.
        limits.limit = max(limits.accepted, sent // 2, SMALLEST_GUESS)
    limits.learned = time.time()


def learn_accepted(limits: ModelLimits, tokens: int) -> None:
    limits.accepted = max(limits.accepted, tokens)
    if limits.limit and tokens > limits.limit:
        limits.limit = tokens
