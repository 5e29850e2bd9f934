"""Takes the images, documents and audio out of a message, in whichever form it has them."""

import base64
import mimetypes
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote_to_bytes

import msgspec

from fanfold.dialects.media import read_media
from fanfold.dialects.values import Json, nested
from fanfold.items import Item

ATTACHED = "[fanfold recall] The attachments of the tool results above, not a new request."
PDF = "application/pdf"
PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp")  # that every provider takes

_UNKNOWN = "application/octet-stream"
_MAGIC = {
    rb"\x89PNG": "image/png",
    rb"\xff\xd8\xff": "image/jpeg",
    rb"GIF8": "image/gif",
    rb"RIFF....WEBP": "image/webp",
    rb"RIFF....WAVE": "audio/wav",
    rb"%PDF": PDF,
}
_MEDIA_TYPE = re.compile(r"[\w.+-]{1,60}/[\w.+-]{1,100}", re.ASCII)
_HOLDERS = ("content", "output", "parts", "functionResponse", "function_response")
_WRAPPERS = ("source", "image_url", "file", "input_audio")
_GEMINI = ("inlineData", "inline_data", "fileData", "file_data")
_PLACES = ("data", "file_data", "image_url", "url", "file_url", "fileUri", "file_uri", "audio_url")
_TYPES = ("media_type", "mimeType", "mime_type")


class Attachment(msgspec.Struct, frozen=True):
    """One image, document or recording of a message."""

    label: str  # such as "image 800x600"
    media_type: str
    data: bytes | None  # None if the message only pointed to it
    address: str = ""  # that URL, or the provider's id for the file
    name: str = ""  # a document's file name or title
    tokens: int = 0

    def __repr__(self) -> str:
        return f"<Attachment {self.label}>"

    @property
    def base64(self) -> str:
        return base64.b64encode(self.data or b"").decode()

    @property
    def data_url(self) -> str:
        return f"data:{self.media_type};base64,{self.base64}"

    @property
    def suffix(self) -> str:
        short = re.search(r"/(\w{1,4})$", self.media_type)  # such as wav or webp
        return mimetypes.guess_extension(self.media_type) or f".{short[1] if short else 'bin'}"

    @property
    def filename(self) -> str:
        return self.name if self.name.endswith(self.suffix) else f"attachment{self.suffix}"

    @property
    def text(self) -> str | None:
        """The content of a plain text document."""
        is_text = self.data is not None and self.media_type.startswith("text/")
        return (self.data or b"").decode(errors="replace") if is_text else None


def attachments_of(item: Item) -> list[Attachment]:
    """A message's attachments in order, those inside its tool results included."""
    if not (item.has("media") and item.raw):
        return []
    return [_attachment(block) for block in _blocks(msgspec.json.decode(item.raw))]


def _blocks(value: Any) -> Iterator[Json]:
    """The media blocks, each in a form that `read_media` knows."""
    if isinstance(value, list):
        for child in value:
            yield from _blocks(child)
    elif not isinstance(value, dict):
        return
    elif nested(value, "source", "type") == "content":  # a document made of blocks
        content = value["source"].get("content")
        texts = [nested(one, "text") for one in content] if isinstance(content, list) else [content]
        text = "\n".join(one for one in texts if isinstance(one, str))
        yield {**value, "type": "document", "source": {"type": "text", "data": text}}
        yield from _blocks(content)
    elif read_media(value):
        yield value
    elif value.get("type") == "image_generation_call":
        yield {"type": "image", "data": value.get("result"), "file_id": value.get("id")}
    elif blob := next((value[key] for key in _GEMINI if isinstance(value.get(key), dict)), None):
        kind = _first(blob, _TYPES).partition("/")[0]
        yield {"type": kind if kind in ("image", "audio") else "document", "source": blob}
    else:
        for key in _HOLDERS:
            yield from _blocks(value.get(key))
        for image in images if isinstance(images := value.get("images"), list) else ():
            yield from _blocks(
                {"type": "image", "data": image} if isinstance(image, str) else image
            )


def _attachment(block: Json) -> Attachment:
    part = read_media(block)
    assert part
    inner = next((block[key] for key in _WRAPPERS if isinstance(block.get(key), dict)), block)
    name = _first(block | inner, ("filename", "title"))
    source, declared = _first(inner, _PLACES), _first(inner, _TYPES)
    if inner.get("type") == "text":
        return Attachment(part.text, "text/plain", source.encode(), "", name, part.tokens)
    if source.startswith("data:"):
        declared = source[5:200].partition(",")[0].partition(";")[0]
    elif kind := inner.get("format"):
        declared = mimetypes.guess_type(f"a.{kind}")[0] or ""
    data = _decoded(source)
    shown = (found for magic, found in _MAGIC.items() if re.match(magic, data or b"", re.DOTALL))
    guessed = declared if _MEDIA_TYPE.fullmatch(declared) else mimetypes.guess_type(name)[0]
    address = "" if data else (_first(inner, ("file_id",)) or source[:2_000])
    return Attachment(part.text, next(shown, guessed or _UNKNOWN), data, address, name, part.tokens)


def _decoded(source: str) -> bytes | None:
    """The bytes of base64 or of a data URL. None for any other address."""
    if source.startswith("data:"):
        head, _, source = source.partition(",")
        if not head.endswith(";base64"):
            return unquote_to_bytes(source) or None
    try:
        digits = "".join(source.split()).rstrip("=")
        return base64.b64decode(digits + "=" * (-len(digits) % 4), b"-_", validate=True) or None
    except ValueError:
        return None


def _first(fields: Json, keys: tuple[str, ...]) -> str:
    return next((fields[key] for key in keys if fields.get(key) and type(fields[key]) is str), "")
