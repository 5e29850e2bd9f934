"""Connections to upstreams, made through the network's proxy as the client would have."""

from collections.abc import Callable
from functools import partial
from typing import Any

import aiohttp

from fanfold.proxy.upstream_response import UpstreamResponse
from fanfold.settings.network import find_proxy


class SessionPool:
    """The HTTP sessions to upstreams: one that is shared, and one for each SOCKS proxy."""

    def __init__(self, read_timeout: float) -> None:
        self._timeout = aiohttp.ClientTimeout(sock_connect=30, sock_read=read_timeout)
        self._plain = _session(aiohttp.TCPConnector(limit=0), self._timeout)
        self._socks: dict[str, aiohttp.ClientSession] = {}  # by proxy
        self._requesters: dict[str, Callable[..., Any]] = {}  # by upstream

    def requester(self, base: str) -> Callable[..., Any]:
        """`ClientSession.request`, for one upstream."""
        if base not in self._requesters:
            proxy = find_proxy(base)
            if proxy and proxy.startswith("socks"):
                self._requesters[base] = self._through_socks(proxy).request
            else:
                self._requesters[base] = partial(self._plain.request, proxy=proxy)
        return self._requesters[base]

    async def close(self) -> None:
        for session in (self._plain, *self._socks.values()):
            await session.close()

    def _through_socks(self, proxy: str) -> aiohttp.ClientSession:
        from aiohttp_socks import ProxyConnector

        if proxy not in self._socks:
            connector = ProxyConnector.from_url(proxy, limit=0)
            self._socks[proxy] = _session(connector, self._timeout, _socks_errors)
        return self._socks[proxy]


async def _socks_errors(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """Reports the SOCKS connector's errors as any other failure to connect."""
    from aiohttp_socks import ProxyConnectionError, ProxyError, ProxyTimeoutError

    try:
        return await send(request)
    except (ProxyConnectionError, ProxyError, ProxyTimeoutError) as error:
        cause = OSError(None, f"the SOCKS proxy failed ({type(error).__name__})")
        raise aiohttp.ClientConnectorError(request.connection_key, cause) from error


def _session(
    connector: aiohttp.BaseConnector,
    timeout: aiohttp.ClientTimeout,
    *middlewares: aiohttp.ClientMiddlewareType,
) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=connector,
        middlewares=middlewares,
        timeout=timeout,
        cookie_jar=aiohttp.DummyCookieJar(),  # one client's cookies are not another's
        skip_auto_headers=("user-agent", "content-type", "accept"),
        max_field_size=65_536,
        response_class=UpstreamResponse,
    )
