"""One streamed model call, through the same `Exchange` as every other door."""

import asyncio
import re
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import httpx2
import msgspec

from fanfold.agent.connection import Connection
from fanfold.agent.streams import Stream, stream_for
from fanfold.dialects import CHAT, DIALECTS
from fanfold.dialects.asking import address, key_headers
from fanfold.dialects.replies import Reply
from fanfold.engine.accounts import Account, SpendingRefused
from fanfold.engine.exchange import Exchange
from fanfold.engine.upstream import Upstream
from fanfold.engine.waiting import off_loop
from fanfold.errors import FanfoldError, InputError, SummaryError
from fanfold.folding.secrets import mask
from fanfold.settings import without_secrets

P = ParamSpec("P")
T = TypeVar("T")

_PAUSES = (0.5, 2.0)  # seconds before each further try
_LONGEST_PAUSE = 30.0
_TIMEOUT = httpx2.Timeout(600, connect=10)
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)
_NO_TOOLS = re.compile(
    r"not support (?:tools|tool|function)|support tool use|enable-auto-tool-choice|requires --jinja"
    r"|(?:tools?|function)(?: use| calling| calls)? (?:is|are) (?:not|un) ?supported"
    r"|unsupported (?:param\w*|field):? .?tools",
    re.IGNORECASE,
)


class ProviderError(FanfoldError):
    """The provider gave no usable reply. The conversation is saved, and can go on."""

    def __init__(self, text: str, status: int = 0, pause: float | None = None) -> None:
        super().__init__(text)
        self.status = status
        self.pause = pause  # set if trying again may help

    @property
    def refuses_tools(self) -> bool:
        return self.status >= 400 and bool(_NO_TOOLS.search(str(self)))


async def to_its_end(
    stop: Callable[[], object], work: Callable[P, T], /, *arguments: P.args, **named: P.kwargs
) -> T:
    """Blocking work on a thread. If cancelled, it is told to `stop`, and is waited for."""
    running = asyncio.ensure_future(off_loop(work, *arguments, **named))
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        stop()
        await asyncio.gather(running, return_exceptions=True)
        raise


class Caller:
    def __init__(self, accounts: tuple[Account, ...]) -> None:
        self._accounts = accounts
        self._client = httpx2.AsyncClient(timeout=_TIMEOUT)

    async def aclose(self) -> None:
        await self._client.aclose()

    def upstream(self, connection: Connection) -> Upstream:
        dialect = DIALECTS[connection.dialect]
        headers = {"content-type": "application/json", **key_headers(dialect, connection.key)}
        url = address(connection.base, dialect)
        return Upstream(connection.base, url, headers, accounts=self._accounts)

    async def first_model(self, connection: Connection) -> str:
        url = address(connection.base, CHAT).replace(CHAT.path, "/models")
        try:
            response = await self._client.get(url, headers=self.upstream(connection).headers)
            names = [str(model["id"]) for model in response.json()["data"]]
            return next(name for name in names if "embed" not in name)
        except httpx2.HTTPError as error:
            raise _unreachable(connection, error) from error
        except (*_MALFORMED, StopIteration):
            where = without_secrets(connection.base)
            raise InputError(f"{where} lists no model, so name one with --model") from None

    async def call(
        self,
        connection: Connection,
        exchange: Exchange,
        body: bytes,
        on_text: Callable[[str], None],
        stop: Callable[[], object],
    ) -> Stream:
        """Send a prepared exchange, again after an overflow or a passing failure."""
        pauses = iter(_PAUSES)
        while not exchange.answer:
            try:
                if stream := await self._attempt(connection, exchange, body, on_text, stop):
                    return stream
            except ProviderError as error:
                if error.pause is None or (pause := next(pauses, None)) is None:
                    raise
                await asyncio.sleep(min(error.pause or pause, _LONGEST_PAUSE))
                await to_its_end(stop, exchange.again)
        status, said = exchange.answer[0], _message(exchange.answer[1]).removeprefix("fanfold: ")
        raise SummaryError(said) if status == 424 else SpendingRefused(said, status=status)

    async def _attempt(
        self,
        connection: Connection,
        exchange: Exchange,
        body: bytes,
        on_text: Callable[[str], None],
        stop: Callable[[], object],
    ) -> Stream | None:
        """None if there is another view to try."""
        upstream, stream = self.upstream(connection), stream_for(connection.dialect)
        reply, retries = None, False
        try:
            async with self._client.stream(
                "POST", upstream.url, content=exchange.body or body, headers=upstream.headers
            ) as response:
                kind = response.headers.get("content-type", "")
                reply = exchange.watch(response.status_code, kind)
                async for chunk in response.aiter_bytes():
                    for text in stream.feed(reply.feed(chunk)):
                        on_text(text)
            rest = reply.end()
            retries = exchange.may_retry(reply) and await to_its_end(stop, exchange.retry, reply)
            if not retries:
                _finish(response, reply, rest, stream, on_text)
        except httpx2.HTTPError as error:
            if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout):
                exchange.unreached()
            raise _unreachable(connection, error, begun=bool(reply and reply.begun)) from error
        except _MALFORMED as error:
            cause = f"the server's reply is not in the {connection.dialect} dialect"
            raise ProviderError(f"{cause} (see --dialect)") from error
        finally:
            if reply and not retries and (reply.usage or not stream.error):
                exchange.finish(reply)
        return None if retries else stream


def _finish(
    response: httpx2.Response,
    reply: Reply,
    rest: bytes,
    stream: Stream,
    on_text: Callable[[str], None],
) -> None:
    if not response.is_success:
        raise _refused(response, rest)
    if reply.streamed:
        for text in stream.feed(rest):
            on_text(text)
    elif (whole := msgspec.json.decode(rest)).get("error"):
        stream.error = whole
    else:
        stream.take_whole(whole)
        stream.ended = True
    if stream.error:
        raise ProviderError(f"the provider failed: {_message(stream.error)}")
    if not stream.ended:
        raise ProviderError("the reply broke off")


def _refused(response: httpx2.Response, body: bytes) -> ProviderError:
    status = response.status_code
    try:
        said = _message(msgspec.json.decode(body))
    except (ValueError, RecursionError):
        said = _message(body.decode(errors="replace"))
    hint = " (key_variable names the variable that holds the key)" * (status == 401)
    error = ProviderError(f"the provider answered {status}: {said}{hint}", status)
    passing = status in (408, 409, 429) or status >= 500
    if passing and not error.refuses_tools and response.headers.get("x-should-retry") != "false":
        wait = response.headers.get("retry-after", "")
        error.pause = float(wait) if re.fullmatch(r"[0-9]{1,5}(\.[0-9]+)?", wait) else 0
    return error


def _unreachable(connection: Connection, error: Exception, begun: bool = False) -> ProviderError:
    cause = str(error) or type(error).__name__
    if begun:
        return ProviderError(f"the reply broke off: {cause}")
    text = f"can't reach {without_secrets(connection.base)}: {cause}"
    return ProviderError(text, pause=None if isinstance(error, httpx2.ReadTimeout) else 0)


def _message(error: Any) -> str:
    while isinstance(error, list | dict) and error:
        if isinstance(error, list):
            error = error[0]
        elif inner := error.get("error") or error.get("message") or error.get("detail"):
            error = inner
        else:
            break
    return " ".join(mask(str(error)[:5_000]).split())[:500]
