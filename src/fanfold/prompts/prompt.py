"""Instructions as named sections, put in order and into the roles that a model has."""

import os
import re
from collections.abc import Container, Iterable, Iterator
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any, Literal, Self

import msgspec
from msgspec.structs import replace

from fanfold.dialects import DIALECTS
from fanfold.errors import InputError
from fanfold.prompts.canary import Canary, canaries_in
from fanfold.prompts.outline import has_heading, is_emphatic, outline, rules
from fanfold.prompts.repeats import find_repeats
from fanfold.prompts.target import Target
from fanfold.settings.reading import read_text
from fanfold.settings.schema import Layout

PROJECT_FILES = ("AGENTS.md", "SOUL.md", "CLAUDE.md", ".goosehints")
_RULES_HEADING = re.compile(r"\b(?:rules|constraints)\b", re.IGNORECASE)
# A rule about every reply means the same wherever it stands.
_EVERY_REPLY = re.compile(
    r"^(?=[^\n]{0,200}\b(?:every|each) (?:reply|response|answer)\b)"
    r"(?=[^\n]{0,200}\b(?:MUST|ALWAYS|NEVER|IMPORTANT|CRITICAL)\b)"
    r"(?:[-*] |\*\*)?[A-Z][^\n]{0,300}[.!][\"*`]{0,2}$",
    re.MULTILINE,
)
_SHORT = 400  # characters that may stand ahead of a rule without burying it


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    text: str
    rules: bool = False  # must be followed, as against being good to know
    source: Literal["platform", "project"] = "platform"
    priority: int = 0  # higher goes earlier, among the rules or among the rest


class Prompt:
    """Rules come first and apart from general context, and text included twice is sent once."""

    def __init__(self, sections: Iterable[Section] = (), *, layout: Layout = "layered") -> None:
        if layout not in ("layered", "single"):
            raise InputError(f"layout must be layered or single, not {layout!r}")
        self.layout = layout
        self.sections = list(sections)
        self._canaries: list[Canary] = []

    @classmethod
    def from_text(cls, text: str, *, layout: Layout = "layered") -> Self:
        """From a flat system prompt, going by its headings to tell rules from context."""
        return cls(_sections_of(_clean(text)), layout=layout)

    def add(
        self,
        name: str,
        text: str,
        *,
        rules: bool = False,
        source: Literal["platform", "project"] = "platform",
        priority: int = 0,
    ) -> Self:
        """Add a section, or replace the one of that name."""
        if source not in ("platform", "project"):
            raise InputError(f"source must be platform or project, not {source!r}")
        names = [section.name for section in self.sections]
        at = names.index(name) if name in names else len(names)
        self.sections[at : at + 1] = [Section(name, text, rules, source, priority)]
        return self

    def add_project(self, path: str | os.PathLike[str] = ".", *, priority: int = 0) -> Self:
        """Add a file of project rules, or those that a folder has: AGENTS.md and the like."""
        path = Path(path)
        files = [path]
        if path.is_dir():
            # A link in someone's repository must not send a file from elsewhere to the provider.
            files = [path / name for name in PROJECT_FILES if (path / name).is_file()]
            files = [file for file in files if file.resolve().is_relative_to(path.resolve())]
        for file in files:
            taken = any(section.name == file.name for section in self.sections)
            name = str(file) if taken else file.name
            self.add(name, read_text(file), rules=True, source="project", priority=priority)
        return self

    def add_canary(self, canary: Canary) -> Self:
        self._canaries.append(canary)
        return self

    def with_sections(self, sections: Iterable[Section]) -> "Prompt":
        copy = Prompt(sections, layout=self.layout)
        copy._canaries = list(self._canaries)
        return copy

    @property
    def canaries(self) -> list[Canary]:
        """Those that were added, and those that the rules state in so many words."""
        stated = (c for s in self.sections if s.rules for c in canaries_in(_clean(s.text)))
        return list({canary.rule: canary for canary in (*self._canaries, *stated)}.values())

    def arranged(self) -> list[Section]:
        """The sections as they are sent: in order, and without what came before."""
        ordered = sorted(self.sections, key=lambda s: (not s.rules, -s.priority, _rank(s)))
        ordered = [replace(section, text=_clean(section.text)) for section in ordered]
        general = (line for s in ordered if s.rules for line in _EVERY_REPLY.findall(s.text))
        if signs := dict.fromkeys((*(canary.rule for canary in self.canaries), *general)):
            first = Section("canaries", "\n".join(signs), True, "project")
            ordered = [first, *(_without_lines(section, signs) for section in ordered)]
        return list(_sent_once(ordered))

    def blocks(self, target: Target) -> list[tuple[str, str]]:
        """The instructions as pairs of role and text."""
        roles = "one" if self.layout == "single" else target.roles

        def place(section: Section) -> tuple[str, object]:
            role = "developer" if roles == "developer" and section.source == "project" else "system"
            return role, None if roles == "one" else (section.rules, section.source)

        groups = groupby(self.arranged(), place)
        return [(role, _joined(list(sections))) for (role, _), sections in groups]

    def request(self, messages: Iterable[Any], target: Target, **fields: Any) -> dict[str, Any]:
        """A request body: these instructions, the messages, and any other fields."""
        return request_body(self.blocks(target), messages, target, fields)


def request_body(
    blocks: list[tuple[str, str]], messages: Iterable[Any], target: Target, fields: dict[str, Any]
) -> dict[str, Any]:
    return {**DIALECTS[target.dialect].request_body(target.model, blocks, list(messages)), **fields}


def _rank(section: Section) -> bool:
    """At one priority, the project's rules lead the rules, and the platform's text the rest."""
    return (section.source == "project") != section.rules


def _clean(text: str) -> str:
    return text.replace("\r\n", "\n").strip("\ufeff\n").rstrip()


def _without_lines(section: Section, lines: Container[str]) -> Section:
    kept = (line for line in section.text.split("\n") if line not in lines)
    return replace(section, text="\n".join(kept).strip("\n"))


def _body(text: str) -> str:
    return (text.partition("\n")[2] if text.startswith("#") and has_heading(text) else text).strip()


def _sent_once(sections: list[Section]) -> Iterator[Section]:
    """Without long runs of lines that came before, and without whole sections that did."""
    whole = "\n".join(section.text for section in sections)
    kept: list[str] = list(whole)
    for _, again in find_repeats([whole]):
        lines = whole[again.start : again.end].split("\n")
        while lines and (lines[-1].startswith("#") or not lines[-1].strip()):
            lines.pop()  # that heading belongs to what follows
        length = len("\n".join(lines))
        kept[again.start : again.start + length] = [""] * length
    start, said = 0, set[str]()
    for section in sections:
        text = "".join(kept[start : start + len(section.text)])
        start += len(section.text) + 1
        was_cut = text != section.text
        text = re.sub(r"\n{3,}", "\n\n", text).strip("\n") if was_cut else text
        body = _body(text)
        if text.strip() and not said & {text, body} and (body or not was_cut):
            yield replace(section, text=text)
        # The same few words under two headings, or under two parents, may be two facts.
        scoped = text.startswith("###") or (body != text and not section.rules)
        if body and (section.name or section.rules) and not scoped:
            said.add(text)


def _joined(sections: list[Section]) -> str:
    """A section that follows another gets a heading, unless it has its own."""
    texts = [sections[0].text]
    for earlier, section in pairwise(sections):
        texts.append("\n\n" if _body(earlier.text) else "\n")
        if section.name and not has_heading(section.text):
            texts.append(f"# {section.name}\n")
        texts.append(section.text)
    return "".join(texts)


def _sections_of(text: str) -> Iterator[Section]:
    stretches = outline(text)
    project_start = next((stretch.start for stretch in stretches if stretch.project), None)
    for stretch, following in zip(stretches, [*stretches[1:], None], strict=True):
        own = text[stretch.start : stretch.end]
        # Only a heading is a name: anything else would be added to the text.
        name = stretch.name if has_heading(own) else ""
        stressed = any(is_emphatic(rule) for _, rule in rules(own))
        if stretch.project:
            # A section can move ahead only if it stands alone, with no parent's scope or children.
            alone = stretch.level <= 2 and not (following and following.level > stretch.level)
            deep = stretch.start - (project_start or 0) > _SHORT
            yield Section(name, own, True, "project", priority=int(stressed and alone and deep))
        elif not stretch.start and len(own) <= _SHORT:
            yield Section(name, own, True, priority=2)  # who the agent is
        else:
            named = bool(_RULES_HEADING.search(name)) or any(canaries_in(own))
            binding = named or (stressed and project_start is None)
            yield Section(name, own, binding, priority=-(binding and len(own) > _SHORT))
