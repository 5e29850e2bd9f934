"""Each stored record is one zstd frame."""

import sys
import threading

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

Damaged = zstd.ZstdError

_compressors = threading.local()


def compress(data: bytes) -> bytes:
    if not hasattr(_compressors, "zstd"):  # making one costs more than compressing a message
        _compressors.zstd = zstd.ZstdCompressor()
    return bytes(_compressors.zstd.compress(data, zstd.ZstdCompressor.FLUSH_FRAME))


def decompress(data: bytes) -> bytes:
    frame = zstd.ZstdDecompressor()  # for one small frame, far quicker than `zstd.decompress`
    whole = frame.decompress(data)
    if not frame.eof:
        raise Damaged("a stored record is cut short")
    return bytes(whole)
