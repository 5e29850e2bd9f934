"""Guesses which of the user's sentences lay down a rule, and which take one back."""

import re
from collections.abc import Iterable, Iterator

# Words of obligation, prohibition, habit and preference.
_SPACED = (
    r"(?<!not )(?<!n't )always|never|must(?! have been|['’]ve| feel| be so)|mustn't"
    r"|do not|don['’]?t(?! (?:know|think|see|worry|have|get))"
    r"|should(?:n['’]t| not)|avoid|only use|make sure|from now on|going forward"
    r"|remember (?:to|that)"
    r"|before you|ask (?:me )?(?:before|first)|every time|whenever|prefer\w*|rule"
    r"|allergic|call me",
    r"siempre|nunca|jamás|debes?|evita|prefiero|recuerda|a partir de ahora|antes de|no uses",
    r"sempre|jamais|deves?|evite|prefiro|lembre|a partir de agora|não (?:use|faça|altere)",
    r"toujours|dois|devez|évite[rz]?|préfère|désormais|avant de|interdit|n'utilise[rz]?",
    r"immer|niemals|nie|musst|darfst|vermeide|bevorzuge|ab jetzt|bevor du|keinesfalls",
    r"mai|devi|preferisco|ricorda|d'ora in poi|prima di",
    r"altijd|nooit|moet|voortaan|alltid|aldrig|aldri|måste|älä|aina|koskaan",
    r"zawsze|nigdy|musisz|pamiętaj|vždy|nikdy|mindig|soha|întotdeauna|niciodată",
    r"всегда|никогда|нельзя|долж(?:ен|на|ны)|обязательно|запомни|предпочитаю|завжди|ніколи",
    r"asla|daima|her zaman|mutlaka|selalu|jangan|harus|luôn|đừng|không được|πάντα|ποτέ",
)
# Scripts where words are not set apart by spaces, or take prefixes and vowel signs.
_UNSPACED = (
    r"必须|必須|不要|不得|不准|禁止|永远|永遠|总是|始终|一定要|务必|记住|記住|以后|请勿|每次",
    r"必ず|絶対|常に|ないで|今後|いつも|항상|절대|반드시|지 마|앞으로|금지",
    r"دائم|أبد|يجب|ممنوع|همیشه|هرگز|תמיד|לעולם|אסור|हमेशा|कभी|ज़रूर|ห้าม|เสมอ|ต้อง",
)
_RULE = re.compile(rf"\b(?:{'|'.join(_SPACED)})\b|{'|'.join(_UNSPACED)}")
_SENTENCE = re.compile(r"(?:[^\n.!?。！？]|[.!?](?=\S)){1,600}+[.!?。！？]*")
_ASKED = ("?", "？", "؟")
_WORD = re.compile(r"[\u3040-\u9fff]|\w+")
# A short sentence that names a language most likely asks for it.
_LANGUAGES = (
    "english|french|german|spanish|italian|portuguese|dutch|russian|chinese|japanese|korean"
    "|anglais|français|englisch|deutsch|inglés|español|inglese|italiano|inglês|português"
)
# A plain order about how to answer has no word of obligation, and may be taken back all the same.
_ORDER = re.compile(
    r"^(?:please,? )?(?:answer|reply|respond|write|speak|use|format|address|act as|pretend"
    r"|be (?:brief|concise|formal|more|less)|only \w+ (?:me|the|in|with)|stop \w+ing"
    r"|keep (?:the|your|all|every|answers|replies|it (?!up))|no (?!worr|prob|way|thank|wait)\w+s)\b"
    rf"|^[^.]{{0,40}}\b(?:in|en|em|auf) (?:{_LANGUAGES})\b"
)
# Words that lift or change a rule, often without naming it.
_SPACED_WITHDRAWALS = (
    r"(?:^|\W )(?:ok(?:ay)?,? |let['’]s |please |you can )?(?:go |switch |revert )?back to"
    r"|(?:switch|revert|change) (?:back|to|it|that)|no longer (?:need|appl|have|matter|requ)\w*"
    r"|no need to|never ?mind|scratch that|(?:forget|ignore|disregard|drop|cancel|lift|undo)"
    r" (?:about )?(?:that|what|my|the (?:\w+ )?(?:rule|thing|ban|limit|requirement))"
    r"|changed my mind|take (?:that|it) back|you (?:can|may) (?:now|stop|[^.]{0,40}(?:again|now))"
    r"|(?:is|are|['’]s) (?:fine|ok|okay|allowed)(?: now| again| after all)|^stop \w+ing"
    r"|(?:don['’]t|do not) (?:need|have) to [^.]{0,60}any ?more|enough (?:of|with) th\w+"
    r"|feel free to|after all|from here on|(?:talk|speak|write|answer|reply) (?:normal|as usual)\w*"
    r"|as (?:you did )?before|(?:that['’]s|that is) enough|you can (?:drop|skip|forget|quit)"
    rf"|^[^.]{{0,40}}\b(?:{_LANGUAGES})\b(?=[^.]{{0,30}}[.!?]?$)",
    r"ya no hace falta|olvida (?:eso|lo)|vuelve al?|volvamos al?|ya puedes",
    r"já não (?:é )?precis\w+|esque[çc][ae] (?:isso|o que)|volt[ae] (?:ao|para)|já podes?",
    r"plus besoin|oublie[sz]? (?:ça|ce que)|rev(?:iens|enez|enons) (?:à|au|en)",
    r"nicht mehr nötig|vergiss (?:das|was)|zurück (?:zu|auf)|wieder auf|darfst (?:jetzt|wieder)",
    r"non serve più|torna (?:a|in)\w{0,3}|lascia stare|больше не (?:нужно|надо)|забудь|верн[иё]\w+",
)
_UNSPACED_WITHDRAWALS = (
    "不用再|不必再|算了|改回|换回|取消|戻して|やっぱり|もういい|取り消|취소|다시 "
)
_WITHDRAWAL = re.compile(rf"(?:\b|^)(?:{'|'.join(_SPACED_WITHDRAWALS)})\b|{_UNSPACED_WITHDRAWALS}")


def rules_in(text: str) -> Iterator[str]:
    """The sentences that read as a standing rule or a preference, word for word."""
    return (sentence for sentence in _matching(_RULE, text) if not sentence.endswith(_ASKED))


def orders_in(text: str) -> Iterator[str]:
    """The sentences that say how to answer, such as "Use tabs", though not for how long."""
    return (sentence for sentence in _matching(_ORDER, text) if not sentence.endswith(_ASKED))


def withdrawals_in(text: str) -> Iterator[str]:
    """The sentences that read as lifting or changing a rule, word for word."""
    return _matching(_WITHDRAWAL, text)


def sentences_in(text: str) -> Iterator[str]:
    return (sentence.strip() for sentence in _SENTENCE.findall(text))


def stems(sentences: Iterable[str]) -> frozenset[str]:
    """The first letters of each word, by which a later sentence can be tied to a rule."""
    return frozenset(word[:6] for word in _WORD.findall(" ".join(sentences).lower()))


def _matching(pattern: re.Pattern[str], text: str) -> Iterator[str]:
    return (sentence for sentence in sentences_in(text) if pattern.search(sentence.lower()))
