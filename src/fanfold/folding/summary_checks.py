"""Tells a summary from the other things that a model may send when asked for one."""

import re

from fanfold.folding.summary_claims import sentences
from fanfold.models.tokens import count_text

_OPENING = 300  # characters; what a reply is shows at its start or its end
_SHORT = 60  # words; an answer to a question, or a refusal, is seldom longer

_WRAPPED = re.compile(r"<summary>(.*)</summary>|```(?:markdown|md|text)?\n(.*)\n```", re.DOTALL)
_PREAMBLE = re.compile(
    r"(?:(?:sure|certainly|of course|okay|ok)[,.!] )?(?:here is|here['’]s|below is)"
    r"[^.:\n]{0,40}summary[^.:\n]{0,80}[.:]\s*",
    re.IGNORECASE,
)
# The rest are matched in lower case, with quotations and code left out.
_QUOTED = re.compile(r'`[^`\n]{1,400}`|"[^"\n]{1,400}"|“[^“”\n]{1,400}”')
_REFUSAL = re.compile(
    r"(?:unfortunately,? )?(?:i'm sorry|i am sorry|sorry\b|i apologi[sz]e|my apologies|as an ai\b"
    r"|i'm afraid|i(?:'d| would) rather not|i (?:must|have to) (?:respectfully )?decline"
    r"|i(?: can't| cannot| can not| won't| will not|(?:'m| am| won't be) (?:un|not )?able to)"
    r" (?:help|assist|summari|provide|comply|do th|fulfil|share|create|continue|produce|write))"
    r"|desculp|lo siento|lamento|sinto muito|não posso|no puedo|(?:je suis )?désolé|je ne peux pas"
    r"|es tut mir leid|entschuldig|mi dispiace|извини|к сожалению, я|[很非常]{0,2}抱歉|对不起"
    r"|我无法|申し訳|죄송"
)
_CALL = re.compile(
    r"^\s{0,8}(?:<(?:tool_call|tool_use|function_calls|invoke |function=)|<[|｜](?:tool|python_tag)"
    r"|\[tool_calls\]|\[assistant calls |to=functions\.|```tool_)",
    re.MULTILINE,
)
_JSON_CALL = re.compile(
    r'(?:```\w{0,8}\s{1,8})?\[?\s{0,8}\{.{0,300}?"(?:arguments|parameters|input|args|command)":',
    re.DOTALL,
)
_REASONING = re.compile(
    r"</?(?:think|thinking|thought|reasoning|analysis|scratchpad)>|\[/?think\]|<\|channel\|?>"
    r"|^(?:(?:okay|ok|alright|hmm+|so|first|wait)[,.] (?:so,? )?(?:let me|let's|i need to|i should"
    r"|the user (?:wants|is asking|asked) me)|let me think|thinking(?: process)?(?::|\.\.\.)"
    r"|(?:we|i) (?:need|have|am asked) to (?:summari|(?:write|produce|provide) (?:a|the) summary)"
    r"|the user (?:wants|is asking|asks|asked|has asked) (?:me|us) (?:to summari|for a summary))"
)
_ECHO = re.compile(r"a request from fanfold|^\[(?:user|assistant|tool result)\]$", re.MULTILINE)
_REPLY_OPENS = re.compile(
    r"(?:yes|no|sure|certainly|of course|absolutely|okay|ok|done|great|perfect|thanks|hi|hello"
    r"|got it|understood|sim|sí|claro|oui|bien sûr|ja|好的|はい)[,.!，！、]"
    r"|(?:great|good) (?:question|idea|point|catch)|thank you|the answer is|here(?:'s| is) how"
    r"|you(?:'re| are) (?:absolutely )?(?:right|welcome)|you (?:can|should|could|need to)\b"
    r"|(?:now,? |next,? )?(?:let me|let's|i'll|i will)\b|i'd be (?:happy|glad)|(?:user|assistant):"
)
_REPLY_ENDS = re.compile(
    r"(?:would you like|do you want|want me to|shall i|should i|is there anything|anything else"
    r"|(?:how|what else) can i|can you|could you).*\?|(?:please |just )?let me know|i hope th"
    r"|hope th(?:is|at) helps|feel free to"
)
_OF_A_RECORD = re.compile(
    r"\b(?:user|assistant|agent|customer|convers|summar|goal|task|ask|request|decid|decision|todo"
    r"|discuss|finding|unfinished|pending|wants|wanted|usu[aá]ri|utili[sz]a|nutzer|utente|пользовател)"
    r"|用户|用戶|ユーザー|사용자"
)
_TELLING_WORD = re.compile(r"\w{4,}")


def bare(text: str) -> str:
    """The summary without a wrapper or a line that announces it."""
    text = text.strip()
    if announced := _PREAMBLE.match(text):
        text = text[announced.end() :]
    wrapped = _WRAPPED.fullmatch(text)
    return (wrapped[1] or wrapped[2] or "").strip() if wrapped else text


def rejection_reason(text: str, source_tokens: int, question: str = "") -> str | None:
    """Why a text is no narrative, or None. `question` is what the user said last."""
    if not any(map(str.isalnum, text)):
        return "empty"
    lower = text.lower().replace("’", "'")
    own = _QUOTED.sub("…", lower).lstrip("*#> ")
    if _REFUSAL.match(own):
        return "a refusal"
    if _CALL.search(lower) or _JSON_CALL.match(lower):
        return "a tool call"
    if _REASONING.search(own):
        return "leaked reasoning"
    if _ECHO.search(own):
        return "an echo of the request"
    if _is_reply(own, question.lower().strip()):
        return "a reply to the user"
    if count_text(text) >= source_tokens:
        return "no shorter than its source"
    return None


def _is_reply(text: str, question: str) -> bool:
    if _REPLY_OPENS.match(text):
        return True
    if _OF_A_RECORD.search(text):
        return False
    # Capitals are gone, so a sentence's end has to be marked for the splitter.
    last = sentences(text[-_OPENING:].replace(". ", ".\n").replace("! ", "!\n"))[-1]
    if _REPLY_ENDS.match(last.strip()):
        return True
    if not question.endswith(("?", "？")) or len(text.split()) > _SHORT:
        return False
    asked = set(_TELLING_WORD.findall(question[-_OPENING:]))
    echoed = asked.intersection(_TELLING_WORD.findall(text))
    return len(text.split()) <= 3 or 3 * len(echoed) > len(asked)
