"""One streamed model call, through the same `Exchange` as every other door."""

import asyncio
import concurrent.futures
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import httpx2
import msgspec

from fanfold.agent.connection import Connection
from fanfold.agent.failures import ProviderError, message_of, refused, unreachable
from fanfold.agent.questions import Choice, Questions
from fanfold.agent.streams import STREAMS, Stream
from fanfold.concurrency import off_loop
from fanfold.costs.accounts import Account, SpendingRefused
from fanfold.dialects import CHAT, DIALECTS, Json
from fanfold.dialects.asking import address, key_headers
from fanfold.dialects.endpoints import Endpoint
from fanfold.dialects.replies import Reply
from fanfold.dialects.request import Request
from fanfold.engine import Context, Exchange
from fanfold.errors import InputError, SummaryError, TurnCancelled
from fanfold.events import Event
from fanfold.settings import Settings, without_secrets
from fanfold.settings.network import find_proxy
from fanfold.upstream import Upstream

P = ParamSpec("P")
T = TypeVar("T")

_PAUSES = (0.5, 2.0)  # seconds before each further try
_LONGEST_PAUSE = 30.0
_TIMEOUT = httpx2.Timeout(600, connect=10)
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


async def run_to_completion(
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


class ModelCaller:
    def __init__(
        self, context: Context, owner: str, settings: Settings, accounts: tuple[Account, ...]
    ) -> None:
        self._context, self._owner = context, owner
        self._settings, self._accounts = settings, accounts
        self._clients: dict[str | None, httpx2.AsyncClient] = {}  # by proxy

    async def aclose(self) -> None:
        for client in self._clients.values():
            await client.aclose()

    def _client(self, url: str) -> httpx2.AsyncClient:
        if (proxy := find_proxy(url)) not in self._clients:
            transport = httpx2.AsyncHTTPTransport(proxy=proxy)
            self._clients[proxy] = httpx2.AsyncClient(transport=transport, timeout=_TIMEOUT)
        return self._clients[proxy]

    def upstream(self, connection: Connection) -> Upstream:
        dialect = DIALECTS[connection.dialect]
        headers = {"content-type": "application/json", **key_headers(dialect, connection.key)}
        url = address(connection.base, dialect)
        return Upstream(connection.base, url, headers, accounts=self._accounts, single_user=True)

    async def first_model(self, connection: Connection) -> str:
        url = address(connection.base, CHAT).replace(CHAT.path, "/models")
        try:
            response = await self._client(url).get(url, headers=self.upstream(connection).headers)
            names = [str(model["id"]) for model in response.json()["data"]]
            return next(name for name in names if "embed" not in name)
        except httpx2.HTTPError as error:
            raise unreachable(connection, error) from error
        except (*_MALFORMED, StopIteration):
            where = without_secrets(connection.base)
            raise InputError(f"{where} lists no model, so name one with --model") from None

    async def call(
        self,
        connection: Connection,
        body: Json,
        on_text: Callable[[str], None],
        hear: Callable[[Event], None],
        questions: Questions,
    ) -> Stream:
        """Fold if need be, and send. `hear` is called on a worker thread."""
        dialect, loop = DIALECTS[connection.dialect], asyncio.get_running_loop()
        exchange = self._context.exchange(Endpoint(dialect), self.upstream(connection), self._owner)
        asked: list[concurrent.futures.Future[Choice]] = []

        def choose() -> Choice:
            asked.append(asyncio.run_coroutine_threadsafe(questions.strategy(), loop))
            try:
                return asked[-1].result()
            except concurrent.futures.CancelledError:
                raise TurnCancelled("the turn was cancelled") from None

        def stop() -> None:
            exchange.close()
            for question in asked:
                question.cancel()

        request = Request.of(body, dialect)
        options = {"settings": self._settings, "listener": hear, "choose": choose}
        try:
            await run_to_completion(stop, exchange.prepare, request, **options)
            return await self._send(connection, exchange, request, on_text, stop)
        finally:
            exchange.close()

    async def _send(
        self,
        connection: Connection,
        exchange: Exchange,
        request: Request,
        on_text: Callable[[str], None],
        stop: Callable[[], object],
    ) -> Stream:
        """Again after an overflow or a passing failure."""
        pauses = iter(_PAUSES)
        while not exchange.answer:
            body = exchange.body or request.encode(request.entries)
            try:
                if stream := await self._attempt(connection, exchange, body, on_text, stop):
                    return stream
            except ProviderError as error:
                if error.pause is None or (pause := next(pauses, None)) is None:
                    raise
                await asyncio.sleep(min(error.pause or pause, _LONGEST_PAUSE))
                await run_to_completion(stop, exchange.again)
        status, said = exchange.answer[0], message_of(exchange.answer[1]).removeprefix("fanfold: ")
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
        upstream, stream = self.upstream(connection), STREAMS[connection.dialect]()
        reply, retries = None, False
        try:
            async with self._client(connection.base).stream(
                "POST", upstream.url, content=body, headers=upstream.headers
            ) as response:
                kind = response.headers.get("content-type", "")
                reply = exchange.watch(response.status_code, kind)
                async for chunk in response.aiter_bytes():
                    for text in stream.feed(reply.feed(chunk)):
                        on_text(text)
            rest = reply.end()
            retries = exchange.may_retry(reply) and await run_to_completion(
                stop, exchange.retry, reply
            )
            if not retries:
                _finish(response, reply, rest, stream, on_text)
        except httpx2.HTTPError as error:
            if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout):
                exchange.unreached()
            raise unreachable(connection, error, begun=bool(reply and reply.begun)) from error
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
        raise refused(response, rest)
    if reply.streamed:
        for text in stream.feed(rest):
            on_text(text)
    elif (whole := msgspec.json.decode(rest)).get("error"):
        stream.error = whole
    else:
        stream.take_whole(whole)
        stream.ended = True
    if stream.error:
        raise ProviderError(f"the provider failed: {message_of(stream.error)}")
    if not stream.ended:
        raise ProviderError("the reply broke off")
