"""Spots a large conversation in a format that no dialect reads, so that its user can be told."""

import re
from itertools import islice

from fanfold.dialects.bodies import TooLargeError, decode_body
from fanfold.settings import Settings

MOST_SEARCHED = 32 << 20  # bytes
_LARGE = 64_000  # bytes
_BYTES_PER_TOKEN = 4

# These may hold messages, but no model is asked to go on from them.
_NO_TURN = re.compile(
    r"[/:](?:batch|embed|rerank|upload|files|fine[_-]?tun|tuning|evals|moderations|datasets"
    r"|count[_-]?tokens|computetokens|tokenize|cachedcontents)",
    re.IGNORECASE,
)
_OBJECT = re.compile(rb"\s*+\{")
# Inside a JSON string a quote is escaped, so a text that quotes a conversation can't match.
_EARLIER_REPLY = re.compile(
    rb'"(?:(?:role|author|type)"\s{0,9}:\s{0,9}"(?i:assistant|model|chatbot|bot|ai|model_output'
    rb'|function_call|function_result)"|assistantResponseMessage"\s{0,9}:)'
)
# A prompt that is already in a chat template. It ends with one of these, so a reply makes two.
_TEMPLATE_TURN = re.compile(
    rb"<\|(?:im_start\|>|start_header_id\|>)assistant|<start_of_turn>model|\[/INST\]"
    rb"|\\n\\nAssistant:"
)
_PROMPT = re.compile(rb'"(?:prompt|inputs)"\s{0,9}:')
_APIS = {
    r"/converse(?:-stream)?$": "Bedrock's Converse API",
    r"/invoke(?:-with-response-stream)?$": "this model's own format on Bedrock",
    r"/v1internal:\w+$": "Google's Code Assist API",
    r"/interactions$": "Gemini's Interactions API",
    r"/v[12]/chat$": "Cohere's chat API",
}
_LAST_SEGMENT = re.compile(r"[/:][A-Za-z_-]{1,40}$")  # no id, which would make each notice new


def may_be_conversation(method: str, path: str, content_type: str) -> bool:
    """Whether a request that passes through is worth showing to `unfolded_notice`."""
    return method == "POST" and "multipart" not in content_type and not _NO_TURN.search(path)


def unfolded_notice(path: str, body: bytes, encoding: str, settings: Settings) -> str | None:
    """What to tell the user, if the body is a large conversation. It is the same for one API."""
    try:
        body = decode_body(body, encoding) or b""
    except TooLargeError:
        return None
    if not (is_large(len(body), settings) and _OBJECT.match(body) and _has_reply(body)):
        return None
    return (
        f"A large conversation was sent on unfolded, because fanfold doesn't read {_api_at(path)}. "
        "It can outgrow the model's window, and it isn't archived or counted in usage."
    )


def is_large(size: int, settings: Settings) -> bool:
    """Whether a body of this many bytes is one that its user would expect to be looked after."""
    limits = filter(None, (settings.effective_budget, settings.context_limit))
    return settings.enabled and size >= min([_LARGE, *(n * _BYTES_PER_TOKEN for n in limits)])


def _has_reply(body: bytes) -> bool:
    if _EARLIER_REPLY.search(body):
        return True
    return bool(_PROMPT.search(body)) and any(islice(_TEMPLATE_TURN.finditer(body), 1, 2))


def _api_at(path: str) -> str:
    path = path.rstrip("/")
    if known := next((name for ending, name in _APIS.items() if re.search(ending, path)), None):
        return known
    last = _LAST_SEGMENT.search(path)
    return f"the format of requests to …{last[0]}" if last else "its format"
