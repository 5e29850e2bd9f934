"""Reads what a user's message asks about, without the words that any question might have."""

import re
from typing import NamedTuple

from fanfold.folding.analysis.pieces import is_small_talk
from fanfold.folding.rules import sentences_in

_LONGEST = 2_000  # characters
# Words that ask for something from the past, even with no question mark.
_ASKS = re.compile(
    r"^(?:what|where|when|who|which|why|how) ?(?:['’]?s|is|are|was|were|did|do|does|many|much)\b"
    r"|\b(?:remind me|tell me|i (?:\w+ )?forg[eo]t|erinnere mich|recuérdame|rappelle[sz]?-moi"
    r"|ricordami|напомни\w*)\b|(?:か|っけ|吗|呢|까)[。.]?$|什么|哪",
    re.IGNORECASE,
)
# Politeness, remembering and saying; and the question words that the index knows only in English.
_SPACED = (
    r"hi|hello|hey|ok|okay|please|sorry(?: to bother you)?|thanks|thank you|again|once more"
    r"|remind|remember|recall|forg[eo]t|tell|told|say|said|mention(?:ed)?|earlier",
    r"bitte|danke|nochmal|noch|weißt|erinner\w+|gesagt|du|ich|mich|mir|ist|war|vom"
    r"|w(?:o|as|ann|er|ie|elche\w?|arum)",
    r"por favor|gracias|recu[eé]rda\w*|dije|dónde|qué|cuándo|quién|cuál|cómo|está|estaba",
    r"merci|souv(?:iens|enez)|rappelle[sz]?|moi|dit|où|quand|qui|quel(?:le)?s?|est|était",
    r"obrigad[oa]|lembra\w*|disse|onde|quando|qual|grazie|ricord(?:i|ami)|detto|dove|quale",
    r"пожалуйста|спасибо|напомни\w*|помнишь|говорил\w?|сказал\w?|я|ты|про|где|что|когда|кто|как\w{0,2}",
    r"هل|تذكر|أين|متى|ماذا|ما",
)
_UNSPACED = (
    r"请问|谢谢|还?记得|告诉我|我?之前说过?的?|在?哪[里儿]?|在?什么(?:地方|时候)?|[吗呢]",
    r"覚えて(?:いますか|る)?|教えて(?:ください)?|どこ|いつ|(?:って|だっけ|で(?:す|した)か|ますか)",
    r"기억(?:해요?|나요?)|어디(?:에|예요|야)?|언제|했죠",
)
_ASIDE = re.compile(rf"\b(?:{'|'.join(_SPACED)})\b|{'|'.join(_UNSPACED)}", re.IGNORECASE)
_CLAUSE = re.compile(r"[^,;，、]+[,;，、]*")


class Said(NamedTuple):
    """The words to search for."""

    text: str
    question: str | None  # that part of them, if the user asks something


def read_said(message: str) -> Said:
    if len(message) > _LONGEST:
        message = f"{message[: _LONGEST // 2]}\n{message[-_LONGEST // 2 :]}"
    sentences = list(filter(None, map(_without_small_talk, sentences_in(message))))
    questions = list(filter(_is_question, sentences))
    return Said(_subject(sentences), _subject(questions) if questions else None)


def _is_question(sentence: str) -> bool:
    return sentence.endswith(("?", "？", "؟")) or bool(_ASKS.search(sentence))


def _without_small_talk(sentence: str) -> str:
    """A question may follow a word of thanks, or ask about the Great Wall."""
    if not is_small_talk(sentence.lower()):
        return sentence
    clauses = (clause.strip() for clause in _CLAUSE.findall(sentence))
    return " ".join(each for each in clauses if _is_question(each) and not _greets(each))


def _greets(question: str) -> bool:
    return bool(re.search(r"\bhow (?:are|have) you|what['’]s up", question, re.IGNORECASE))


def _subject(sentences: list[str]) -> str:
    return _ASIDE.sub(" ", " ".join(sentences)).strip()
