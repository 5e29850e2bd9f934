"""Renders a conversation's text as HTML that never runs, loads or shows a credential."""

import hashlib
import re
from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING

from markupsafe import Markup, escape

from fanfold.secrets import mask

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

_LONGEST_MARKDOWN = 20_000  # characters; some inputs take the parser more than linear time
_REF_OR_HEADING = re.compile(r"(?<![\w/.-])m([1-9][0-9]{0,8})\b|^## [^\n]*", re.MULTILINE)


def plain(text: str) -> Markup:
    return Markup('<div class="plain">{}</div>').format(mask(text))


def markdown(text: str) -> Markup:
    if len(text) > _LONGEST_MARKDOWN:
        return plain(text)
    return Markup('<div class="prose">{}</div>').format(Markup(_parser().render(mask(text))))


def with_refs(text: str, address: str, length: int) -> Markup:
    """A fold, letter for letter, with each ref linked to its place in the history at `address`."""
    href = escape(address)

    def shown(match: re.Match[str]) -> str:
        if not match[1]:
            return Markup("<b>{}</b>").format(match[0])
        if (number := int(match[1])) > length:
            return match[0]
        return Markup(f'<a href="{href}?at={number}#m{number}">m{number}</a>')

    text = mask(text)
    return _spliced(
        text, ((*found.span(), shown(found)) for found in _REF_OR_HEADING.finditer(text))
    )


def marked(text: str, marks: Iterable[tuple[int, int]]) -> Markup:
    mark = Markup("<mark>{}</mark>")
    return _spliced(text, ((start, end, mark.format(text[start:end])) for start, end in marks))


def digest(text: str) -> str:
    """A short hash, by which a form names a text that the page shows only masked."""
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def sentence(text: str) -> str:
    """An error's message, which is written to follow a program's name, made to stand alone."""
    return text[:1].upper() + text[1:] + "." * text[-1:].isalnum()


def with_code(text: str) -> Markup:
    """Renders one of fanfold's own sentences, in which backticks mark code."""
    found = re.finditer(r"`([^`]{1,200})`", text)
    return _spliced(text, ((*m.span(), Markup("<code>{}</code>").format(m[1])) for m in found))


def _spliced(text: str, changes: Iterable[tuple[int, int, str]]) -> Markup:
    pieces, done = [], 0
    for start, end, replacement in changes:
        if start >= done:
            pieces += [text[done:start], replacement]
            done = end
    return Markup().join([*pieces, text[done:]])


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    # Links stay as they were written, so that a person sees where one leads.
    parser = MarkdownIt("js-default", {"breaks": True, "maxNesting": 12})
    parser.disable(["image", "link", "autolink", "reference"])
    # A reply's headings are not the page's, and aligned cells would need inline styles.
    tags = {"heading_open": '<p class="heading">', "heading_close": "</p>"}
    for rule, html in (tags | {"th_open": "<th>", "td_open": "<td>"}).items():
        parser.add_render_rule(rule, lambda *_, html=html: html)
    return parser
