"""No regular expression in the source takes more than linear time.

Each is run on texts made from its own structure: the way to a place in it, and then what may
repeat there, or the whole way again and again, with an ending that makes it fail.
"""

import ast
import importlib
import pkgutil
import re
import time
from pathlib import Path
from re import _compiler, _parser

import pytest

import fanfold

SHORT, LONG = 3_000, 24_000
CHARACTERS = ' aA0\n\t._-/:="<>\\#*é,([{$!\0'
ANCHORED = {"match", "fullmatch"}
FUNCTIONS = {*ANCHORED, "search", "sub", "subn", "split", "findall", "finditer"}


def patterns():
    """Each pattern, where it is, and whether it is only ever tried at one place of a text."""
    names = [found.name for found in pkgutil.walk_packages(fanfold.__path__, "fanfold.")]
    modules = [importlib.import_module(name) for name in names if not name.endswith("__main__")]
    trees = [ast.parse(Path(module.__file__).read_text()) for module in modules]
    uses = {}
    for module, tree in zip(modules, trees, strict=True):
        for node in ast.walk(tree):
            if isinstance(node, ast.Attribute) and node.attr in FUNCTIONS:
                found = _value(node.value, module)
                if isinstance(found, re.Pattern):
                    uses.setdefault(found, set()).add(node.attr)
            if isinstance(node, ast.Call) and re.fullmatch(r"re\.\w+", ast.unparse(node.func)):
                written = _value(node.args[0], module)
                if node.func.attr in FUNCTIONS and isinstance(written, str | bytes):
                    yield re.compile(written), module.__name__, node.func.attr in ANCHORED
    for module in modules:
        for pattern in _held(vars(module), module.__name__):
            yield pattern, module.__name__, uses.get(pattern, FUNCTIONS) <= ANCHORED


def _value(node, module):
    if not isinstance(node, ast.Constant | ast.Name | ast.JoinedStr):
        return None
    try:
        return eval(ast.unparse(node), vars(module))
    except NameError:  # a local name
        return None


def _held(value, module):
    if isinstance(value, re.Pattern):
        yield value
    elif getattr(value, "__module__", "") == module and hasattr(value, "__dict__"):
        yield from _held(dict(vars(value)), module)
    elif isinstance(value, dict):
        named = [pair for pair in value.items() if not str(pair[0]).startswith("__")]
        yield from _held(named, module)
    elif isinstance(value, list | tuple):
        for child in value:
            yield from _held(child, module)


def ways(nodes, state, before=""):
    """Yields the text up to each place, with what may come there. Returns a text of the whole."""
    text = before
    for kind, value in nodes:
        name = str(kind)
        if name == "BRANCH":
            ends = []
            for branch in value[1]:
                ends.append((yield from ways(branch, state, text)))
            text = ends[0]
        elif name in ("SUBPATTERN", "ATOMIC_GROUP"):
            text = yield from ways(value[-1] if name == "SUBPATTERN" else value, state, text)
        elif name.endswith("_REPEAT"):
            once = (yield from ways(value[2], state, text))[len(text) :]
            for unit in {once, *_characters(value[2], state)} - {""}:
                yield text, unit
            text += once * value[0]
        elif name.startswith("ASSERT"):
            yield from ways(value[1], state, text)
        elif name in ("LITERAL", "NOT_LITERAL", "IN", "ANY"):
            text += (
                chr(value)
                if name == "LITERAL"
                else "".join(_characters([(kind, value)], state)[:1])
            )
    yield "", text
    return text


def _characters(nodes, state):
    one = _compiler.compile(_parser.SubPattern(state, list(nodes)))
    listed = (v for kind, members in nodes if str(kind) == "IN" for _, v in members)
    own = [chr(v if isinstance(v, int) else v[0]) for v in listed if type(v) in (int, tuple)]
    return list(filter(one.fullmatch, dict.fromkeys([*CHARACTERS, *own[:3]])))


def worst_text(pattern, anchored):
    """A text on which eight times the length takes over thirty times as long, or None."""
    source = pattern.pattern
    parsed = _parser.parse(
        source if isinstance(source, str) else source.decode("latin-1"), pattern.flags & ~re.ASCII
    )
    places = set(ways(parsed, parsed.state))
    texts = places | {("", way + unit) for way, unit in places} | {("", way) for way, _ in places}
    for way, unit in sorted(texts):
        for ending in ("\1", "x") if unit else ():
            short, long = (way + unit * (size // len(unit)) + ending for size in (SHORT, LONG))
            if _seconds(pattern, short, anchored) < 0.0004:
                continue
            quick, slow = (min(_seconds(pattern, t, anchored) for _ in "12") for t in (short, long))
            if slow > 30 * quick:
                return way, unit
    return None


def _seconds(pattern, text, anchored):
    text = text if isinstance(pattern.pattern, str) else text.encode("latin-1", "replace")
    began = time.thread_time()
    (pattern.match(text), pattern.fullmatch(text)) if anchored else pattern.sub(text[:0], text)
    return time.thread_time() - began


@pytest.mark.soak
@pytest.mark.parametrize("slow", [r"\s+$", r"<a.*?>", r"key=\w*\d*!"])
def test_the_check_finds_a_slow_pattern(slow):
    assert worst_text(re.compile(slow), anchored=False)


@pytest.mark.soak
@pytest.mark.timeout(1800)
def test_every_pattern_is_linear():
    found = {(pattern, anchored): module for pattern, module, anchored in patterns()}
    slow = [
        f"{module}: {pattern.pattern[:70]!r} on {text}"
        for (pattern, anchored), module in found.items()
        if (text := worst_text(pattern, anchored))
    ]
    print(f"\n{len(found)} regular expressions")
    assert len(found) > 150 and not slow, "\n".join(slow)
