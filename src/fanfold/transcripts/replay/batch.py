"""Replays many files, on every core."""

import logging
import os
import signal
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import NamedTuple

from fanfold.errors import FanfoldError, InputError
from fanfold.settings import Settings
from fanfold.transcripts.finding import File
from fanfold.transcripts.reading import naming_errors
from fanfold.transcripts.records import is_database, path_text
from fanfold.transcripts.replay.playing import Player
from fanfold.transcripts.replay.recording import Recording, has_reply
from fanfold.transcripts.replay.tally import Tally
from fanfold.transcripts.transcript import Parent

_JOB_BYTES = 200_000  # bytes that are worth starting a process or an engine for


class Options(NamedTuple):
    trials: Sequence[Settings]  # each transcript is played once with each
    model: str = ""
    from_text: bool = False


@dataclass
class Replayed:
    """One conversation. The lists have an entry for each call."""

    path: str
    id: str
    client: str
    title: str
    model: str
    parent: Parent | None
    measured: bool  # its usage was on record, the cache's part included
    ids: list[str] = field(default_factory=list)
    recorded: list[Tally] = field(default_factory=list)
    trials: list[list[Tally]] = field(default_factory=list)


@dataclass
class FileResult:
    """The replay of a file, or of every nth conversation in a database."""

    file: File
    share: int = 0
    shares: int = 1
    replayed: list[Replayed] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    error: str = ""


def replay_files(files: Sequence[File], options: Options) -> Iterator[FileResult]:
    """Replay the files, and yield each result when it is ready."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    workers = min(cores or 1, 1 + sum(file.size for file in files) // _JOB_BYTES)
    jobs = list(_jobs(files, workers))
    if min(workers, len(jobs)) < 2:
        yield from (result for job in jobs for result in _replay(job, options))
        return
    # Ctrl-C ends the workers at once, and without a traceback from each.
    quietly = signal.SIGINT, signal.SIG_DFL
    pool = ProcessPoolExecutor(min(workers, len(jobs)), initializer=signal.signal, initargs=quietly)
    try:
        for done in as_completed([pool.submit(_replay, job, options) for job in jobs]):
            yield from done.result()
    except BrokenProcessPool:
        raise FanfoldError("a replay process was killed, perhaps for want of memory") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _jobs(files: Sequence[File], workers: int) -> Iterator[list[FileResult]]:
    """Group files into jobs, largest first. A database is split; small files share one."""
    job: list[FileResult] = []
    size = 0
    for file in sorted(files, key=lambda file: -file.size):
        if is_database(file.path):
            yield from ([FileResult(file, share, workers)] for share in range(workers))
            continue
        job.append(FileResult(file))
        if (size := size + file.size) >= _JOB_BYTES:
            yield job
            job, size = [], 0
    if job:
        yield job


def _replay(job: list[FileResult], options: Options) -> list[FileResult]:
    with ExitStack() as stack:
        # What the engine would tell a user about a live request is of no use here.
        logging.disable(logging.WARNING)
        stack.callback(logging.disable, logging.NOTSET)
        players = [Player(settings) for settings in options.trials]
        for player in players:
            stack.callback(player.close)
        for number, result in enumerate(job):
            try:
                transcripts = result.file.read()
                with naming_errors(result.file.path):
                    if result.file.named and not any(map(has_reply, transcripts)):
                        raise InputError("there is nothing to replay: it has no reply by a model")
                    for transcript in transcripts[result.share :: result.shares]:
                        result.skipped += transcript.skipped
                        recording = Recording(transcript, options.model, options.from_text)
                        result.replayed.append(_play(result.file, recording, players, str(number)))
            except InputError as error:
                result.error = str(error)
    return job


def _play(file: File, recording: Recording, players: list[Player], owner: str) -> Replayed:
    transcript = recording.transcript
    replayed = Replayed(
        path_text(file.path),
        transcript.id,
        transcript.client,
        transcript.heading(),
        recording.model,
        transcript.parent,
        recording.measured,
    )
    for player in players:
        played = list(player.play(recording, owner))
        replayed.ids = [step.id for step, _, _ in played]
        replayed.recorded = [recorded for _, recorded, _ in played]
        replayed.trials.append([tally for _, _, tally in played])
    return replayed
