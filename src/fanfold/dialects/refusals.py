"""Recognises the errors that a changed request can avoid, in each provider's wording."""

import re

import msgspec


class Overflow(msgspec.Struct, frozen=True):
    """The request was too large."""

    limit: int | None = None  # the most that the prompt may take, if the error says
    sent: int | None = None
    excess: int | None = None
    of_bytes: bool = False  # too many bytes or images, or a guess: it teaches no window


class StaleThinking(msgspec.Struct, frozen=True):
    """A thinking block was signed against another prefix."""


class MissingThinking(msgspec.Struct, frozen=True):
    """A tool call was sent back without the thinking that led to it."""


class RolesMustAlternate(msgspec.Struct, frozen=True):
    """A model takes no user message straight after another, or after a tool's."""


class UsageOptionRefused(msgspec.Struct, frozen=True):
    """The server doesn't know `stream_options`."""


class Invalid(msgspec.Struct, frozen=True):
    """The request was called invalid, for no cause that fanfold knows."""


Refusal = (
    Overflow | StaleThinking | MissingThinking | RolesMustAlternate | UsageOptionRefused | Invalid
)

# A status of 200 stands for an error inside a successful response.
_RETRYABLE_STATUSES = (200, 400, 413, 422)
_READ = 20_000  # an error that echoes the request says what matters first

_TOKENS = re.compile(
    r"context_length_exceeded|exceed_context_size_error|contextwindowexceedederror"
    r"|prompt is too long|input is too long|input tokens exceeded|exceed context limit"
    r"|exceeds the (?:context window|available context size|maximum number of tokens)"
    r"|maximum context length|configured limit of [\d,]{1,12} tokens|exceeded max context length"
    r"|context size has been exceeded|token count is [\d,]{1,12} but model only supports"
    r"|context length of only|n_ctx[\": (]|prompt too long|prompt exceeds max length"
    r"|maximum (?:prompt|allowed input) length|reduce the length of the messages"
    r"|(?:longer|greater) than the (?:model.{1,6}s )?context length|configured context size is"
    r"|prompt token count of [\d,]{1,12} exceeds|context window exceeds limit"
    r"|exceeded model token limit|range of input length should be"
    r"|context (?:length|window) exceeded|model_(?:max_prompt_tokens|context_window)_exceeded"
)
_ALTERNATE = re.compile(
    rb"roles (?:must|should) alternate|not support successive user"
    rb"|Unexpected role \S{1,7}user\S{1,7} after role \S{1,7}tool"
)
_MISSING_THINKING = re.compile(
    r"thinking mode must be passed back|reasoning_content is missing"
    r"|must start with a thinking block|expected `thinking` or `redacted_thinking`"
)
_BYTES = re.compile(
    r"request_too_large|too (?:many|much) (?:images|media)|maximum of \d+ pdf pages"
    r"|decoded body exceeds \d+ bytes|request payload size exceeds the limit"
)
_OVERFLOW_CODE = re.compile(r"context_length_exceeded|contextwindowexceedederror")
# Some come as a 413 or a 400, and advise a shorter message, as an overflow would.
_RATE_LIMIT = re.compile(
    r"rate[_ -]?limit|per (?:min|hour|day)|\((?:tpm|tpd|itpm)\)|throttling|resource_exhausted"
)
_LIMIT = re.compile(
    r"(?:maximum context length is|configured limit of|context length of only|tokens allowed"
    r"|n_ctx|available context size|tokens >|\+ \d{1,9} >|maximum prompt length is"
    r"|context length(?: of)?|exceeds the limit of|model token limit|allowed input length of"
    r"|input length should be \[1,|configured context size is|too large for model with"
    r"|model only supports up to)"
    r"[\": (]{1,4}(\d[\d,]{2,12})"
)
_SENT = re.compile(
    r"(?:resulted in|prompt is too long|n_prompt_tokens|input token count(?: is)?"
    r"|exceed context limit"
    r"|request contains|prompt (?:token count of|contains|has)|input length|the input)"
    r"[\": (]{1,4}(\d[\d,]{0,12})|\((\d{1,9}) in the messages"
)
_REPLY = re.compile(
    r"(?:is too large: |\d \+ )(\d{1,9})|\b(\d{1,9}) (?:in the (?:comp|output)|output tok)"
)
# Validation errors quote the request, and a conversation may speak of overflows too.
_QUOTED = re.compile(r"""["']input\\?["']: ?\\?["'{\[]""")
_EXCESS = re.compile(r"exceeded max context length by (\d{1,9})")


def read_refusal(status: int, body: bytes) -> Refusal | None:
    """Returns the cause that an error names, if it is a known one."""
    # llama.cpp reports a template's objection as a fault of its own.
    if status in (*_RETRYABLE_STATUSES, 500) and _ALTERNATE.search(body, 0, _READ):
        return RolesMustAlternate()
    if status not in _RETRYABLE_STATUSES:
        return None  # rate limits speak of tokens too
    text = body[:_READ].decode(errors="replace").lower().replace(r"\u003e", ">")
    text = _QUOTED.split(text, maxsplit=1)[0]
    if "the block is bound to a different conversation" in text:
        return StaleThinking()
    if _MISSING_THINKING.search(text):
        return MissingThinking()
    if _RATE_LIMIT.search(text) and not _OVERFLOW_CODE.search(text):
        return None
    if _TOKENS.search(text):
        limit = _number(_LIMIT, text)
        if limit and (_number(_REPLY, text) or 0) >= limit:
            return None  # it is the reply's maximum that is too large, and no fold helps
        return Overflow(limit, _number(_SENT, text), _number(_EXCESS, text))
    if status == 413 or _BYTES.search(text):
        return Overflow(of_bytes=True)
    return UsageOptionRefused() if "stream_options" in text or "include_usage" in text else None


def unexplained(status: int | None) -> Invalid | None:
    """Classifies an error in which `read_refusal` found no cause."""
    return Invalid() if status in (400, 422) else None


def _number(pattern: re.Pattern[str], text: str) -> int | None:
    match = pattern.search(text)
    return int(match[match.lastindex or 1].replace(",", "")) if match else None
