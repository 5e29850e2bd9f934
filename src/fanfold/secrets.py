"""Finds credentials in text. Hashes, UUIDs and order ids are not credentials."""

import re
from collections.abc import Iterable, Iterator

MASK = "[credential]"


class _Patterns:
    """Each is a literal and what follows it. Most texts lack the literal, which is quick to see."""

    def __init__(self, rests: dict[str, str]) -> None:
        self._patterns = {
            literal: re.compile(re.escape(literal) + rest, re.ASCII)
            for literal, rest in rests.items()
        }

    def find(self, text: str, within: str | None = None) -> list[re.Match[str]]:
        """`within` is the part of the text where a literal could stand, if not all of it."""
        present = filter((text if within is None else within).__contains__, self._patterns)
        return [match for literal in present for match in self._patterns[literal].finditer(text)]


# `_find` checks the word boundary before these.
_ISSUED = _Patterns(
    {
        "sk-": r"(?=[\w-]{0,60}[0-9A-Z])[\w-]{16,}",
        "sk_": r"(?:live|test)_\w{12,}",
        "rk_": r"(?:live|test)_\w{12,}",
        "whsec_": r"\w{20,}",
        "gh": r"[pousr]_[A-Za-z0-9]{20,}",
        "github_pat_": r"(?=\w{0,60}[0-9A-Z])\w{20,}",
        "glpat-": r"[\w-]{16,}",
        "gsk_": r"[A-Za-z0-9]{20,}",
        "xox": r"[abeprs]-[\w-]{10,}",
        "xai-": r"[A-Za-z0-9]{30,}",
        "hf_": r"[A-Za-z0-9]{30,}",
        "npm_": r"[A-Za-z0-9]{30,}",
        "pypi-": r"[\w-]{50,}",
        "AKIA": r"[A-Z0-9]{16}\b",
        "ASIA": r"[A-Z0-9]{16}\b",
        "AIza": r"[\w-]{30,}",
        "ya29.": r"[\w-]{20,}",
        "SG.": r"[\w-]{16,64}\.[\w-]{16,}",
        "eyJ": r"(?<![\w-]eyJ)[\w-]{8,}+\.[\w-]{8,}+\.[\w-]{8,}",
    }
)
# Each of them has at least this many word characters, dashes and dots in a row.
_LONG_WORD = re.compile(b"w" * 15 + b"w*+")
_SHAPE = re.sub(rb"[\w.-]", b"w", bytes(range(256)))
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----(?:\s|\\n)*+((?:[^-]|-(?!----)){16,8000}+)"
)
# The rest are matched in lower case.
_VALUE = r"""(?:\\?["'`]([^\s"'`\\]{6,2000}+)|([^\s"'`\\,;&<>(){}\[\]]{6,2000}+)(?![(\[{]))"""
_IS = r"""(?:\\?["'`])?(?:[ \t]{0,8}(?::=|=>|[:=])[ \t]{0,8}| is:? )"""
_ENDINGS = {"pass": "(?:word|wd|phrase)?", "credential": "s?"}
_LABELLED = _Patterns(
    {
        label: _ENDINGS.get(label, "") + _IS + _VALUE
        for label in ("key", "token", "secret", "pass", "pwd", "credential")
    }
)
_PHRASES = _Patterns(
    {
        label: rest + _IS + r"""\\?["']((?=[^\s"'\\]{1,60}+ )[^\n"'\\]{6,200}+)\\?["']"""
        for label, rest in (("pass", "(?:word|wd|phrase)"), ("secret", ""))
    }
)
_ABOUT_A_SECRET = re.compile(r"pass(?:word|phrase)|secret|required|[{%$+,]|[.:?]$|^ ")  # a prompt
_SECRET_KEY = re.compile(
    r"(?:api|access|secret|private|auth|signing|encryption|master|license|account|service"
    r"|admin|app|client|subscription)[ _-]?$"
)
_IN_CONTEXT = _Patterns(
    {
        "://": r"[^\s/:@]{0,100}+:([^\s/@]{3,200}+)@",
        "bearer ": r"((?=[\w.~+/=-]{0,40}\d)[\w.~+/=-]{12,})",
        "authorization": r"[\"']?[:=] ?[\"']?(?:basic|token) ([\w+/=-]{8,})",
        "--": r"(?:password|token|api-key) ((?=\S{0,40}\d)[^\s\"'$-][^\s\"']{5,})",
        "hooks.slack.com/services/": r"([\w/]{20,})",
    }
)
_PLACEHOLDER = re.compile(
    r"[$<{%*\[/~.]|(?i:your|x{4}|redacted|https?:|os\.|process\.|env\.|self\.)|.*(?:\.\.\.|…)$"
)
_CODE = re.compile(r"[*&]?[A-Za-z_]+(?:[.:-]+[A-Za-z_]\w*)*[.!?:]?")
# Technical words with a digit in them.
_TERM = (
    r"(?i:b(?:ase)?(?:32|58|64)|utf(?:8|16)|sha(?:1|256|512)|md5|x509|u?int(?:8|16|32|64)|oauth2"
    r"|k[38]s|i18n|l10n|a11y|e2e|p2p|b2[bc]|[2m]fa)"
)
_TERMS_AND_WORDS = re.compile(rf"(?:{_TERM}|[A-Za-z_.-]){{1,16}}+")
# Words with at most a short number, as in a branch's name. A key has a long random stretch.
_SLUG = re.compile(
    r"[a-z]{2,5}(?:[-_]++"
    rf"(?>(?:{_TERM}|[A-Za-z][a-z]{{0,14}}+\d{{0,3}}+|[A-Z]{{2,8}}+|\d{{1,8}}+)"
    r"(?![^-_]))){3,20}"
)
_IDENTIFIER = re.compile(r"(?:[._]?+[A-Za-z][a-z]{1,14}+\d{0,3}+|[._][a-z]?\d{1,3}+){2,8}")
_NAMES_A_SECRET = re.compile(r"(?:token|key|secret|password|passwd|pwd|hash|credentials?)\d?$")


def spans(text: str) -> list[tuple[int, int]]:
    """Where the credentials in a text start and end, in order and without overlaps."""
    merged: list[tuple[int, int]] = []
    for start, end in sorted(_find(text)):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged


def credentials(text: str) -> list[str]:
    """The distinct credentials in a text, in order."""
    return list(dict.fromkeys(text[start:end] for start, end in spans(text)))


def mask(text: str) -> str:
    """The text with each credential replaced by `MASK`."""
    pieces, done = [], 0
    for start, end in spans(text):
        pieces += [text[done:start], MASK]
        done = end
    return "".join([*pieces, text[done:]])


def mask_known(text: str, known: Iterable[str]) -> str:
    """Masks credentials that were recognised elsewhere, and may stand here unlabelled."""
    for credential in known:
        text = text.replace(credential, MASK)
    return text


def _find(text: str) -> Iterator[tuple[int, int]]:
    raw = text.encode("ascii", "replace")  # which keeps every offset, as str.lower would not
    words = [text[word.start() : word.end()] for word in _LONG_WORD.finditer(raw.translate(_SHAPE))]
    for match in _ISSUED.find(text, " ".join(words)) if words else ():
        before = text[max(0, match.start() - 2) : match.start()]
        begins = not (before[-1:].isalnum() and before.isascii()) or before == "\\n"
        if begins and not _SLUG.fullmatch(match[0]):
            yield match.span()
    for match in _PRIVATE_KEY.finditer(text):
        yield match.start(1), match.start(1) + len(match[1].rstrip())
    lower = raw.lower().decode()
    for match in _IN_CONTEXT.find(lower):
        if not _PLACEHOLDER.match(text[slice(*match.span(1))]):
            yield match.span(1)
    for match in _PHRASES.find(lower):
        if not _ABOUT_A_SECRET.search(match[1]) and not _PLACEHOLDER.match(match[1]):
            yield match.span(1)
    for match in _LABELLED.find(lower):
        start, end = match.span(match.lastindex or 0)
        value = text[start:end].rstrip(".") if match.lastindex == 2 else text[start:end]
        if _is_secret(text, match, value):
            yield start, start + len(value)


def _is_secret(text: str, match: re.Match[str], value: str) -> bool:
    """Whether what follows a label such as `token =` is a secret, and not code or prose."""
    if _PLACEHOLDER.match(value) or not value.isascii():
        return False
    start, quoted = match.start(), match.lastindex == 1
    before = match.string[max(0, start - 16) : start]
    variable = text[start : start + 3].isupper() and "=" in match[0] and " " not in match[0]
    if not quoted and not variable and _is_variable(text, match, value):
        return False
    if match[0].startswith(("pass", "pwd")):
        if not match[0].startswith(("passw", "passp")) and not before.endswith("_"):
            return False  # a test that passed, or the working directory
        return quoted or variable or not _CODE.fullmatch(value)
    if match[0].startswith("key") and not variable and not _SECRET_KEY.search(before):
        return False
    if before.endswith(("page_", "page", "next_", "next", "public_", "cache_", "idempotency_")):
        return False
    has_digit = any(map(str.isdigit, value))
    if variable:
        return len(value) >= 8 and not value.isdigit()
    if quoted:
        return len(value) >= 8 and (has_digit or len(value) >= 20)
    return len(value) >= 8 and has_digit and (len(value) >= 20 or "." not in value)


def _is_variable(text: str, match: re.Match[str], value: str) -> bool:
    """Whether a value is a name in code, such as `base64_token`, though it has a digit."""
    if " is" in match[0]:
        return False
    in_code = " = " in match[0] or ":=" in match[0] or text.startswith((",", ")"), match.end())
    is_name = bool(_IDENTIFIER.fullmatch(value))
    if match[0].startswith(("pass", "pwd")):  # people make passwords of words too
        return is_name and in_code and bool(_NAMES_A_SECRET.search(value.lower()))
    if in_code and _TERMS_AND_WORDS.fullmatch(value):
        return True
    has_words = "_" in value or "." in value or not value.islower()
    return is_name and has_words and (in_code or bool(_NAMES_A_SECRET.search(value.lower())))
