"""Cuts a reply, a call or an output into lines and sentences, each with its salience.

The record shows a text's most salient pieces in their own order, as many as it has room for.
"""

import re
from collections import Counter
from collections.abc import Iterator

import msgspec

from fanfold.folding.analysis.actions import spelled_out
from fanfold.items import Part
from fanfold.models.tokens import count_text
from fanfold.secrets import mask

_LONGEST_PIECE, _SHORT_OUTPUT, _CODE_LINES = 240, 320, 8
_SENTENCE_END = re.compile(r"(?<=[^\s.]{2}[.!?]) (?=[^a-z ])|(?<=[。！？])")
_SHORT_INTRO = 50  # characters; a longer introduction says something by itself
_FENCE = re.compile(r"^ {0,8}```.*\n?", re.MULTILINE)
_BULLET = re.compile(r"[-*•] |\|")
_HEADING, _PARAGRAPH = 0, 1
_LINK = re.compile(r"\[([^\[\]\n]{1,200})\]\(/[^()\s]{1,400}\)")  # to a local file, which it names
_HAS_WORD = re.compile(r"[^\W_]")
_BOOKKEEPING = re.compile(
    r"(?:\w{1,30}: (?:[\da-f-]{32,36}|\d{4}-\d\d-\d\dt\S{8,20})|==.{0,80}==)$"
)
_DIGITS_ALIKE = str.maketrans("123456789", "0" * 9)

# The word lists are English. A text in another language is judged by its layout and figures.
_ANNOUNCEMENT = re.compile(
    r"(?:\w{1,20}: )?(?:(?:now|next|first|then|so|ok(?:ay)?|good|great|perfect|and),? ){0,2}"
    r"(?:let me|let['’]s|i['’]ll|i will|i need to|i['’]m (?:also |now )?\w+ing|time to)\b"
    r"|now\b[^.]{0,80}:$"
)
_PLEASANTRY = re.compile(
    r"(?:\w{1,20}: )?(?:(?:oh|wow|yeah|yep|yes|hey|hi|hello|thanks|thank you|so much|great|perfect"
    r"|good|excellent|awesome|cool|nice|amazing|sure|of course|absolutely|definitely|got it|okay|ok"
    r"|no problem|you['’]re (?:welcome|right|absolutely right)|(?:that|it)(?:['’]s| is| sounds)"
    r"|sounds|really|so|glad to help|good (?:question|point|catch|luck)|take care|bye)\b\W{0,3})"
    r"{1,6}\w{0,20}\W{0,3}$|(?:please )?(?:let me know if|feel free to|is there anything else)"
    r"|(?:i )?hope (?:this|that) helps\W{0,3}$"
)
_PRAISE = re.compile(
    r"\b(?:awesome|amazing|great|cool|gorgeous|stunning|wonderful|glad|thanks|thank you|wow|hey"
    r"|congrat\w{0,9}|proud of you|how (?:are|have) you|what['’]s up|feel free|happy to help)\b"
)
_CODE = re.compile(r"[\d`_/]")
_REASON = re.compile(
    r"\b(?:because|cause[sd]?|since|so that|instead|but|however|actually|turns out|found|confirmed"
    r"|the (?:problem|issue|bug|fix|reason)|fail(?:s|ed)|can(?:['’]t|not)|(?:does|did|is|wo)n['’]t"
    r"|not yet|still|remaining|revert\w{0,3}|decided|recommend|next)\b"
)
_SPECIFIC = re.compile(r"[\d`_/]|[a-z,] [A-Z][a-z]")
_ERROR = re.compile(
    r"\b(?:error|fail(?:ed|ure|s)?|fatal|panic|exception|traceback|denied|not found|undefined"
    r"|cannot|conflict|timed out|rejected|expected)\b|error:"
)
_VERDICT = re.compile(
    r"^(?:ok|pass|success|done)\b|\d (?:pass|fail|issue|error|file|test)|https?://"
)
_RECEIPT = re.compile(
    r"id|key|number|identifier|(?:html_|web_)?url|(?:perma)?link|status|state|ok|success|error"
)
_TIMESTAMP = re.compile(r"^(?:[^\t]{0,80}\t){0,2}\ufeff?\d{4}-\d\d-\d\dT[\d:.]{8,20}Z ")
_OUTLINE = re.compile(
    r"^(?P<comment>[ \t]{0,16}+(?://|#|\*|/\*\*|\"{3}) ?\w.{30,}+"
    r"(?:\n[ \t]{0,16}+(?://|#|\*) .++){0,8}+)"
    r"|^[ \t]{0,4}+(?:(?:export|pub|public|private|async|static) ){0,3}+"
    r"(?:def|class|func|function|fn|type|interface|struct|enum) .++"
    r"|^(?:export )?(?:const |var |[A-Z_]{3,60}+ = ).{8,}+|^\tconst .++",
    re.MULTILINE,
)


class TextPiece(msgspec.Struct, eq=False, gc=False):
    """A line or sentence of a text. Joined in order, a text's pieces read as the text."""

    text: str  # with the space or line break that follows it
    salience: float  # about 1 for an ordinary piece
    lead: "TextPiece | None" = None  # the heading or introduction without which it could mislead
    is_code: bool = False
    opens_line: bool = True
    index: int = 0
    tokens: int = 0

    def count(self) -> int:
        self.tokens = self.tokens or count_text(self.text)
        return self.tokens


def prose_pieces(text: str) -> list[TextPiece]:
    """Sentences and stretches of code, without pleasantries and announcements of the next step.

    A heading or an introduction has no salience of its own, and comes with what it leads.
    """
    pieces: list[TextPiece] = []
    outline: list[tuple[int, TextPiece]] = []  # the lines that the next may stand under, by depth
    for index, block in enumerate(_FENCE.split(text)):
        if index % 2:
            pieces += _code(block, outline[-1][1] if outline else None)
            continue
        for line in filter(str.strip, block.replace("**", "").split("\n")):
            depth = _depth(line := line.rstrip())
            while outline and outline[-1][0] >= depth:
                outline.pop()
            if found := list(_sentences(line, outline[-1][1] if outline else None)):
                pieces += found
                introduces = line.endswith(":")
                if introduces or depth != _PARAGRAPH:
                    outline.append((depth, found[-1] if introduces else found[0]))
                if depth == _HEADING or (introduces and len(found[-1].text) < _SHORT_INTRO):
                    found[-1].salience = 0
    if telling := [piece for piece in pieces if piece.salience]:
        telling[0].salience *= 1.5
        telling[-1].salience *= 2 if telling[-1].text.rstrip().endswith(("?", "？")) else 1.3
    return pieces


def output_pieces(text: str, ran: bool, failed: bool) -> list[TextPiece]:
    """Lines from the start on, with long runs of like lines last.

    Of a command that `ran`, verdicts and the end come first, and if it `failed`, errors.
    """
    lines = [_TIMESTAMP.sub("", line).strip() for line in text.split("\n")]
    lines = [line for line in lines if _HAS_WORD.search(line)]
    if sum(map(len, lines)) <= _SHORT_OUTPUT:
        return [TextPiece("\n".join(lines) + "\n", 2)] if lines else []
    pieces: list[TextPiece] = []
    alike: Counter[str] = Counter()
    error = 0.0
    for number, line in enumerate(lines):
        lower = line[:_LONGEST_PIECE].lower()
        salience = 0.8 + 0.6 / (1 + number / 3)
        if ran:
            # What follows an error explains it.
            error = (1.2 if failed else 0.3) if _ERROR.search(lower) else error * 0.6
            salience += max(error, 0.7 if _VERDICT.search(lower) else 0)
            salience += 0.9 / (len(lines) - number)
        if _BOOKKEEPING.match(lower) and not _VERDICT.search(lower):
            salience /= 4
        alike[shape := lower[:12].translate(_DIGITS_ALIKE)] += 1
        salience /= alike[shape] ** 0.3
        pieces += [TextPiece(part, salience / (1 + n / 4)) for n, part in enumerate(_wrapped(line))]
    return pieces


def is_small_talk(sentence: str) -> bool:
    """Whether a sentence in lower case greets, thanks or praises, and has no figure or code."""
    return len(sentence) < 100 and bool(_PRAISE.search(sentence)) and not _CODE.search(sentence)


def record_pieces(record: str) -> list[TextPiece]:
    """The objects of a result in JSON. Half of one would mislead, so each stays whole."""
    return [TextPiece(f"{line}\n", 1.5 / (1 + n / 20)) for n, line in enumerate(record.split("\n"))]


def receipt_pieces(output: str) -> list[TextPiece]:
    """The fields of a long result in JSON that say what was made and how that went."""
    fields = Part("call", mask(output)).arguments() if output.startswith("{") else None
    pairs = fields.items() if isinstance(fields, dict) and len(output) > _SHORT_OUTPUT else ()
    told = [
        f"{key}: {value}"
        for key, value in pairs
        if _RECEIPT.fullmatch(key) and isinstance(value, str | int) and len(str(value)) <= 200
    ]
    return [TextPiece(", ".join(told) + "\n", 3)] if told else []


def unescaped(output: str) -> str:
    """JSON that wraps text, such as a ticket with its comments, as a field to a line."""
    if not output.lstrip().startswith(("{", "[")):
        return output
    fields = Part("call", mask(output)).arguments()  # without its quotes, a password is prose
    return output if isinstance(fields, str) else "\n".join(spelled_out(fields))


def call_pieces(text: str) -> list[TextPiece]:
    """A call's text, to be shown from its start on. Its first piece says what the call is."""
    pieces: list[TextPiece] = []
    for line in filter(str.strip, text.split("\n")):
        if len(pieces) == 1 and len(pieces[0].text) + len(line) < _LONGEST_PIECE // 2 + 40:
            pieces[0].text += f"{line}\n"
        else:
            pieces += [TextPiece(part, 0.7) for part in _wrapped(line)]
    return pieces


def outline_pieces(code: str) -> list[TextPiece]:
    """Of new code, what can't be guessed: its definitions, its constants and its comments."""
    pieces = []
    for match in _OUTLINE.finditer(code):
        text = " ".join(line.strip(" \t{") for line in match[0].splitlines())
        salience = 0.8 if match["comment"] else 1.2
        pieces += [TextPiece(part, salience / (1 + n)) for n, part in enumerate(_wrapped(text))]
    return pieces


def _depth(line: str) -> int:
    """A line's level in the outline of its text."""
    if line.startswith("#"):
        return _HEADING
    indent = len(line) - len(line.lstrip())
    return _PARAGRAPH + indent + (2 if _BULLET.match(line, indent) else line[indent].isdigit())


def _code(block: str, lead: TextPiece | None) -> Iterator[TextPiece]:
    lines = [line for line in block.splitlines(keepends=True) if line.strip()]
    for n, start in enumerate(range(0, len(lines), _CODE_LINES)):
        code = "".join(lines[start : start + _CODE_LINES])[:1_000].rstrip()
        yield TextPiece(f"{code}\n", (1 if len(lines) < 3 else 0.6) / (1 + n), lead, is_code=True)


def _sentences(line: str, lead: TextPiece | None) -> Iterator[TextPiece]:
    kept: list[TextPiece] = []
    for sentence in filter(_HAS_WORD.search, _SENTENCE_END.split(_LINK.sub(r"\1", line))):
        lower = sentence[:_LONGEST_PIECE].lower().lstrip()
        reasoned, specific = bool(_REASON.search(lower)), bool(_SPECIFIC.search(sentence))
        announces = _ANNOUNCEMENT.match(lower)
        if _PLEASANTRY.match(lower) or (announces and not reasoned and len(sentence) < 100):
            continue
        salience = (0.8 + 0.4 * reasoned + 0.2 * specific) * (0.6 if announces else 1)
        salience *= 0.3 if is_small_talk(lower) else 1
        for part in _wrapped(sentence):
            kept.append(
                TextPiece(
                    f"{part.rstrip()} ", salience / (1 + len(kept) / 10), lead, opens_line=not kept
                )
            )
    if kept:
        kept[-1].text = kept[-1].text[:-1] + "\n"
    yield from kept


def _wrapped(line: str) -> Iterator[str]:
    start = 0
    while len(line) - start > _LONGEST_PIECE * 1.5:
        end = line.rfind(" ", start, start + _LONGEST_PIECE) + 1 or start + _LONGEST_PIECE
        yield line[start:end]
        start = end
    yield f"{line[start:]}\n"
