"""Splits a shell command into its simple commands, as far as that is possible without a shell."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from fanfold.folding.analysis.client_patterns import word_set

_MAX_TOKENS = 2_000
_HEREDOC = re.compile(r"""(?<!<)<<-? ?(['"\\]?)([A-Za-z_]\w{0,40})['"]?""")
_TOKEN = re.compile(
    r"""(?P<skip>#.*+|\\\n|\d?[<>]&[\d-])|(?P<redirect>[\d&]?>>?\|?|<<<|<)"""
    r"""|(?P<operator>\|\||&&|\|&|[|;&\n()])"""
    r"""|(?P<word>(?:\$\([^()]{0,500}+\)|[^\s|;&<>()'"\\]|\\.|'[^']*+'?|"(?:[^"\\]|\\(?s:.))*+"?)++)"""
)
_QUOTED = re.compile(r"""'([^']*+)'?|"((?:[^"\\]|\\(?s:.))*+)"?|\\(.)""")
_ASSIGNMENT = re.compile(r"\w{1,80}=")
_PREFIXES = word_set(
    "sudo env time nice nohup command exec xargs timeout npx bunx uvx if then else elif do while "
    "until ! {"
)
_RUNNERS = (
    *(("uv", "run"), ("poetry", "run"), ("pipenv", "run"), ("bundle", "exec"), ("pnpm", "exec")),
    *(("mise", "exec"), ("python", "-m"), ("python3", "-m")),
)
_BODY = "\0"  # with a number, stands for a here-document


@dataclass(slots=True)
class Command:
    words: list[str] = field(default_factory=list)  # the program comes first, without its folder
    directory: str = ""
    outputs: list[tuple[str, str]] = field(default_factory=list)  # the operator and its target
    stdin: str | None = None  # a here-document
    literal: bool = True  # the shell expands nothing in it
    more_arguments: bool = False  # `xargs` adds some

    @property
    def program(self) -> str:
        return self.words[0] if self.words else ""

    @property
    def operands(self) -> list[str]:
        return [word for word in self.words[1:] if word and word[0] != "-"]

    def resolve(self, path: str) -> str:
        if not self.directory or path.startswith(("/", "~", "$")) or path[1:2] == ":":
            return path
        return posixpath.normpath(f"{self.directory}/{path}")


def pipelines_of(text: str, directory: str = "") -> list[list[Command]]:
    """The pipelines in order. `cd` is left out, and shows in the commands that follow it."""
    pipelines: list[list[Command]] = [[]]
    outer: list[str] = []
    for command, operator in _commands(text):
        command.directory = directory
        _drop_prefixes(command)
        if command.program in ("cd", "pushd"):
            directory = command.resolve(next(iter(command.operands), "~"))
        elif command.words or command.outputs:
            pipelines[-1].append(command)
        if operator == "(":
            outer.append(directory)
        elif operator == ")" and outer:
            directory = outer.pop()
        if operator not in ("|", "|&") and pipelines[-1]:
            pipelines.append([])
    return pipelines[:-1]


def _commands(text: str) -> Iterator[tuple[Command, str]]:
    text, bodies = _without_heredocs(text) if "<<" in text else (text, {})
    command, redirect = Command(), ""
    for token, _ in zip(_TOKEN.finditer(text), range(_MAX_TOKENS), strict=False):
        word = token[0]
        if token.lastgroup == "operator":
            yield command, word
            command, redirect = Command(), ""
        elif token.lastgroup == "redirect":
            redirect = word
        elif word in bodies:
            command.stdin, command.literal = bodies[word]
        elif token.lastgroup == "word":
            if "'" in word or '"' in word or "\\" in word:
                word = _QUOTED.sub(lambda quoted: quoted[quoted.lastindex or 0], word)
            if ">" in redirect:
                command.outputs.append((redirect, word))
            elif not redirect:
                command.words.append(word)
            redirect = ""
    yield command, ""


def _without_heredocs(text: str) -> tuple[str, dict[str, tuple[str, bool]]]:
    kept: list[str] = []
    bodies: dict[str, tuple[str, bool]] = {}
    lines = iter(text.split("\n"))
    for line in lines:
        if opening := _HEREDOC.search(line):
            body = ""
            for inner in lines:
                if inner.strip() == opening[2]:
                    break
                body += f"{inner}\n"
            name = f"{_BODY}{len(bodies)}"
            bodies[name] = (body, bool(opening[1]) or not any(mark in body for mark in "$`\\"))
            line = f"{line[: opening.start()]} {name} {line[opening.end() :]}"
        kept.append(line)
    return "\n".join(kept), bodies


def _drop_prefixes(command: Command) -> None:
    """Takes off what only starts the real program, such as `sudo` or `uv run`."""
    words, at = command.words, 0
    while at < len(words):
        word = posixpath.basename(words[at])
        if (word, *words[at + 1 : at + 2]) in _RUNNERS:
            at += 2
        elif word in _PREFIXES or _ASSIGNMENT.match(words[at]):
            command.more_arguments |= word == "xargs"
            at += 1
        elif at and (words[at][:1] in "-0123456789" or word == "{}"):
            at += 1
        else:
            command.words = [word, *words[at + 1 :]]
            return
    command.words = []
