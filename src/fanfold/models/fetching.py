"""Reading a JSON document from a server that may send too much, or take too long."""

import time
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import httpx2


def read_body(response: "httpx2.Response", most_bytes: int, seconds: float) -> bytes:
    """Raises ValueError for a failed request, or past either limit."""
    if not response.is_success:
        raise ValueError(f"it answered {response.status_code}")
    body, deadline = bytearray(), time.monotonic() + seconds
    for chunk in response.iter_bytes():
        body += chunk
        if len(body) > most_bytes or time.monotonic() > deadline:
            raise ValueError("its answer is too long")
    return bytes(body)
