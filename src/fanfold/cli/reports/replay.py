"""A replay's report, for people and as JSON. The answer comes last, where the eye is."""

import sys
from typing import TYPE_CHECKING, Any

import click
import msgspec

from fanfold.cli.layout import heading, paragraph, table, width
from fanfold.cli.reading import skipped_text
from fanfold.cli.reports.chart import AREA, DOT, chart, colour
from fanfold.cli.terminal import say
from fanfold.phrases import count, dollars, short

if TYPE_CHECKING:
    from fanfold.transcripts.replay.batch import Replayed
    from fanfold.transcripts.replay.report import Budget, Comparison, Report
    from fanfold.transcripts.replay.tally import Tally

SHOWN = 15
_COLUMNS = ("Recorded", "Fanfold", "Saved", "Peak size", "Folds", "Short")


def print_report(report: "Report", everything: bool) -> None:
    best, total = report.best, report.total
    shown = report.rows if everything or not width() else report.rows[:SHOWN]
    rows = [(_name(replayed), *_figures(sums, best)) for replayed, sums in shown]
    if hidden := len(report.rows) - len(shown):
        rows.append((f"({hidden:,} more with --all)", *[""] * len(_COLUMNS)))
    if len(report.rows) > 1:
        rows.append(("Total", *_figures(total, best)))
    table([("Conversation", *_COLUMNS), *rows], "~>>>>>>")
    say()
    if (sys.stdout.encoding or "").lower().startswith("utf"):
        _draw(report.rows[0][0], best, alone=len(report.rows) == 1)
    paragraph(" ".join(_notes(report)), dim=True)
    say()
    if len(report.budgets) > 1:
        trials = [(_budget(size), *_figures(total, at)) for at, size in enumerate(report.budgets)]
        table([("Budget", *_COLUMNS), *trials], "<>>>>>>")
        say()
    _print_side_by_side(report)
    _conclude(report)
    _print_verdict(report)


def as_data(report: "Report") -> dict[str, Any]:
    from fanfold.transcripts.replay.verdict import judge

    best, budgets = report.best, report.budgets
    trials = range(len(budgets))
    return {
        "verdict": judge(report)._asdict(),
        "budget": budgets[best],
        "total": _compared(report.total, best),
        "compacted_by_client": _compared(report.compacted, best),
        "not_compacted": _compared(report.others, best),
        "with_lost_messages_known": _compared(report.lost_known, best),
        "with_short_steps_known": _compared(report.short_known, best),
        "budgets": [{"budget": budgets[at], **_compared(report.total, at)} for at in trials],
        "recommended": budgets[best] if len(budgets) > 1 else None,
        "conversations": [
            {
                **{name: getattr(found, name) for name in ("path", "id", "client", "title")},
                "model": found.model,
                "parent": found.parent and found.parent._asdict(),
                "usage_recorded": found.measured,
                **_compared(sums, best),
                "sizes": {
                    "recorded": [call.peak for call in found.recorded],
                    "fanfold": [call.peak for call in found.trials[best]],
                },
            }
            for found, sums in report.rows
        ],
        "copied_calls": report.copies,
        "skipped": dict(report.skipped),
        "errors": list(report.errors.values()),
    }


def _compared(sums: "Comparison", trial: int) -> dict[str, Any]:
    was, now = sums.recorded, sums.trials[trial]

    def side(tally: "Tally") -> dict[str, Any]:
        fields = msgspec.structs.asdict(tally)
        costs = {kind: round(fields[kind], 6) for kind in ("prompts", "replies", "summaries")}
        known = tally.unpriced < tally.calls
        return {
            "cost": round(tally.cost, 6) if known else None,
            "cost_of": costs if known else None,
            "input_tokens": tally.tokens,
            "peak_tokens": tally.peak,
            "minutes_waited": None if _is_untimed(tally) else round(tally.waited / 60, 2),
            "untimed_compactions": tally.untimed,
            "lost_messages": None if tally.lost_unknown else tally.lost,
            "short_steps": None if tally.short_unknown else tally.short,
        }

    return {
        "calls": was.calls,
        "user_messages": was.user_messages,
        "unpriced_calls": was.unpriced,
        "recorded": {**side(was), "compactions": was.compactions},
        "fanfold": {**side(now), "folds": now.compactions},
        "saved_share": round(sums.saved(trial), 4),
        "short_share": round(now.short_share, 4),
    }


def _is_untimed(tally: "Tally") -> bool:
    return 0 < tally.untimed == tally.compactions


def _figures(sums: "Comparison", trial: int) -> tuple[str, ...]:
    was, now = sums.recorded, sums.trials[trial]
    return (
        _amount(sums, was),
        _amount(sums, now),
        f"{round(100 * sums.saved(trial))}%",
        f"{_size(was.peak)} → {_size(now.peak):>4}",
        f"{now.compactions:,}",
        f"{now.short_share:.1%}",
    )


def _amount(sums: "Comparison", tally: "Tally") -> str:
    return dollars(tally.cost) if sums.priced else short(tally.tokens)


def _size(tokens: int) -> str:
    return f"{round(tokens / 1000)}k" if 1_000 <= tokens < 999_500 else short(tokens)


def _budget(tokens: "Budget") -> str:
    if isinstance(tokens, str):
        return tokens
    return (f"{tokens // 1000}k" if tokens % 1000 == 0 else str(tokens)) if tokens else "0"


def _name(replayed: "Replayed") -> str:
    name = replayed.title if replayed.client != "plain" and replayed.title else replayed.id
    return f"{replayed.parent.relation}: {name}" if replayed.parent else name


def _draw(replayed: "Replayed", trial: int, alone: bool) -> None:
    recorded, folded = (
        [call.peak for call in s] for s in (replayed.recorded, replayed.trials[trial])
    )
    heading("Context size in tokens" + ("" if alone else ", for the first of these"))
    for line in chart(folded, recorded, min(width() or 80, 100)):
        click.echo(line)
    click.echo(f"{'':8}{colour(AREA)} with fanfold   {colour(DOT)} as recorded")
    say()


def _notes(report: "Report") -> list[str]:
    notes = []
    if report.total.priced:
        notes.append(
            "Costs are estimates at API prices, with caching, fanfold's summaries and the same "
            "replies on both sides. On a subscription, read them as usage."
        )
    if guessed := sum(not replayed.measured for replayed, _ in report.rows):
        notes.append(
            f"Usage is estimated in {count(guessed, 'conversation')} with no full record of it."
        )
    if unpriced := sum(not sums.priced for _, sums in report.rows):
        left_out = ", left out of the total cost" * report.total.priced
        notes.append(
            f"With no price (see --model), input tokens are shown for "
            f"{count(unpriced, 'conversation')}{left_out}."
        )
    if report.copies:
        notes.append(f"The total leaves out {count(report.copies, 'call')} copied between files.")
    return [*notes, *filter(None, [skipped_text(report.skipped)])]


def _print_side_by_side(report: "Report") -> None:
    """Print what compacting took on each side, and say what the record can't tell."""
    best, total = report.best, report.total
    was, now = total.recorded, total.trials[best]
    if not (was.compactions or now.compactions):
        return

    def waited(tally: "Tally") -> str:
        return "unknown" if _is_untimed(tally) else f"{tally.waited / 60:,.1f}"

    def losses(name: str, known: "Comparison", field: str, among: str) -> tuple[str, ...]:
        sums = known if known.recorded.calls else total
        sides = (f"{getattr(side, field):,}" for side in (sums.recorded, sums.trials[best]))
        client, fanfold = sides
        label = f"{name}, of {getattr(sums.recorded, among):,}"
        return label, client if sums is known else "unknown", fanfold

    rows = [
        ("", "Your client", "Fanfold"),
        ("Compactions", f"{was.compactions:,}", f"{now.compactions:,}"),
        ("Minutes waited for summaries", waited(was), waited(now)),
        losses("Your messages lost", report.lost_known, "lost", "user_messages"),
        losses("Steps that came out short", report.short_known, "short", "calls"),
    ]
    table(rows, "<>>")
    notes = ["Lost: no longer in view word for word. With fanfold, recall can fetch it."]
    if 0 < was.untimed < was.compactions:
        notes.append(f"The minutes leave out {count(was.untimed, 'compaction')} with no times.")
    if unread := sum(bool(sums.recorded.short_unknown) for _, sums in report.rows):
        left_out = ", so a row leaves out on both sides what it can't count for the client"
        notes.append(
            f"The client's summaries can't be read in {count(unread, 'conversation')}"
            f"{left_out * bool(report.lost_known.recorded.calls)}."
        )
    paragraph(" ".join(notes), dim=True)
    say()


def _conclude(report: "Report") -> None:
    from fanfold.transcripts.replay.report import TOLERABLE

    best, total = report.best, report.total
    was, now, saved = total.recorded, total.trials[best], total.saved(best)
    budget = _flag(report) or "the default budget"
    calls = f"{count(was.calls, 'call')} in {count(len(report.rows), 'conversation')}"
    if not now.compactions and not saved:
        heading(f"Fanfold would have folded nothing in {calls}.")
        paragraph(f"Short conversations go out unchanged. That is with {budget}.")
        return
    unit = "" if total.priced else " input tokens"
    amounts = f"{_amount(total, now)}{unit}, not {_amount(total, was)}"
    heading(f"Fanfold would have {_change(saved)}: {amounts}.")
    dearer = sum(round(100 * sums.saved(best)) < 0 for _, sums in report.rows)
    among = f", {dearer:,} of which would have cost more" * (0 < dearer < len(report.rows))
    paragraph(
        f"That is with {budget}, over {calls}{among}. {now.short_share:.1%} of the calls "
        "were short: the agent reused a name or a line that fanfold had folded away. Looking "
        "those up again is not in the cost."
    )
    if report.compacted.recorded.calls and report.others.recorded.calls:
        paragraph(
            f"It {_change(report.compacted.saved(best))} in the conversations that their client "
            f"compacted, and {_change(report.others.saved(best))} in the others."
        )
    say()
    if len(report.budgets) > 1:
        within = f"at most {TOLERABLE:.0%} of calls short"
        reason = f"it saves the most with {within}"
        if now.short_share > TOLERABLE:
            reason = f"none has {within}, and it has the fewest"
        paragraph(f"Recommended: {budget}, since {reason}.")
    else:
        paragraph("Compare budgets: fanfold replay --budgets 48k,64k,100k", dim=True)


def _print_verdict(report: "Report") -> None:
    from fanfold.transcripts.replay.verdict import judge

    turn_on, gains, drawbacks = judge(report)
    say()
    if turn_on:
        heading("Should you turn it on? Yes.")
        flag = _flag(report)
        price = f" The price: {_listed(drawbacks)}." if drawbacks else ""
        paragraph(f"On these transcripts {_listed(gains)}.{price}")
        paragraph(f"Try it: fanfold run {flag}{' ' * bool(flag)}-- YOUR-AGENT", dim=True)
        setting = f"fanfold config set {flag.removeprefix('--')} && " * bool(flag)
        paragraph(f"Turn it on: {setting}fanfold on", dim=True)
        return
    heading("Should you turn it on? No.")
    reason = _listed(drawbacks) if drawbacks else "it would gain you little or nothing"
    although = f", although {_listed(gains)}" if gains else ""
    paragraph(f"On these transcripts {reason}{although}.")


def _flag(report: "Report") -> str:
    budget = report.budgets[report.best]
    return "" if budget == "default" else f"--budget {_budget(budget)}"


def _listed(clauses: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(clauses[:-1]), clauses[-1]]))


def _change(saved: float) -> str:
    return f"saved {saved:.0%}" if saved >= 0 else f"cost {-saved:.0%} more"
