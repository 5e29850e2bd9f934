"""Finds the files that the user, or a notice in unknown words, says were changed."""

import re

from fanfold.folding.rules import sentences_in

_VERBS = (
    "edited|modified|changed|updated|rewr(?:ote|itten)|(?:re)?formatted|reverted|deleted|removed"
    "|renamed|replaced|fixed|tweaked|refactored"
)
_CHANGED = re.compile(rf"\b(?:{_VERBS})\b")
_CHANGED_BY_SPEAKER = re.compile(
    rf"\b(?:[Ii]|[Ww]e)(?:['’]ve)? (?:\w{{1,10}} ){{0,2}}(?:{_VERBS}|made [\w ]{{0,20}}changes?)\b"
)
_FILE = re.compile(r"(?<![\w./\\~-])[\w./\\~-]{1,300}\.[A-Za-z]\w{0,8}")
_READ = 1_000  # characters


def changed_by_user(message: str) -> list[str]:
    return _named_with(_CHANGED_BY_SPEAKER, message)


def changed_in_notice(notice: str) -> list[str]:
    return _named_with(_CHANGED, notice)


def _named_with(verb: re.Pattern[str], text: str) -> list[str]:
    sentences = filter(verb.search, sentences_in(text[:_READ]) if verb.search(text[:_READ]) else ())
    return [path for sentence in sentences for path in _FILE.findall(sentence)]
