"""Decompresses request bodies, up to a limit on their size."""

import gzip
import io
import sys
import zlib

from fanfold.errors import InputError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MOST_BYTES = 256 * 1024 * 1024
_USUAL = 4 << 20
_PIECE = 1 << 20


class TooLargeError(InputError):
    def __init__(self) -> None:
        super().__init__(f"the request is larger than fanfold's limit of {MOST_BYTES >> 20} MB")


def decode_body(body: bytes, encoding: str) -> bytes | None:
    """Decompresses a body. Returns None if it can't, and then the provider has to judge it."""
    encoding = encoding.strip().lower()
    if encoding in ("", "identity"):
        return body
    if encoding not in ("gzip", "x-gzip", "zstd"):
        return None
    try:
        with (zstd if encoding == "zstd" else gzip).open(io.BytesIO(body)) as stream:
            decoded: bytes = stream.read(_USUAL)
            size = len(decoded)
            # The rest is measured before it is kept, so that a bomb takes no memory.
            while size <= MOST_BYTES and (piece := stream.read(_PIECE)):
                size += len(piece)
            if size > MOST_BYTES:
                raise TooLargeError
            if size > len(decoded):
                stream.seek(0)
                decoded = stream.read(size)
    except (OSError, EOFError, zlib.error, zstd.ZstdError):
        return None
    return decoded
