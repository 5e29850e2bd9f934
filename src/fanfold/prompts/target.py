"""What a model accepts in a prompt."""

import re
from typing import Literal, Self

import msgspec

from fanfold.dialects import DEFAULT_DIALECT, DIALECT_NAMES, DIALECTS, Dialect, DialectName
from fanfold.errors import InputError
from fanfold.models.listings import Kind
from fanfold.models.names import canonical
from fanfold.models.traits import claude_release

# developer: it has that role. blocks: it takes several system blocks or messages. one: only one.
Roles = Literal["developer", "blocks", "one"]

_HAS_DEVELOPER = re.compile(r"(ft:)?(gpt-(4o|4-[1-9]\b|[5-9])|o[1-9]\b(?!(?<=o1)-(mini|preview)))")


class Target(msgspec.Struct, frozen=True):
    """A model, and the prompt features that it accepts. The defaults suit every server."""

    model: str = ""
    dialect: DialectName = DEFAULT_DIALECT.name
    roles: Roles = "one"
    prefill: bool = False
    prefill_fields: dict[str, bool] = {}  # what a request must say for its prefill to count

    def __post_init__(self) -> None:
        _dialect_named(self.dialect)

    @classmethod
    def of(
        cls,
        model: str,
        dialect: DialectName = DEFAULT_DIALECT.name,
        server: Kind | None = None,
        thinking: bool = False,
    ) -> Self:
        """Makes a target from the model's name, or from the kind of local server that runs it."""
        api = _dialect_named(dialect)
        if server:
            # Chat templates may refuse a second system message.
            asks = {"continue_final_message": True, "add_generation_prompt": False}
            prefill = api.prefills == "local" and server != "lmstudio" and not thinking
            return cls(model, dialect, "one", prefill, asks if server == "vllm" else {})
        claude = claude_release(model)
        prefill = bool(claude and claude.version <= (4, 5)) and api.prefills == "claude"
        roles: Roles = "one"
        if api.system_blocks or claude:
            roles = "blocks"
        elif _HAS_DEVELOPER.match(canonical(model)):
            roles = "developer"
        return cls(model, dialect, roles, prefill and not thinking)


def _dialect_named(name: str) -> Dialect:
    if name not in DIALECT_NAMES:
        raise InputError(f"dialect must be one of {', '.join(DIALECT_NAMES)}, not {name!r}")
    return DIALECTS[name]
