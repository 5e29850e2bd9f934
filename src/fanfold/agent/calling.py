"""One streamed model call, through the same `Exchange` as every other door."""

import asyncio
import concurrent.futures
from collections.abc import Callable
from typing import Any, NamedTuple, ParamSpec, TypeVar

import httpx2
import msgspec

from fanfold.agent.connection import Connection
from fanfold.agent.events import Silent
from fanfold.agent.failures import ProviderError, message_of, refused, unreachable
from fanfold.agent.questions import Choice, Questions
from fanfold.agent.silence import SilenceTimer
from fanfold.archive.records import Call
from fanfold.concurrency import off_loop
from fanfold.costs.accounts import RETRY_EVERY, Account, SpendingRefused
from fanfold.dialects import DEFAULT_DIALECT, DIALECTS, Endpoint, Json
from fanfold.dialects.request import Request
from fanfold.dialects.streaming import Assembler
from fanfold.engine import Context
from fanfold.errors import InputError, SummaryError, TurnCancelled
from fanfold.events import Event, Notice
from fanfold.settings import Settings, without_secrets
from fanfold.settings.network import find_proxy
from fanfold.transport import WatchedResponse, open_with_retries
from fanfold.upstream import Upstream

P = ParamSpec("P")
T = TypeVar("T")
Estimate = Callable[[float], Call | None]  # `Exchange.estimate`

_BACKOFF = (0.5, 2.0)  # seconds before each retry
_LONGEST_BACKOFF = 30.0
_TIMEOUT = httpx2.Timeout(600, connect=10)
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


async def run_to_completion(
    stop: Callable[[], object], work: Callable[P, T], /, *arguments: P.args, **named: P.kwargs
) -> T:
    """Runs blocking work on a thread. If cancelled, calls `stop` and waits for the work to end."""
    running = asyncio.ensure_future(off_loop(work, *arguments, **named))
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        stop()
        await asyncio.gather(running, return_exceptions=True)
        raise


class CallHooks(NamedTuple):
    """What a call tells and asks its agent while it is under way."""

    on_send: Callable[[Estimate], None]
    on_text: Callable[[str], None]
    on_silence: Callable[[Silent], None]
    on_event: Callable[[Event], None]  # called on a worker thread
    questions: Questions


class ModelCaller:
    """Makes an agent's model calls, and owns their HTTP clients."""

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

    def upstream(self, connection: Connection, model: str = "") -> Upstream:
        dialect = DIALECTS[connection.dialect]
        headers = {"content-type": "application/json", **dialect.auth_headers(connection.key)}
        url = dialect.address(connection.base, model or connection.model, stream=True)
        return Upstream(connection.base, url, headers, accounts=self._accounts, single_user=True)

    async def first_model(self, connection: Connection) -> str:
        """Asks the server for its models, and returns the first that is not for embeddings."""
        url = DEFAULT_DIALECT.address(connection.base).replace(DEFAULT_DIALECT.path, "/models")
        try:
            response = await self._client(url).get(url, headers=self.upstream(connection).headers)
            names = [str(model["id"]) for model in response.json()["data"]]
            return next(name for name in names if "embed" not in name)
        except httpx2.HTTPError as error:
            raise unreachable(connection, error) from error
        except (*_MALFORMED, StopIteration):
            where = without_secrets(connection.base)
            raise InputError(f"{where} lists no model, so name one with --model") from None

    async def call(self, connection: Connection, body: Json, hooks: CallHooks) -> Assembler:
        """Folds if need be, waits for others' holds, sends, and retries transient failures."""
        request = Request.of(body, DIALECTS[connection.dialect], connection.model)
        delays, waiting = iter(_BACKOFF), False
        while True:
            try:
                return await self._attempt(connection, request, hooks)
            except SpendingRefused as refusal:
                if not refusal.temporary:
                    raise
                if not waiting:
                    hooks.on_event(Notice(f"Waiting for other calls to end, since {refusal}"))
                waiting = True
                await asyncio.sleep(RETRY_EVERY)
            except ProviderError as error:
                if error.retry_after is None or (delay := next(delays, None)) is None:
                    raise
                await asyncio.sleep(min(error.retry_after or delay, _LONGEST_BACKOFF))

    async def _attempt(
        self, connection: Connection, request: Request, hooks: CallHooks
    ) -> Assembler:
        """Runs one exchange, which includes any retries after an overflow."""
        loop, upstream = asyncio.get_running_loop(), self.upstream(connection, request.model)
        endpoint = Endpoint(request.dialect, model=request.model)
        exchange = self._context.exchange(endpoint, upstream, self._owner)
        asked: list[concurrent.futures.Future[Choice]] = []

        def choose() -> Choice:
            asked.append(asyncio.run_coroutine_threadsafe(hooks.questions.strategy(), loop))
            try:
                return asked[-1].result()
            except concurrent.futures.CancelledError:
                raise TurnCancelled("the turn was cancelled") from None

        def stop() -> None:
            exchange.close()
            for question in asked:
                question.cancel()

        async def send(body: bytes | None) -> httpx2.Response:
            client, content = self._client(connection.base), body or request.encode(request.entries)
            post = client.build_request(
                "POST", upstream.url, content=content, headers=upstream.headers
            )
            silence.restart()
            hooks.on_send(exchange.estimate)
            return await client.send(post, stream=True)

        async def in_thread(*work: Any) -> Any:
            silence.stop()  # a wait for a summary is not the provider's silence
            return await run_to_completion(stop, *work)

        options = {"settings": self._settings, "listener": hooks.on_event, "choose": choose}
        silence, watched = SilenceTimer(hooks.on_silence), None
        try:
            await run_to_completion(stop, exchange.prepare, request, **options)
            if watched := await open_with_retries(exchange, send, in_thread=in_thread):
                return await _read_reply(connection, watched, hooks.on_text, silence)
        except httpx2.HTTPError as error:
            raise unreachable(connection, error, begun=bool(watched)) from error
        finally:
            silence.stop()
            exchange.close()
        assert exchange.answer
        said = message_of(exchange.answer[1]).removeprefix("fanfold: ")
        raise exchange.refused or SummaryError(said)


async def _read_reply(
    connection: Connection,
    watched: WatchedResponse,
    on_text: Callable[[str], None],
    silence: SilenceTimer,
) -> Assembler:
    """Assembles the final response and closes it. Raises `ProviderError` unless it is whole."""
    stream, whole = DIALECTS[connection.dialect].assembler(), b""
    try:
        async for chunk in watched:
            if chunk:
                silence.restart()
            if watched.reply.streamed and watched.response.is_success:
                for text in stream.feed(chunk):
                    on_text(text)
            else:
                whole += chunk
        if not watched.response.is_success:
            raise refused(connection, watched.response, whole)
        if not watched.reply.streamed:
            stream.feed_whole(msgspec.json.decode(whole))
    except _MALFORMED as error:
        cause = f"the server's reply is not in the {connection.dialect} dialect"
        raise ProviderError(f"{cause} (see --dialect)") from error
    finally:
        # An error without usage is no sign that the view was accepted.
        unserved = stream.error and not watched.reply.usage
        await (watched.response if unserved else watched).aclose()
    if stream.error:
        raise ProviderError(f"the provider failed: {message_of(stream.error)}")
    if not stream.ended:
        raise ProviderError("the reply broke off")
    return stream
