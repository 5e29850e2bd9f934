"""Guesses which of the user's sentences stay in force, for when not all of them can be kept."""

import re
from collections.abc import Iterator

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


def rules_in(text: str) -> Iterator[str]:
    """The sentences that read as a standing rule or a preference, word for word."""
    if _RULE.search(text.lower()):
        for sentence in _SENTENCE.findall(text):
            if not sentence.endswith(("?", "？")) and _RULE.search(sentence.lower()):
                yield sentence.strip()
