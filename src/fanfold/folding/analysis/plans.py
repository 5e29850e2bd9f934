"""Finds the plan that a reply proposes, and the message that approves one."""

import re

from fanfold.folding.analysis.client_patterns.wordings import PLAN_REPLY, PROPOSED_PLAN

PROPOSED, APPROVED = "The plan that the assistant proposed", "The approved plan"
_STEP = re.compile(r"^(?:#{1,4} |\*\*)?(?:(?:Step |Phase )?\d{1,2}[.):]|[-*] )", re.MULTILINE)
_PLAN = re.compile(r"\b[Pp]lan\b")
_APPROVAL = re.compile(
    r"(?:(?:ok|okay|yes|yep|good|great|looks good|sounds good|please|now|let['’]s)\W{1,3}){0,4}"
    r"(?:implement|execute|carry (?:it )?out|go ahead|go for it|proceed|do it|approved?|lgtm"
    r"|follow th\w{1,2} plan|(?:yes|(?:looks|sounds) good)\W{0,3}\Z)",
    re.IGNORECASE,
)
_MIN_STEPS, _LONGEST_APPROVAL, _HEADING = 3, 300, 300


def plan_in(reply: str) -> str:
    """The plan that a reply proposes in its client's plan mode, or ""."""
    if plan := _between(reply, *PROPOSED_PLAN):
        return plan
    said = _between(_between(reply, *PLAN_REPLY), "<response>", "</response>")
    return said if has_steps(said) else ""


def has_steps(text: str) -> bool:
    return len(_STEP.findall(text)) >= _MIN_STEPS


def approves_plan(message: str, reply: str) -> bool:
    """Whether a user's message sets to work a plan that a reply gave in ordinary words."""
    if len(message) > _LONGEST_APPROVAL or not _APPROVAL.match(message) or plan_in(reply):
        return False
    return bool(_PLAN.search(f"{message} {reply[:_HEADING]}")) and has_steps(reply)


def _between(text: str, opening: str, closing: str) -> str:
    """A tag in the middle of a sentence only mentions itself."""
    before, _, after = text.partition(opening)
    if before.rpartition("\n")[2].strip() and not after.startswith(("\n", "\r")):
        after = after.partition(f"\n{opening}")[2]
    return after.rpartition(closing)[0].strip()
