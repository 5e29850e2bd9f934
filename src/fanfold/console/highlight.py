"""Marks a search's matches in a message that has already been rendered."""

import html
import re

from markupsafe import Markup

from fanfold.archive.search.excerpts import find_marks
from fanfold.archive.search.query import Query
from fanfold.console.text import marked

_TEXT = re.compile(r"(?<=>)[^<]+")  # all text is escaped, so only a tag has angle brackets


def highlighted(rendered: Markup, words: str) -> Markup:
    if not words.strip():
        return rendered
    query = Query(words)

    def mark(found: re.Match[str]) -> str:
        text = html.unescape(found[0])
        return marked(text, find_marks(query, text))

    return Markup(_TEXT.sub(mark, rendered))
