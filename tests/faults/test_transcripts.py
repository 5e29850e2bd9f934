"""Whatever a file holds, a command reads it or refuses it in one line."""

import json
import random

import pytest
from faults.mutations import ODD, damaged, paths, spoiled
from faults.sizes import rounds
from transcripts.writers import LINES, plain_lines, write_lines

from fanfold.errors import InputError
from fanfold.transcripts import read_transcripts


def write_spoiled(client, folder, rounds):
    chance, lines = random.Random(0), LINES[client]()
    places = [(at, path) for at, line in enumerate(lines) for path in paths(line)]
    for number in range(rounds):
        at, path = chance.choice(places)
        written = [json.dumps(line).encode() for line in lines]
        odd = spoiled(lines[at], path, chance.choice(ODD))
        written[at] = odd if number % 3 else damaged(written[at], chance)
        file = folder / f"{number}.jsonl"
        file.write_bytes(b"\n".join(written).replace(b"Fix the", b"Fix %d, the" % number))


@rounds(45, 1500)
@pytest.mark.parametrize("client", LINES)
def test_any_bytes_in_any_field_are_imported_or_refused(client, tmp_path, cli, rounds):
    (folder := tmp_path / "spoiled").mkdir()
    write_spoiled(client, folder, rounds)
    for command in (["import", folder], ["replay", folder, "--json"], ["list"], ["usage"]):
        assert cli(*command).status in (0, 2), command
    assert "café" in cli("search", "build").out


@pytest.mark.parametrize(
    "line",
    [b"x" * 20_000_000, b" " * 1_000_000, b"\0" * 1_000_000, b"[" * 1_000_000, b'{"a":' * 200_000],
    ids=["long", "spaces", "NUL", "arrays", "objects"],
)
def test_one_monstrous_line_is_skipped_or_refused(tmp_path, line):
    path = write_lines(tmp_path / "chat.jsonl", plain_lines())
    path.write_bytes(path.read_bytes() + b"\n" + line)
    assert len(read_transcripts(path)[0].request.entries) == len(plain_lines())
    path.write_bytes(line)
    with pytest.raises(InputError, match=r"chat\.jsonl: "):
        read_transcripts(path)
