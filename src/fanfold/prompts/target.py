"""What a model accepts in a prompt."""

import re
from typing import Literal, Self

import msgspec

from fanfold.errors import InputError
from fanfold.models.listings import Kind
from fanfold.models.names import canonical
from fanfold.models.traits import claude_release
from fanfold.settings.schema import DialectName

# developer: it has that role. blocks: it takes several system blocks or messages. one: only one.
Roles = Literal["developer", "blocks", "one"]

_HAS_DEVELOPER = re.compile(r"(ft:)?(gpt-(4o|4-[1-9]\b|[5-9])|o[1-9]\b(?!(?<=o1)-(mini|preview)))")


class Target(msgspec.Struct, frozen=True):
    """The defaults are what every server accepts."""

    model: str = ""
    dialect: DialectName = "chat"
    roles: Roles = "one"
    prefill: bool = False
    prefill_fields: dict[str, bool] = {}  # what a request must say for its prefill to count

    def __post_init__(self) -> None:
        if self.dialect not in ("chat", "responses", "messages"):
            raise InputError(f"dialect must be chat, responses or messages, not {self.dialect!r}")

    @classmethod
    def of(
        cls,
        model: str,
        dialect: DialectName = "chat",
        server: Kind | None = None,
        thinking: bool = False,
    ) -> Self:
        """Judged by the model's name, or by the kind of local server that runs it."""
        if server:
            # Chat templates may refuse a second system message.
            asks = {"continue_final_message": True, "add_generation_prompt": False}
            prefill = dialect == "chat" and server != "lmstudio" and not thinking
            return cls(model, dialect, "one", prefill, asks if server == "vllm" else {})
        claude = claude_release(model)
        prefill = bool(claude and claude.version <= (4, 5)) and dialect == "messages"
        roles: Roles = "one"
        if dialect == "messages" or claude:
            roles = "blocks"
        elif _HAS_DEVELOPER.match(canonical(model)):
            roles = "developer"
        return cls(model, dialect, roles, prefill and not thinking)
