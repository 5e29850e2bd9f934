"""The network's own proxy, as the usual variables name it."""

from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass


def find_proxy(url: str) -> str | None:
    """The HTTP or SOCKS proxy that a request to this URL has to go through, if any."""
    address, proxies = urlsplit(url), getproxies()
    named = proxies.get(address.scheme) or proxies.get("all")
    if not named or proxy_bypass(address.netloc):
        return None
    scheme, _, place = named.rpartition("://")
    # Desktops write socks://, and both libraries let a SOCKS 5 proxy resolve names anyway.
    return f"{'socks5' if scheme in ('socks', 'socks5h') else scheme or 'http'}://{place}"
