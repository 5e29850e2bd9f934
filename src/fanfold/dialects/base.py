"""The interface of a dialect: all that fanfold knows about one provider's API."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import Any, ClassVar, Literal, NamedTuple
from urllib.parse import urlsplit

import msgspec

from fanfold.dialects.attachments import Attachment
from fanfold.dialects.refusals import Refusal, read_refusal
from fanfold.dialects.streaming import Assembler, ReplyEvent
from fanfold.dialects.summaries import Cached, SummaryCall
from fanfold.dialects.values import Json, count
from fanfold.events import Usage
from fanfold.items import Item, Part, Role

Fields = Mapping[str, Any]  # of a request, without its history

# fold: may start a fold. reuse: may only use the fold in force. stored: the provider holds the
# history, and the request has only what is new.
Mode = Literal["fold", "reuse", "stored"]

HOUR = 3600

_AZURE = re.compile(r"/deployments/([^/]+)/")


class Provider(NamedTuple):
    """A hosted provider. Its key is in NAME_API_KEY, and a gateway's address in NAME_BASE_URL."""

    name: str
    address: str
    models: str  # a pattern for the start of its models' names
    default_model: str


class Endpoint(NamedTuple):
    """What a URL's path says about the requests that go to it."""

    dialect: "Dialect"
    generates: bool = True  # counting tokens and the provider's own compaction start no fold
    model: str = ""  # where the path names it and the body does not
    billed: bool = False  # although it doesn't generate


class Edit(msgspec.Struct, frozen=True):
    """The only changes that a kept message may undergo."""

    results: Mapping[str, str] = {}  # shortened results, by call id
    drop_thinking: bool = False
    drop_citations: bool = False  # they number documents or search results that may be gone
    drop_id: bool = False  # it ties the message to reasoning that is gone


class ToolCall(NamedTuple):
    id: str
    name: str
    arguments: dict[str, Any]


class ToolResult(NamedTuple):
    id: str  # its call's
    text: str
    failed: bool = False
    attachments: Sequence[Attachment] = ()


class PendingCall(NamedTuple):
    """A tool call from a model's reply, and the way to write its result."""

    name: str
    arguments: Any
    answer: Callable[[str], Json]


class TurnOptions(NamedTuple):
    """What the agent wants of a streamed request. A dialect uses those that it has a field for."""

    tools: list[Json]
    may_call: bool
    asks_usage: bool
    max_tokens: int  # for an API that insists on a cap
    marks_cache: bool  # the model caches only when asked to
    encrypts_reasoning: bool


class Dialect(ABC):
    """One API. The abstract methods are required; the others have a default that suits most."""

    name: ClassVar[str]
    title: ClassVar[str]  # for people
    provider: ClassVar[Provider | None] = None  # whose own API it is
    substitute: ClassVar[str] = ""  # the dialect that the agent speaks in place of this one

    # Addresses and keys

    path: ClassVar[str]  # below an upstream's /v1
    version_header: ClassVar[str] = ""  # one that only its clients send

    def endpoint(self, path: str) -> Endpoint | None:
        """Returns the endpoint at a URL's path, if it is one of this dialect's."""
        return self._endpoint_at(path, self.path)

    def address(self, base: str, model: str = "", stream: bool = False) -> str:
        """Returns the URL of a model call, from a server's address with or without its version."""
        place, mark, query = base.partition("?")
        place = place.rstrip("/")
        if not place.endswith(self.path):
            place += self.path if self._is_versioned(place) else f"/v1{self.path}"
        return place + mark + query

    def unstreamed(self, url: str) -> str:
        """Returns the URL for the same call without streaming."""
        return url

    def auth_headers(self, key: str | None) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"} if key else {}

    def _endpoint_at(self, path: str, suffix: str, **facts: Any) -> Endpoint | None:
        if not path.rstrip("/").endswith(suffix):
            return None
        deployment = _AZURE.search(path)
        return Endpoint(self, model=deployment[1] if deployment else "", **facts)

    def _is_versioned(self, base: str) -> bool:
        return bool(re.search(r"/v\d", urlsplit(base).path))

    # Reading a request

    history_field: ClassVar[str] = "messages"
    prompt_fields: ClassVar[tuple[str, ...]] = ()  # those that hold the system prompt
    instruction_fields: ClassVar[tuple[str, ...]]  # all others that the model reads, and those
    secret_tool_keys: ClassVar[tuple[str, ...]] = ()  # that may hold a key, and are never archived
    reply_fields: ClassVar[tuple[str, ...]] = ()  # those that cap the reply's length
    roles: ClassVar[tuple[str, ...]] = ("system", "user", "assistant")  # in `inspect`'s words

    def recognises_request(self, fields: Container[str]) -> bool:
        """Whether a request with these fields, its history among them, must be in this dialect."""
        return self.history_field in fields and "messages" not in fields

    @abstractmethod
    def recognises(self, message: Json) -> bool:
        """Whether the message could have come from this dialect only."""

    @abstractmethod
    def read(self, message: Json) -> tuple[Role, list[Part]]:
        """Reads one message of a history."""

    def as_list(self, history: msgspec.Raw) -> msgspec.Raw:
        """Returns a history as a JSON array, where the API has a shorthand for one message."""
        return history

    def from_sdk(self, arguments: Fields) -> Fields:
        """Returns a request's fields, where the provider's SDK takes them in another form."""
        return arguments

    def has_stored_prompt(self, fields: Fields) -> bool:
        """Whether the model first reads something that the provider holds, of an unknown size."""
        return False

    def prompt_blocks(self, value: Any) -> list[Json] | None:
        """Returns a system prompt as text blocks, if it has a form that only this dialect has."""
        return None

    def mode(self, fields: Fields, last: Item | None) -> Mode:
        """Whether a request may be folded. `last` is its newest message."""
        return "fold"

    def window(self, fields: Fields) -> int | None:
        """Returns the context window that a request asks for, if it can."""
        return None

    def reply_room(self, fields: Fields) -> int:
        """Returns the request's cap on its reply, or 0."""
        return next(filter(None, [count(fields, f) for f in self.reply_fields if f in fields]), 0)

    def reply_count(self, fields: Fields) -> int:
        """Returns how many alternative replies a request asks for."""
        return max(1, count(fields, "n"))

    def stops_with_client(self, fields: Fields, url: str) -> bool:
        """Whether the provider stops writing when the connection closes, as it does a stream."""
        path = url.partition("?")[0]
        return fields.get("stream") is True or self.unstreamed(path) != path

    def cache_lifetime(self, fields: Fields, newest: Sequence[Item]) -> int:
        """Returns the seconds after which the provider's prompt cache is surely gone."""
        return HOUR

    def has_safeguards(self, fields: Fields) -> bool:
        """Whether the provider decides from the user's messages which actions are allowed."""
        return False

    def tool_loads(self, items: Sequence[Item], fields: Fields) -> list[int]:
        """Returns the positions of the messages without which a tool would no longer be loaded."""
        return []

    # Histories that the provider holds (the mode "stored")

    stored_notice: ClassVar[str] = "This conversation's history lives on the provider."

    def in_thread(self, fields: Fields) -> bool:
        """Whether the request is part of a thread whose client can resend the whole history."""
        return False

    def previous_reply(self, fields: Fields) -> str | None:
        """Returns the id of the reply that such a thread goes on from."""
        return None

    def ask_for_history(self) -> tuple[int, Json] | None:
        """Returns the status and error on which a client resends a thread's whole history."""
        return None

    # Building a view

    reply_before_user: ClassVar[bool] = False  # some refuse a user's message after a tool's

    @abstractmethod
    def user_message(self, text: str, marker: Json | None = None) -> Json:
        """Writes a user's message, under any cache `marker`."""

    @abstractmethod
    def edit(self, message: Json, edit: Edit) -> Json | None:
        """Returns the edited message, or None if nothing is left of it."""

    @abstractmethod
    def append(self, message: Json, call_id: str, text: str, marker: Json) -> Json:
        """Returns the message with `text` after a call's result, under any cache `marker`."""

    @abstractmethod
    def joined(self, first: Json, second: Json) -> Json | None:
        """Returns two user messages as one, or None if either is anything else."""

    def can_carry(self, call: Item, result: Item, call_id: str) -> bool:
        """Whether the model reads this call's result, and text may be appended to it."""
        return True

    def last_marker(self, items: Iterable[Item]) -> Json:
        """Returns the first cache marker found, searching each of these messages from its end."""
        return {}

    def state(self, folded: Sequence[Item]) -> list[Item]:
        """Returns the folded items that are settings and not chat, and so must outlive the cut."""
        return [item for item in folded if item.role == "system"]

    def orphans(self, items: Sequence[Item], shown: Sequence[int]) -> Container[int]:
        """Returns the positions in view whose id needs a message that is not in view."""
        return ()

    def arrange(
        self, opening: list[Any], state: list[Json], kept: list[tuple[Item, Any]]
    ) -> list[Any]:
        """Puts the view in order, after its instructions.

        `opening` ends with the fold, and `kept` pairs each later item with the entry to send.
        """
        return [*opening, *state, *(entry for _, entry in kept)]

    def capped(self, fields: Fields, model: str, max_tokens: int) -> Json:
        """Returns the fields to set so that the reply is capped. Empty if it can't be."""
        return {}

    def usage_option(self, fields: Fields) -> Json:
        """Returns the fields to set, if without them the reply would report no usage."""
        return {}

    # Writing messages and requests

    system_blocks: ClassVar[bool] = False  # the system prompt is a list of blocks
    results_together: ClassVar[bool] = False  # they are refused if they come in several messages
    results_field: ClassVar[str] = ""  # of the one message that holds all of a reply's results
    prefills: ClassVar[Literal["", "local", "claude"]] = ""  # which models continue a reply

    @abstractmethod
    def write(self, role: Role, parts: Sequence[Part]) -> list[Json]:
        """Writes text, calls or results as messages. It is the inverse of `read`."""

    @abstractmethod
    def tool_declaration(self, name: str, description: str, schema: Json) -> Json:
        """Writes an entry for a request's `tools`."""

    @abstractmethod
    def pending_call(self, call: Json) -> PendingCall | None:
        """Reads one tool call of a reply, if it is in this dialect."""

    @abstractmethod
    def request_body(self, model: str, prompt: list[tuple[str, str]], history: list[Any]) -> Json:
        """Writes a request. `prompt` has the role and text of each block of instructions."""

    @abstractmethod
    def turn_fields(self, options: TurnOptions) -> Json:
        """Writes the other fields of the agent's streamed request."""

    def call_id(self, name: str, id: str) -> str:
        """Returns the id that `read` gives a call with this name and id."""
        return id

    def assistant_messages(self, text: str, calls: Sequence[ToolCall] = ()) -> list[Json]:
        """Writes a reply. Blank text is left out, so an empty reply is no message at all."""
        parts = [Part("text", text)] if text.strip() else []
        parts += [Part("call", msgspec.json.encode(a).decode(), id, name) for id, name, a in calls]
        return self.write("assistant", parts) if parts else []

    def result_messages(self, results: Sequence[ToolResult]) -> list[Json]:
        """Writes the results of one reply's calls."""
        parts = [Part("result", r.text, r.id, failed=r.failed) for r in results]
        messages = self.write("tool", parts) if parts else []
        attachments = [result.attachments for result in results]
        if any(attachments) and (field := self.results_field):
            return [{**messages[0], field: self.with_attachments(messages[0][field], attachments)}]
        return self.with_attachments(messages, attachments) if any(attachments) else messages

    def with_attachments(
        self, results: Sequence[Json], attachments: Sequence[Sequence[Attachment]]
    ) -> list[Json]:
        """Adds to each result those of its attachments that the API can take."""
        written = [[b for one in own if (b := self.attachment_block(one))] for own in attachments]
        return self._attach(results, written) if any(written) else list(results)

    def content_blocks(self, text: str, attachments: Sequence[Attachment]) -> list[Json]:
        """Writes a text, and those of the attachments that the API can take."""
        return [self._text_content(text), *filter(None, map(self.attachment_block, attachments))]

    def _text_content(self, text: str) -> Json:
        return {"text": text}

    def attachment_block(self, attachment: Attachment) -> Json | None:
        """Writes an image or a document as content, if the API takes one of its kind."""
        return None

    def _attach(self, results: Sequence[Json], blocks: list[list[Json]]) -> list[Json]:
        return [*results, *(block for own in blocks for block in own)]

    def prefill_message(self, text: str) -> Json:
        """Writes the start of a reply, for the model to continue."""
        return self.assistant_messages(text)[0]

    # Asking for a summary

    late_calls_block: ClassVar[bool] = False  # no message may follow an unanswered late call

    @abstractmethod
    def summary_request(self, call: SummaryCall, client: Fields | None) -> Json:
        """Writes a request with one message and no tools. `client` is a request to the same URL."""

    @abstractmethod
    def summary_follow_up(
        self, call: SummaryCall, client: Fields, view: list[Json], last: Json, cached: Cached
    ) -> Json | None:
        """Writes a client's request with one more user message, so that it reads their cache.

        It is not stored, and forces no tool and no schema. `last` is the client's newest message.
        Returns None if the provider could run a tool, or would refuse the message.
        """

    def thinking_budget(self, fields: Fields) -> int:
        """Returns the tokens of a reply that a request sets aside for thinking."""
        return 0

    def keeps_thinking(self, fields: Fields) -> bool:
        """Whether a request tells the provider to keep the thinking of earlier turns."""
        return False

    # Reading a reply

    # Matches the events that `read_event` needs. Inside a JSON string a quote is escaped, so a
    # model's own text can't match.
    notable: ClassVar[re.Pattern[bytes]] = re.compile(
        rb'"(?:(?:usage|error)": ?[{"]|type": ?"error")'
    )
    usage_holder: ClassVar[str] = "usage"  # the reply's field
    streams_arrays: ClassVar[bool] = False  # a stream may come as one JSON array
    may_peek: ClassVar[bool] = True  # a stream's first events may be read before its SDK gets it

    @abstractmethod
    def read_event(self, data: bytes) -> ReplyEvent:
        """Reads a stream's event, or a whole reply. Raises `ValueError` if it is neither."""

    @abstractmethod
    def recognises_usage(self, reported: Container[str]) -> bool:
        """Whether token counts with these names are this dialect's."""

    @abstractmethod
    def usage(self, reported: Json) -> Usage:
        """Reads a reply's token counts."""

    @abstractmethod
    def open_reply(self, reply: Json) -> tuple[list[Json], Any, Any]:
        """Returns an unstreamed reply's messages, why it stopped, and its usage.

        The reason is "length" if it was cut off and "refusal" if it was declined, or a synonym
        that `replies.py` lists.
        """

    @abstractmethod
    def assembler(self) -> Assembler:
        """Makes the object that puts one streamed reply together, for the agent."""

    def only_opens(self, data: bytes) -> bool:
        """Whether an event says no more than that the reply has begun."""
        return False

    def read_refusal(self, status: int, body: bytes) -> Refusal | None:
        """Reads an error. Gateways pass on any provider's wording, so the default knows all."""
        return read_refusal(status, body)

    def error(self, message: str, kind: str = "invalid_request_error", code: str = "") -> Json:
        """Writes an error of fanfold's own, in the form that the dialect's clients expect."""
        return {"error": {"message": message, "type": kind, "param": None, "code": code or None}}
