"""What a model answered to a request that fanfold made itself."""

from typing import Literal

import msgspec

from fanfold.dialects.base import Dialect
from fanfold.dialects.services import with_tier
from fanfold.events import Usage
from fanfold.items import Part

Stop = Literal["end", "length", "refusal"]

_STOPS: dict[str, Stop] = {
    **dict.fromkeys(("length", "max_tokens", "incomplete"), "length"),
    **dict.fromkeys(("model_context_window_exceeded", "pause_turn", "compaction"), "length"),
    **dict.fromkeys(("refusal", "content_filter"), "refusal"),
}


class Answer(msgspec.Struct, frozen=True):
    text: str
    calls: tuple[Part, ...] = ()
    stop: Stop = "end"
    usage: Usage | None = None


def read_answer(dialect: Dialect, body: bytes) -> Answer:
    """Raises ValueError if the body is not a model's reply."""
    try:
        reply = msgspec.json.decode(body)
        messages, reason, usage = dialect.open_reply(reply)
        parts = [part for m in messages for part in dialect.read({**m, "role": "assistant"})[1]]
        declined = any(m.get("refusal") for m in messages)
        return Answer(
            "\n".join(part.text for part in parts if part.kind == "text"),
            tuple(part for part in parts if part.kind == "call"),
            "refusal"
            if declined or any(part.name == "refusal" for part in parts)
            else _STOPS.get(reason, "end"),
            dialect.usage(with_tier(usage, reply.get("service_tier"))) if usage else None,
        )
    except (LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(f"not a {dialect.name} reply") from error
