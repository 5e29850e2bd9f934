"""Commands as a user runs them: a new process each time, start-up included.

Only commands are used here, so the Python of an earlier release can run this too, to compare.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from suite import inputs, timer, transcripts
from suite.table import Row

EXAMPLE = Path(__file__).parents[2] / "examples" / "session.json"
FIRST_VIEW = "import fanfold; fanfold.Context().prepare([{'role': 'user', 'content': 'Hi'}])"


def start():
    python("-m", "fanfold", "compact", EXAMPLE)
    for job, arguments in {
        "`import fanfold`": ("-c", "import fanfold"),
        "the same, and a first `prepare`": ("-c", FIRST_VIEW),
        "`fanfold --help`": ("-m", "fanfold", "--help"),
        "`fanfold list`": ("-m", "fanfold", "list"),
    }.items():
        yield beside_bare("start", job, python, *arguments)
    yield beside_bare("start", "`fanfold compact` of the example", afresh, "compact", EXAMPLE)


def compact():
    return on_files("compact", "a request", saved_request)


def inspect():
    return on_files("inspect", "a request", saved_request)


def replay():
    yield from on_files("replay", "a transcript", inputs.transcript)
    yield from on_folders("replay")


def import_():
    yield from on_files("import", "a transcript", inputs.transcript)
    yield from on_folders("import")
    for length in inputs.LENGTHS:
        seconds = timer.settled(first_search(f"{length}.json") for _ in range(9))
        yield Row("import", "the first search after it", f"{length:,} messages", seconds)


def readers():
    for client, text_of in transcripts.FORMATS.items():
        yield from on_files("import", f"a session of {client}", text_of)


def show():
    for seed, length in enumerate((260, 2_600, 26_000)):  # the longest holds 22 MB
        (file := Path(f"{length}.jsonl")).write_text(inputs.transcript(length, seed))
        python("-m", "fanfold", "import", file)
        for job, refs in {"every message's line, into a pipe": (), "one message": ("m7",)}.items():
            seconds = timer.typical(python, "-m", "fanfold", "show", "last", *refs)
            yield Row("show", job, f"{length:,} messages", seconds)


def beside_bare(door, job, work, *arguments):
    """Times some work in turns with a Python that does nothing."""
    pairs = [(timer.once(work, *arguments), timer.once(python, "-c", "")) for _ in range(9)]
    return Row(door, job, "", *map(median, zip(*pairs, strict=True)), "bare Python")


def first_search(file):
    with tempfile.TemporaryDirectory() as home:
        python("-m", "fanfold", "import", file, FANFOLD_HOME=home)
        return timer.once(python, "-m", "fanfold", "search", "retry", FANFOLD_HOME=home)


def on_files(command, job, text_of):
    for length in inputs.LENGTHS:
        (file := Path(f"{length}.json")).write_text(text_of(length))
        yield Row(command, job, f"{length:,} messages", timer.typical(afresh, command, file))


def on_folders(command):
    (folder := Path("sessions")).mkdir()
    for count in (1, 10, 100):
        for seed in range(count):
            (folder / f"{seed}.jsonl").write_text(inputs.transcript(200, seed))
        seconds = timer.typical(afresh, command, folder)
        yield Row(command, "a folder, 200 messages a file", f"{count} files", seconds)


def saved_request(length):
    return json.dumps(inputs.request("chat", inputs.history("chat", length)))


def afresh(*arguments):
    with tempfile.TemporaryDirectory() as home:
        python("-m", "fanfold", *arguments, FANFOLD_HOME=home)


def python(*arguments, **environment):
    command = [sys.executable, *arguments]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
