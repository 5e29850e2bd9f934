"""Tool results that are too large for the view go out as head, tail and ref."""

from fanfold.items import Item, Part, ref
from fanfold.models.tokens import count_text

SMALLEST_CLIP = 80
_NOTE = 50  # tokens
_HEAD_SHARE = 0.6
_SAMPLE = 200_000  # characters; counting more of a huge result would change no decision


def result_sizes(item: Item) -> list[tuple[Part, int]]:
    """Each result with its tokens, those of the images that follow it included."""
    sizes: list[tuple[Part, int]] = []
    if item.role != "assistant":  # what a server tool returned is signed, and can't be edited
        for part in item.parts:
            if part.kind == "result":
                sizes.append((part, count_text(part.text)))
            elif part.kind == "media" and sizes:
                sizes[-1] = (sizes[-1][0], sizes[-1][1] + part.tokens)
    return sizes


def clip_results(item: Item, position: int, most: int, handle: str | None) -> dict[str, str]:
    """The shortened text of each result above `most` tokens, by call id."""
    where = f"; the whole result is {ref(position)}, recall handle {handle}" if handle else ""
    return {
        part.id: _clip(
            part.text, most - _NOTE, f"[fanfold: part of this result is left out{where}]"
        )
        for part, size in result_sizes(item)
        if size > most
    }


def _clip(text: str, tokens: int, note: str) -> str:
    head = _take(text[:_SAMPLE], int(tokens * _HEAD_SHARE), from_end=False)
    rest = text[max(len(head), len(text) - _SAMPLE) :]
    return f"{head}\n{note}\n{_take(rest, int(tokens * (1 - _HEAD_SHARE)), from_end=True)}".strip()


def _take(text: str, tokens: int, from_end: bool) -> str:
    """One end of the text, in whole lines where that loses little."""
    shortened = False
    while text and (size := count_text(text)) > tokens:
        length = int(len(text) * max(0, tokens) / size * 0.97)
        text, shortened = text[len(text) - length :] if from_end else text[:length], True
    lines = text.partition("\n")[2] if from_end else text.rpartition("\n")[0]
    return lines if shortened and len(lines) > len(text) // 2 else text
