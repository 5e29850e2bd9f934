from typing import NamedTuple

import pytest

from support import prose


class Flat(NamedTuple):
    text: str
    rule: str
    twice: str


@pytest.fixture
def flat():
    """A system prompt of 19,000 characters, with the project's rules at its end, and twice."""
    rule = "You MUST run `make audit` before you report that a task is done."
    twice = f"# Harbour\n\n{prose(60, seed=1)}\n\n## Working here\n{rule}\n\n{prose(200, seed=2)}"
    skills = "\n".join(f"- skill_{n}: {prose(25, seed=10 + n)}" for n in range(40))
    start = (
        "You are a general-purpose agent called Gull.\n\n"
        f"# Turn instructions\n\n{prose(500, seed=3)}\n\n"
        f"# Extensions\n\n## developer\n\n{prose(600, seed=4)}\n\n"
        f"## skills\n\n{skills}\n\n## memory\n\n"
    )
    end = (
        "\n\n# Additional instructions\n\n"
        f"### Global Hints\nThese come from the user's own files.\n{twice}\n\n"
        f"### Project Hints\nThese come from the working directory.\n{twice}\n"
    )
    filler = prose(4000, seed=5)[: 19_000 - len(start + end)]
    return Flat(start + filler + end, rule, twice)
