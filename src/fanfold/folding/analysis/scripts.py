"""Finds the tool calls in a script, as Codex's `exec` runs them, without running it."""

import re
from typing import Any, NamedTuple

_STRING = r""""(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?|`(?:[^`\\]|\\(?s:.))*+`?"""
_TOKEN = re.compile(rf"//.*+|{_STRING}|[\w$]++|\S")
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|(?s:.))")
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "\n": ""}
_CONSTANTS = {"true": True, "false": False}
_BRANCHES = frozenset(("if", "catch", "allSettled", "switch", "while", "for", "map", "exit"))
_MAX_TOKENS, _MAX_CALLS, _DEEPEST = 5_000, 64, 8


class Script(NamedTuple):
    calls: list[tuple[str, Any]]  # each tool with its argument, in which unknown values are None
    strings: list[str]
    straight: bool  # each call runs once, or else the script fails
    verbatim: bool  # it prints one result's output and nothing else


def parse_script(source: str) -> Script:
    tokens = [token for token in _TOKEN.findall(source)[:_MAX_TOKENS] if token[:2] != "//"]
    parser = _Parser(tokens)
    calls: list[tuple[str, Any]] = []
    while parser.at < len(tokens) and max(len(calls), len(parser.names)) < _MAX_CALLS:
        token = parser.take()
        if token in ("const", "let", "var") and parser.peek(1) == "=":
            name, _ = parser.take(), parser.take()
            parser.names[name] = parser.constant()
        elif token == "tools" and parser.peek() == "." and parser.peek(2) == "(":
            _, name, _ = parser.take(), parser.take(), parser.take()
            calls.append((name, parser.value(0)))
    strings = [unescape(token[1:-1]) for token in tokens if token[0] in "\"'`"]
    ending = "".join(tokens[-6:]).rstrip(";")
    verbatim = tokens.count("text") == 1 and ending.endswith(".output)") and "+" not in tokens
    return Script(calls, strings, _BRANCHES.isdisjoint(tokens), verbatim)


def unescape(text: str) -> str:
    """The value of a JavaScript or JSON string's inside."""
    plain = _ESCAPE.sub(_unescaped, text)
    return plain.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _unescaped(escape: re.Match[str]) -> str:
    code = escape[1]
    return chr(int(code[1:], 16)) if len(code) > 1 else _ESCAPED.get(code, code)


class _Parser:
    def __init__(self, tokens: list[str]) -> None:
        self._tokens, self.at = tokens, 0
        self.names: dict[str, Any] = {}

    def peek(self, ahead: int = 0) -> str:
        return self._tokens[self.at + ahead] if self.at + ahead < len(self._tokens) else ""

    def take(self) -> str:
        self.at += 1
        return self.peek(-1)

    def constant(self) -> Any:
        """The value of a declaration. An expression is left to be searched for calls."""
        start, value = self.at, self.literal(0)
        if "tools" in self._tokens[start : self.at]:
            self.at = start
            return None
        return value

    def value(self, depth: int) -> Any:
        """The expression up to the next comma or closing bracket: a literal, or else None."""
        value, nesting = self.literal(depth), 0
        while (token := self.peek()) and (nesting or token not in ",)]}"):
            nesting += (token in "([{") - (token in ")]}")
            value = None
            self.at += 1
        return value

    def literal(self, depth: int) -> Any:
        token = self.peek()
        if not token or token in "(),]}" or depth > _DEEPEST:
            return None
        self.at += 1
        if token == "String" and self.peek(1) == "raw" and self.peek(2)[:1] == "`":
            self.at += 3
            return self.peek(-1)[1:-1]
        if token[0] in "\"'`":
            value = unescape(token[1:-1])
            return (
                None if self.peek() in ("+", ".") or (token[0] == "`" and "${" in token) else value
            )
        if token in "[{":
            entries = self._entries(token == "{", depth + 1)
            return dict(entries) if token == "{" else self._list([value for _, value in entries])
        if token.isascii() and token.isdigit() and len(token) < 16:
            return int(token)
        return _CONSTANTS.get(token, self.names.get(token))

    def _list(self, values: list[Any]) -> Any:
        if self.peek(1) != "join" or not all(isinstance(value, str) for value in values):
            return values
        self.at += 5
        return unescape(self.peek(-2)[1:-1]).join(values)

    def _entries(self, keyed: bool, depth: int) -> list[tuple[str, Any]]:
        entries = []
        while self.peek() not in ")]}":
            key = self.peek().strip("\"'")
            self.at += 2 * (keyed and self.peek(1) == ":")
            entries.append((key, self.value(depth)))
            self.at += self.peek() == ","
        self.at += 1
        return entries
