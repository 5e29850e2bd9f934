"""Decides from a replay whether fanfold is worth turning on."""

from typing import NamedTuple

from fanfold.phrases import count
from fanfold.transcripts.replay.report import TOLERABLE, Report

NOTABLE = 0.05  # a smaller share of the cost, or of the user's messages, decides nothing
MOST_SHORT = 0.1  # with more short steps, the agent would not have given the recorded replies
_NOTABLE_WAIT = 60  # seconds


class Verdict(NamedTuple):
    turn_on: bool
    gains: list[str]
    drawbacks: list[str]


def judge(report: Report) -> Verdict:
    """Weigh the best trial. It is yes if something is notably better and nothing rules it out.

    Each short step is charged one more call, in which the agent looks up what it lacks.
    """
    best, total = report.best, report.total
    was, now = total.recorded, total.trials[best]
    gains: list[str] = []
    drawbacks: list[str] = []
    saved = 1 - (1 - total.saved(best)) * (1 + now.short_share)
    if abs(saved) >= NOTABLE:
        change = f"{abs(saved):.0%} {'less' if saved > 0 else 'more'}"
        measure = f"costs {change}" if total.priced else f"sends {change} input"
        lookups = " (with a lookup for each short step)" * bool(now.short)
        (gains if saved > 0 else drawbacks).append(f"it {measure}{lookups}")
    if was.waited >= _NOTABLE_WAIT and not now.untimed:
        gains.append(f"it spares you {count(round(was.waited / 60), 'minute')} of waiting")
    client, fanfold = report.lost_known.recorded, report.lost_known.trials[best]
    if abs(fewer := client.lost - fanfold.lost) > max(1, NOTABLE * client.user_messages):
        change = f"{abs(fewer):,} {'fewer' if fewer > 0 else 'more'}"
        (gains if fewer > 0 else drawbacks).append(f"it loses {change} of your messages")
    turn_on = bool(gains) and not drawbacks and now.short_share <= MOST_SHORT
    if now.short_share > TOLERABLE:
        drawbacks.append(f"{now.short_share:.1%} of steps come out short")
    return Verdict(turn_on, gains, drawbacks)
