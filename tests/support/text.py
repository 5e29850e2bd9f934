"""Content of a known size."""

import random
import re
import struct
import zlib

# Close to a real tokenizer on prose, code and CJK, yet independent of the one under test.
_TOKEN = re.compile(r"[A-Za-z]{1,9}|[0-9]{1,3}|[!-/:-@\[-`{-~]{1,3}|[^\x00-\x7f]|\n")

_WORDS = re.findall(
    r"\w+",
    """river stone garden window paper market winter candle bridge forest letter morning silver
    table mountain kitchen yellow engine island basket shadow pocket meadow ladder orange valley
    summer button castle mirror pencil harbor carpet lemon cloud bread horse field green quiet""",
)


def count(text):
    """The scripted provider's token count."""
    return len(_TOKEN.findall(text))


def prose(tokens, seed=0):
    """Lines of plain words, `tokens` long. The same seed gives the same text."""
    words = random.Random(str(seed)).choices(_WORDS, k=tokens - tokens // 12)
    return "\n".join(" ".join(words[at : at + 11]) for at in range(0, len(words), 11))


def png(width, height, seed=0):
    """A picture of noise, which takes about three bytes a pixel."""
    noise = random.Random(seed)
    rows = b"".join(b"\0" + noise.randbytes(3 * width) for _ in range(height))
    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(rows, 0), b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )
