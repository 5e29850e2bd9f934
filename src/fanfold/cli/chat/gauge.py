"""How full the window is, in one line that reads the same without colour."""

from rich.text import Text

from fanfold.agent.events import Measured
from fanfold.phrases import short

ORANGE_FROM = 0.8


def gauge(measured: Measured, columns: int) -> Text:
    tokens, window, due, cost = measured.tokens, measured.window, measured.due, measured.cost
    share = tokens / window
    colour, word = "green", ""
    if share >= ORANGE_FROM:
        colour, word = ("red", ", full") if share >= 1 else ("dark_orange", ", nearly full")
    figures = f" {tokens:,} / {window:,} tokens ({100 * tokens // window}%{word})"
    notes = [f"fold at {short(due)}"] * bool(due) + [cost] * bool(cost)
    rest = "".join(f" · {note}" for note in notes)
    cells = max(8, min(40, columns - len(figures + rest) - 3))
    filled = min(cells, max(1, round(share * cells)))
    bar = list("█" * filled + "░" * (cells - filled))
    if due:
        bar[min(cells - 1, cells * due // window)] = "|"
    return Text.assemble((f"[{''.join(bar)}]{figures}", colour), (rest, "dim"))
