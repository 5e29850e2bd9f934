"""Turns the findings into advice, the most valuable first."""

from collections import Counter
from collections.abc import Iterator

from fanfold.dialects import DIALECTS
from fanfold.prompts.anatomy.report import BURIED, Anatomy
from fanfold.prompts.outline import first_words
from fanfold.prompts.target import Target

_HEAVY_TOOLS = 2_000
_HEAVY_REPEATS = 2_000
_FIXES = {
    "a clock time changed": "Send the time with each user turn, and never rewrite it.",
    "the tools changed": "Offer the same tools from the first request on.",
    "the tools were reordered": "Sort them.",
    "the model changed": "Each model has a cache of its own, so switch rarely.",
    "the provider read little from its cache": "Set log_requests = true to see what changed.",
}


def advise(anatomy: Anatomy) -> list[str]:
    checks = (_cache, _buried_rules, _duplicates, _roles, _tools, _assembly)
    return [line for check in checks for line in check(anatomy)]


def _cache(anatomy: Anatomy) -> Iterator[str]:
    breaks = [found for found in anatomy.cache_breaks if not found.expected]
    for cause, times in Counter(found.cause for found in breaks).most_common(3):
        same = [found for found in breaks if found.cause == cause]
        fix = _FIXES.get(cause, "Add to the end of a history, and leave what was sent as it is.")
        where = "" if same[0].place in ("usage", "model") else f" in {same[0].place}"
        yield (
            f"{times:,} of {anatomy.requests:,} requests lost the cache because {cause}{where}, "
            f"{sum(found.lost for found in same):,} tokens in all. {fix}"
        )


def _buried_rules(anatomy: Anatomy) -> Iterator[str]:
    if buried := [rule for rule in anatomy.chief_rules() if rule.buried]:
        whose = "The project's rule" if buried[0].project else "The rule"
        more = len({rule.text for rule in buried}) - 1
        others = f" {more:,} more lie past token {BURIED:,}." if more else ""
        yield (
            f"{whose} “{first_words(buried[0].text, 80)}” is buried {buried[0].offset:,} tokens in."
            f"{others} Put what must be followed first, apart from general context."
        )


def _duplicates(anatomy: Anatomy) -> Iterator[str]:
    if twice := [found for found in anatomy.duplicates if found.in_instructions]:
        first, again, *_ = twice[0].places
        yield (
            f"{sum(found.tokens for found in twice):,} tokens of the instructions are repeats, "
            f"sent with every request. The largest is in {first} and in {again}. Send it once."
        )
    repeated = sum(found.tokens for found in anatomy.duplicates if not found.in_instructions)
    if repeated > max(_HEAVY_REPEATS, anatomy.tokens / 20):
        yield f"At least {repeated:,} tokens of the history are repeats, which a fold drops."


def _roles(anatomy: Anatomy) -> Iterator[str]:
    homes = {section.role for section in anatomy.sections if section.project}
    if "developer" in anatomy.unused_roles and homes:
        if Target.of(anatomy.model).roles == "developer":
            yield f"Project rules belong in the developer role, which {anatomy.model} has."
    elif DIALECTS[anatomy.dialect].system_blocks and "system" in homes:
        places = {section.place for section in anatomy.sections if section.role == "system"}
        if places == {"system"} and not all(section.project for section in anatomy.sections):
            yield "Give the project's rules a system block of their own."


def _tools(anatomy: Anatomy) -> Iterator[str]:
    idle = [tool for tool in anatomy.tools if not tool.calls]
    if (tokens := sum(tool.tokens for tool in idle)) > _HEAVY_TOOLS:
        yield (
            f"{len(idle):,} of {len(anatomy.tools):,} tools are not called here, and take "
            f"{tokens:,} tokens of every request; {idle[0].name} is the largest. "
            "Drop or defer those that aren't needed."
        )


def _assembly(anatomy: Anatomy) -> Iterator[str]:
    if not (assembled := anatomy.assembled):
        return
    gains = []
    if assembled.rule_offset is not None and assembled.rule_offset < BURIED:
        gains.append(f"put that rule at token {assembled.rule_offset:,}")
    if assembled.saved > 50:
        gains.append(f"send {assembled.saved:,} tokens less")
    if gains:
        yield f"fanfold.Prompt.from_text(instructions) would {' and '.join(gains)}."
