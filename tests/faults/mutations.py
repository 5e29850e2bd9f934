"""Valid input, spoiled in a few places."""

import copy
import json

DEEP = b"[" * 900 + b"]" * 900
# As JSON text, since Python's encoder can't write all of them.
ODD = [
    *(b"null", b"true", b"-1", b"0", b"1.5", b"1e999", b"9" * 18, b"9" * 30, b"9" * 5000),
    *(b'""', b'"x"', b'"\\u0000"', b'"\\ud83d"', b'"\xff\xfe"'),
    *(b"[]", b"[null]", b'["x"]', b"[[]]", b"[{}]", b"{}", b'{"type":[]}'),
    *(DEEP, b'"%b"' % DEEP, b"[" * 50_000 + b"]" * 50_000),
]
_SYNTAX = [
    *(bytes([byte]) for byte in b"\0\r\n\"'\\{}[],:=#-&*!"),
    b"\\ud83d",
    b"1e999",
    b"9" * 5000,
]
_HOLE = "\1hole"


def paths(value):
    """The way to every value inside this one."""
    if isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield (key,)
            yield from ((key, *rest) for rest in paths(child))


def spoiled(value, path, odd):
    """The value as JSON, with `odd` at the end of `path`."""
    holder = value = copy.deepcopy(value)
    for key in path[:-1]:
        holder = holder[key]
    holder[path[-1]] = _HOLE
    return json.dumps(value).encode().replace(json.dumps(_HOLE).encode(), odd)


def damaged(data, chance):
    """The bytes, with a few stretches dropped, repeated or replaced."""
    for _ in range(chance.randint(1, 3)):
        start = chance.randrange(len(data) + 1)
        end = start + chance.choice([0, 1, 1, 4, 40])
        stand_ins = [b"", data[start:end] * 2, chance.randbytes(1), chance.choice(_SYNTAX)]
        data = data[:start] + chance.choice(stand_ins) + data[end:]
    return data
