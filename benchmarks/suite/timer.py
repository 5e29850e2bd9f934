"""The one timer. It reads the wall clock, or with BENCH_CPU=1 processor time."""

import os
import resource
import time
from collections.abc import Callable, Iterable
from statistics import median

_ENOUGH = 1.0  # seconds, after which slow work is not repeated again


def now() -> float:
    if not os.environ.get("BENCH_CPU"):
        return time.perf_counter()
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def once(work: Callable, *arguments, **options) -> float:
    began = now()
    work(*arguments, **options)
    return now() - began


def typical(work: Callable, *arguments, most: int = 9) -> float:
    """The median of up to `most` runs."""
    return settled(once(work, *arguments) for _ in range(most))


def settled(times: Iterable[float]) -> float:
    """The median of as many of these times as it is worth waiting for."""
    taken = []
    for seconds in times:
        taken.append(seconds)
        if sum(taken) > _ENOUGH * (1 if len(taken) >= 3 else 3):
            break
    return median(taken)
