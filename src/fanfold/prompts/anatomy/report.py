"""The report on a request. Sizes are o200k tokens, and quoted text has its credentials masked."""

import msgspec

BURIED = 1_000  # tokens into the instructions, past which a rule competes with all before it


class RoleUse(msgspec.Struct):
    """How much of a request one role holds."""

    role: str
    messages: int = 0
    tokens: int = 0
    carries: dict[str, int] = {}  # tokens, by kind of content


class SectionUse(msgspec.Struct):
    """One section of the instructions, with its position and size."""

    name: str
    role: str
    place: str
    offset: int  # from the start of the instructions; tool schemas aside
    tokens: int
    project: bool


class RuleUse(msgspec.Struct):
    """One rule in the instructions, with its position."""

    text: str
    section: str
    role: str
    offset: int
    project: bool
    stressed: bool  # written as MUST or NEVER, or a canary
    buried: bool


class Duplicate(msgspec.Struct):
    """Text that a request holds more than once, and what the copies cost."""

    text: str  # how it begins
    places: list[str]
    tokens: int  # of all copies after the first
    in_instructions: bool
    # For 1,000 requests, read from the cache and not. None if the model's prices are unknown.
    cost_cached: float | None = None
    cost_uncached: float | None = None


class ToolUse(msgspec.Struct):
    """A tool's schema size, and how often it was called."""

    name: str
    tokens: int
    calls: int


class CacheBreak(msgspec.Struct):
    """A request that lost the prompt cache, and why."""

    request: int  # the one that lost the cache, counted from 1
    place: str
    cause: str
    kept: int  # the tokens before the change, tool schemas included
    lost: int  # the earlier request's tokens from there on
    was: str = ""
    now: str = ""
    expected: bool = False  # a fold or a client's compaction has to rewrite the prefix


class Assembled(msgspec.Struct):
    """What `Prompt.from_text` makes of the leading instructions."""

    tokens: int
    saved: int
    rule_offset: int | None  # where the chief buried rule lands then


class Anatomy(msgspec.Struct):
    """Everything found in a request or a series of them."""

    model: str
    dialect: str
    tokens: int
    requests: int  # that were compared for the cache
    roles: list[RoleUse]
    unused_roles: list[str]
    prefill: bool
    sections: list[SectionUse]
    rules: list[RuleUse]
    duplicates: list[Duplicate]
    tools: list[ToolUse]
    cache_breaks: list[CacheBreak]
    assembled: Assembled | None = None
    advice: list[str] = []
    notes: list[str] = []  # about what was and wasn't read

    def chief_rules(self) -> list[RuleUse]:
        """The rules, those that most deserve a good place first."""
        return sorted(self.rules, key=lambda r: (not r.project, not r.stressed, r.offset))
