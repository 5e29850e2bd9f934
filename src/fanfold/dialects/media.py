"""Reads images, documents and audio, and estimates their tokens from their content."""

import binascii
import hashlib
import math
import re
import struct
from typing import Any

from fanfold.items import Part

_IMAGES = {"image", "image_url", "input_image", "computer_screenshot"}
_DOCUMENTS = {"document", "file", "input_file"}
_AUDIO = {"input_audio", "audio"}
_SOURCES = (
    *("source", "image_url", "file", "input_audio"),
    *("url", "data", "file_data", "file_url", "audio_url"),
)

UNSEEN_IMAGE = 1_600  # behind a URL or a file id, or of a format that isn't read here
LARGEST_IMAGE = 4_784
PATCH = 28  # pixels a side; the smallest patch that any provider uses
PAGE = 2_500
AUDIO_BYTES_PER_TOKEN = 1_000

_LARGEST_BY_DETAIL = {"low": 310, "high": 3_000, "original": 36_000}  # OpenAI's
_PDF_PAGE = re.compile(rb"/Type\s{0,3}/Page\b")
_PDF_BYTES_PER_PAGE = 100_000  # where the page objects are compressed and can't be counted


def read_media(block: dict[str, Any]) -> Part | None:
    kind = block.get("type")
    if not isinstance(kind, str) or kind not in _IMAGES | _DOCUMENTS | _AUDIO:
        return None
    source = _source(block)
    digest = hashlib.sha256(source.encode()).hexdigest()[:16]
    if kind in _AUDIO:
        return Part("media", "audio", digest, tokens=len(source) // AUDIO_BYTES_PER_TOKEN)
    if kind in _DOCUMENTS:
        return _document(block, source, digest)
    if not (size := _image_size(_decode(source, 400_000))):
        return Part("media", "image", digest, tokens=UNSEEN_IMAGE)
    inner = block.get("image_url")
    detail = inner.get("detail") if isinstance(inner, dict) else block.get("detail")
    most = _LARGEST_BY_DETAIL.get(str(detail), LARGEST_IMAGE)
    tokens = min(most, math.ceil(size[0] / PATCH) * math.ceil(size[1] / PATCH))
    return Part("media", f"image {size[0]}x{size[1]}", digest, tokens=tokens)


def read_file(mime_type: str, source: str, title: str, image: int, page: int) -> Part:
    """Reads a file that is known by its MIME type, where an `image` and a `page` have one price."""
    source = source.replace("-", "+").replace("_", "/")  # SDKs differ in their base64
    digest, kind = hashlib.sha256(source.encode()).hexdigest()[:16], mime_type.partition("/")[0]
    if kind == "image":
        size = _image_size(_decode(source, 400_000))
        return Part("media", f"image {size[0]}x{size[1]}" if size else kind, digest, tokens=image)
    if kind in ("audio", "video"):
        return Part("media", kind, digest, tokens=len(source) // AUDIO_BYTES_PER_TOKEN)
    tokens = page * _pages(source) if mime_type.endswith("/pdf") else len(source) // 4
    return Part("media", f"document {title}".strip()[:200], digest, "document", tokens)


def _pages(source: str) -> int:
    data = _decode(source, len(source))
    return len(_PDF_PAGE.findall(data)) or 1 + len(data) // _PDF_BYTES_PER_PAGE


def _document(block: dict[str, Any], source: str, digest: str) -> Part:
    inner = block.get("file") or block.get("source")
    inner = inner if isinstance(inner, dict) else {}
    title = block.get("title") or block.get("filename") or inner.get("filename") or ""
    if inner.get("type") in ("text", "content"):
        tokens = len(source.encode()) // 3
    else:
        tokens = PAGE * _pages(source)
    return Part("media", f"document {title}".strip()[:200], digest, "document", tokens)


def _source(value: Any) -> str:
    """Returns the data, URL or file id, however deeply the dialect nests it."""
    while isinstance(value, dict):
        inner = next((value[key] for key in _SOURCES if value.get(key)), None)
        if inner is None:
            return str(value.get("file_id") or value.get("content") or "")
        value = inner
    return str(value)


def _decode(source: str, most: int) -> bytes:
    start = source.find(",", 0, 200) + 1  # past "data:image/png;base64,"
    encoded = source[start : start + most]
    try:
        return binascii.a2b_base64(encoded[: len(encoded) // 4 * 4])
    except ValueError:
        return b""


def _image_size(data: bytes) -> tuple[int, ...] | None:
    if data.startswith(b"\x89PNG") and len(data) >= 24:
        return struct.unpack_from(">II", data, 16)
    if data.startswith(b"GIF8") and len(data) >= 10:
        return struct.unpack_from("<HH", data, 6)
    at = 2 if data.startswith(b"\xff\xd8") else len(data)
    while at + 9 <= len(data):  # JPEG: walk the segments to the frame header
        marker, length, _, height, width = struct.unpack_from(">HHBHH", data, at)
        if marker in (0xFFC0, 0xFFC1, 0xFFC2):
            return width, height
        at += 2 + length
    return None
