"""Tells who is speaking in a message or a tool result: the user, the client or a tool."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from fanfold.folding.analysis.client_patterns import (
    MARKER,
    RECORD_GOES_ON,
    Speaker,
    tools,
    wordings,
)
from fanfold.folding.analysis.client_patterns.wordings import Wording, recognise
from fanfold.folding.analysis.outcomes import says_failure
from fanfold.folding.analysis.plans import PROPOSED, has_steps
from fanfold.items import Item, Part

__all__ = ["MARKER", "Speaker", "TextSpan"]

_MAX_BLOCKS = 64
_TAG = re.compile(r"<(permissions instructions|[\w-]{1,40})")
_CLOSING_TAG = re.compile(r"</([\w -]{1,40})>$")
_APPENDED = ("system-reminder", "environment_details")  # to a tool's result
_COMMAND_ENDS = ("</command-name>", "</command-args>")
_RESTATED = ("mode", "mode reminder", "output style", "environment", "date")
AFTER_A_RESULT = " (after a result)"  # ends the topic of instructions that a tool could have forged
_REMINDER, _REPORT = "<system-reminder>", "<task-notification>"
_GUTTER = re.compile(r" {0,8}\d{1,7} ?[\t→|:]")
_WEB_TOOL = re.compile(r"fetch|web|brows|http|scrape|crawl|url", re.IGNORECASE)
_WEB_COMMAND = re.compile(r"\b(?:curl|wget) ")
_OPENINGS = tuple(wording.opening for wording in wordings.MESSAGES)
_NEXT_REMINDER = re.compile(
    "\n\n(?=" + "|".join(re.escape(w.opening) for w in wordings.REMINDERS if w.opening) + ")"
)


class TextSpan(NamedTuple):
    speaker: Speaker
    text: str
    topic: str = ""  # a later span of a topic replaces an earlier one, and an empty text ends it
    label: str = ""  # names instructions for a reader
    path: str = ""  # the file that a notice says was changed outside the agent
    task: str = ""  # the background work that output reports as ended


def user_words(item: Item) -> str:
    """What the user typed in a message: "" if it is all harness text or tool output."""
    return "\n\n".join(span.text for span in spans_of(item) if span.speaker == "user")


def spans_of(item: Item, previous: Item | None = None) -> Iterator[TextSpan]:
    """The text of a user-role message, by who is speaking. When unsure, it is the user.

    The `previous` message may announce that a skill's text comes next.
    """
    skill = _announced_skill(previous.parts[-1]) if previous and previous.parts else ""
    for part in _with_results_joined(_with_files_joined(item.parts)):
        if part.kind == "summary" and part.text.strip():
            yield TextSpan("record", part.text.strip())
        elif item.role != "user":
            continue
        elif part.kind == "result":
            skill = _announced_skill(part) or skill
        elif part.kind == "opaque" and part.name == "agent_message":
            yield _agent_message(part)
        elif part.kind == "text":
            for span in _split(part.text.strip()):
                if skill and (span.speaker == "user" or span.topic.startswith("skill:")):
                    span, skill = _skill(skill, span.text), ""
                yield span
            skill = _announced_skill(part) or skill


def spans_in_result(call: Part, result: Part) -> list[TextSpan]:
    """The text of a tool result, by who is speaking. The tool's own text comes first.

    Whatever a tool printed may imitate the client, so instructions that follow it never replace
    those that are surely the client's.
    """
    text, blocks = peel_result(result.text)
    spans = list(_own_spans(call, result, text))
    sure = tools.kind_of(call.name) in ("plan", "skill", "ask", "todo")
    for span in (span for block in blocks for span in _block(block)):
        if span.speaker == "user":
            spans.append(span._replace(speaker="relayed"))
        elif span.speaker == "instructions" and not sure:
            spans.append(span._replace(topic=span.topic + AFTER_A_RESULT))
        else:
            spans.append(span)
    return spans


def spans_in_system(text: str) -> list[TextSpan]:
    """The text of a system message, which may hold several reminders and the user's words."""
    text = text.strip()
    if recognise(wordings.BLOCKS, text):
        return [s._replace(speaker="notice") if s.text == text else s for s in _split(text)]
    spans: list[TextSpan] = []
    for _ in range(_MAX_BLOCKS):
        # A report or a typed message may quote a reminder, so each is read to its own end.
        found = recognise(wordings.REMINDERS, text)
        speaker = found[0].speaker if found else "notice"
        ends = {"output": ("</task-notification>",), "user": wordings.MID_TURN_ENDINGS}
        start = max(map(text.rfind, ends[speaker])) if speaker in ends else 0
        if start < 0 or not (gap := _NEXT_REMINDER.search(text, start + 1)):
            break
        spans += _reminder(text[: gap.start()])
        text = text[gap.end() :]
    return [*spans, *_reminder(text)]


def topics_of(text: str) -> set[str]:
    """What a system message is about. "" stands for text that no later message replaces."""
    return {span.topic for span in spans_in_system(text) if span.text} or {""}


def is_passing(span: TextSpan) -> bool:
    """Whether a client may say it afresh with each request, as it does the time or the mode."""
    return span.speaker == "notice" or span.topic in _RESTATED or span.topic.endswith(" mode")


def split_record(result: str) -> tuple[str, str]:
    """What a tool itself returned, and any part of a fold that was appended to it."""
    own, label, record = result.partition(f"\n\n{RECORD_GOES_ON}")
    return own, (label + record).lstrip()


def peel_result(result: str) -> tuple[str, list[str]]:
    """A tool's own text, and the blocks that the client or a fold appended to it."""
    text, record = split_record(result)
    blocks: list[str] = []
    if text[-1_000:].rstrip().endswith(("</system-reminder>", "</environment_details>")):
        text, blocks = _peel_end(f"\n{text}", _APPENDED)
        text = text[1:]
    if text.startswith(_REMINDER):  # a message of the user's may also come first
        block, closed, rest = text.partition("</system-reminder>")
        if closed and recognise(wordings.MID_TURN, block[len(_REMINDER) :].lstrip()):
            text, blocks = rest.lstrip("\n"), [block + closed, *blocks]
    return text, [*blocks, record] if record else blocks


def is_refusal(call: Part, result: Part) -> bool:
    """Whether the user refused a call. A page's text counts only if the client flagged it."""
    if not recognise(wordings.REFUSALS, result.text):
        return False
    return result.failed or not _fetches(call)


def _fetches(call: Part) -> bool:
    return bool(_WEB_TOOL.search(call.name) or _WEB_COMMAND.search(call.text))


def _own_spans(call: Part, result: Part, text: str) -> Iterator[TextSpan]:
    kind = tools.kind_of(call.name)
    if is_refusal(call, result):
        words = _user_said(text)
        yield TextSpan("relayed", words) if words else _notice(text)
    elif result.failed:
        yield TextSpan("output", text)
    elif kind == "ask":
        yield TextSpan("relayed", _user_said(text) or text)
        if has_steps(proposed := _argument(call, ("response",))):  # Cline, in plan mode
            yield TextSpan("instructions", proposed, "plan", PROPOSED)
    elif kind == "plan" and (found := recognise(wordings.PLAN_RESULTS, text)):
        yield from _plan(call, found[0], text)
    elif kind == "skill" and (
        recognise(wordings.SKILL_LAUNCHES, text) or wordings.SKILL_KNOWN.match(text)
    ):
        yield _notice(text)
    elif kind == "skill" and not says_failure(kind, text):
        yield _skill(_argument(call, tools.SKILL) or call.name, text)
    else:
        yield TextSpan("output", text)
        if (words := _approval_feedback(text)) and not _fetches(call):
            yield TextSpan("relayed", words)


def _argument(call: Part, names: tuple[str, ...]) -> str:
    return tools.first_text(tools.fields_of(call.arguments()), names) or ""


def _plan(call: Part, wording: Wording, text: str) -> Iterator[TextSpan]:
    if wording.topic == "mode":
        yield _instructions("mode", text)
        return
    _, *shown = wordings.APPROVED_PLAN.split(text, 1)  # the user may have edited it
    if plan := (shown[0] if shown else _argument(call, ("plan",))).strip():
        yield _instructions("plan", plan)
    yield from _mode("")


def _with_files_joined(parts: tuple[Part, ...]) -> tuple[Part, ...]:
    """Gemini CLI sends each attached file as a bare part, which would pass for the user's words."""
    texts = [part.text.strip() if len(part.text) < 50 else "" for part in parts]
    opening, closing = wordings.ATTACHED_FILES
    if opening not in texts or closing not in texts[(start := texts.index(opening)) :]:
        return parts
    end = len(texts) - texts[::-1].index(closing)
    files = Part("text", "".join(part.text for part in parts[start:end]))
    return (*parts[:start], files, *parts[end:])


def _with_results_joined(parts: tuple[Part, ...]) -> Iterator[Part]:
    """Cline and Roo send a result's heading and its text as two parts."""
    heading = ""
    for part in parts:
        if part.kind != "text":
            yield part
        elif heading:
            yield Part("text", f"{heading}\n{part.text}")
            heading = ""
        elif part.text.endswith("] Result:") and recognise(wordings.MESSAGES, part.text):
            heading = part.text
        else:
            yield part
    if heading:
        yield Part("text", heading)


def _split(text: str) -> Iterator[TextSpan]:
    # Only whole blocks at either end are the client's: a user may well quote one in a sentence.
    for _ in range(_MAX_BLOCKS):
        tag = _TAG.match(text) if text[:1] == "<" and recognise(wordings.BLOCKS, text) else None
        block, closed, rest = text.partition(f"</{tag[1]}>") if tag else ("", "", "")
        if _REPORT in block:  # which may quote the closing tag
            block, closed, rest = _past_reports(text, closed)
        if not closed:
            break
        yield from _block(block + closed)
        text = rest.lstrip()
    found = recognise(wordings.MESSAGES, text) if text.startswith(_OPENINGS) else None
    if found and found[0].speaker == "notice" and text.endswith(("?", "？")):
        found = None  # the user quotes a notice to ask about it
    if found and found[0].speaker == "record":
        yield TextSpan("record", text)
        return
    if command := wordings.SLASH_COMMAND.match(text):
        arguments = text.partition("<command-args>")[2].rpartition("</command-args>")[0].strip()
        typed = f"{command['name']} {arguments}".strip()
        asks = arguments or command["prompt"]
        yield TextSpan("user", typed) if asks else TextSpan("notice", text)
        return
    is_output = found and found[0].speaker == "output"
    text, blocks = _peel_end(text, ("environment_details",) if is_output else ())
    if found:
        yield from _message(*found, text)
    elif recognise(wordings.MID_TURN, text):
        yield from _reminder(text)
    elif text:
        yield TextSpan("user", text)
    for block in blocks:
        yield from _block(block)


def _past_reports(text: str, closing: str) -> tuple[str, str, str]:
    end = text.find(closing, max(0, text.rfind("</task-notification>")))
    return (text[:end], closing, text[end + len(closing) :]) if end > 0 else (text, closing, "")


def _message(wording: Wording, captured: dict[str, str], text: str) -> Iterator[TextSpan]:
    if wording.speaker == "output" and (tool := captured.get("name")):
        heading, _, result = map(str.strip, text.partition("] Result:"))
        call = Part("call", json.dumps({"name": heading.partition("'")[2].rstrip("'")}), name=tool)
        spans = _own_spans(call, Part("result", result), result)
        if tools.kind_of(tool) == "ask":  # how these clients' users reply
            yield TextSpan("user", words) if (words := _feedback(result)) else _notice(text)
        else:
            yield TextSpan("output", text)
            yield from (span for span in spans if span.speaker in ("relayed", "instructions"))
    elif text.startswith(_REPORT):
        yield from _reports(text)
    else:
        yield _span(wording, captured, text)
        if wording.client.startswith("Cline") and (words := _feedback(text)):
            yield TextSpan("user", words)


def _peel_end(text: str, only: tuple[str, ...]) -> tuple[str, list[str]]:
    text = text.rstrip()
    blocks: list[str] = []
    while len(blocks) < _MAX_BLOCKS and (tag := _CLOSING_TAG.search(text[-44:])):
        start = text.rfind(f"\n<{tag[1]}>") + 1
        if not start and only and (glued := text.rfind(f"<{tag[1]}>")) > 0:
            start = 0 if _GUTTER.match(text, text.rfind("\n", 0, glued) + 1) else glued
        if not start or (only and tag[1] not in only):
            break
        if not recognise(wordings.BLOCKS, text[start:]):
            break
        blocks.insert(0, text[start:])
        text = text[:start].rstrip()
    return text, blocks


def _block(block: str) -> Iterator[TextSpan]:
    inner = block.partition(">")[2].rpartition("</")[0].strip()
    if block.startswith(_REMINDER) and recognise(wordings.REMINDERS, inner):
        yield from _reminder(inner)
    elif block.startswith("<environment_details>"):
        yield TextSpan("notice", block, "editor")
        yield from _environment(f"\n{inner}")
    elif block.startswith(MARKER):
        yield TextSpan("record", block)
    elif found := recognise(wordings.BLOCKS, block):
        yield _span(*found, block)


def _reminder(text: str) -> Iterator[TextSpan]:
    if not (found := recognise(wordings.REMINDERS, text)):
        yield _notice(text)
    elif found[0].speaker == "user":
        end = max(map(text.rfind, wordings.MID_TURN_ENDINGS))
        yield TextSpan("user", text[len(found[0].opening) : end if end > 0 else None].strip())
    elif found[0].speaker == "output":
        yield from _reports(text)
    elif found[0].topic == "mode":
        yield from _mode(text)
    else:
        yield _span(*found, text)


def _reports(text: str) -> Iterator[TextSpan]:
    """What each piece of background work that has ended has to say, without the ids and paths."""
    for report in text.split(_REPORT, _MAX_BLOCKS)[1:]:
        task, summary = (_element(report, name, first=True) for name in ("task-id", "summary"))
        said = "\n".join(filter(None, [summary, _element(report, "result", first=False)]))
        yield TextSpan("output", said or _REPORT + report, task=task[:100])


def _element(text: str, name: str, *, first: bool) -> str:
    rest = text.partition(f"<{name}>")[2]
    return (rest.partition if first else rest.rpartition)(f"</{name}>")[0].strip()


def _environment(details: str) -> Iterator[TextSpan]:
    if mode := wordings.CURRENT_MODE.search(details):
        yield _instructions("mode", mode[1])
    modified = details.partition(wordings.MODIFIED_FILES)[2].partition("\n\n")[0]
    for path in modified.split("\n")[1:_MAX_BLOCKS]:
        yield TextSpan("notice", f"{path} was modified.", path=path)


def _agent_message(part: Part) -> TextSpan:
    content = tools.fields_of(part.arguments()).get("content")
    blocks = map(tools.fields_of, content if isinstance(content, list) else [])
    text = "\n".join(tools.first_text(block, ("text",)) or "" for block in blocks).strip()
    heading = wordings.AGENT_MESSAGE.match(text)
    if heading and heading["type"] == "NEW_TASK":
        return _instructions("task", text)
    if heading and heading["type"] == "FINAL_ANSWER":
        report = text[heading.end() :].removeprefix("\nPayload:\n")
        return TextSpan("output", report, task=heading["task"])
    return TextSpan("output", text)


def _announced_skill(part: Part) -> str:
    if part.kind == "result":
        launch = recognise(wordings.SKILL_LAUNCHES, part.text)
        return launch[1]["name"] if launch and not peel_result(part.text)[0].count("\n") else ""
    if part.kind != "text" or not part.text[-40:].rstrip().endswith(_COMMAND_ENDS):
        return ""
    command = wordings.SLASH_COMMAND.match(part.text.rpartition("</system-reminder>")[2].strip())
    return command["name"] if command and command["prompt"] else ""


def _user_said(text: str) -> str:
    """The user's own words in a refusal or an answer, if the client marks them off."""
    for opening, ending in wordings.USER_SAID:
        if (start := text.find(opening, 0, 400)) >= 0:
            return text[start + len(opening) :].rsplit(ending, 1)[0].strip()
    fields = tools.fields_of(Part("call", text).arguments()) if text[:1] == "{" else {}
    return tools.first_text(fields, ("feedback",)) or _feedback(text)


def _feedback(text: str) -> str:
    tag = wordings.FEEDBACK.search(text)
    return _element(text, tag[1], first=False) if tag else ""


def _approval_feedback(text: str) -> str:
    """What the user said while allowing a call. It stands before the output or after it."""
    if text.startswith(wordings.APPROVED_WITH_FEEDBACK):
        return _user_said(text.partition("\n")[0])
    found = wordings.APPROVAL_FEEDBACK.match(text)
    if not found and text.endswith("</feedback>"):
        found = wordings.APPROVAL_FEEDBACK.search(text)
    return _element(text[found.end() :], "feedback", first=True) if found else ""


def _span(wording: Wording, captured: dict[str, str], text: str) -> TextSpan:
    topic = wording.topic.format(captured.get("name") or ".")
    if wording.speaker == "instructions":
        return _instructions(topic.lower() if topic.endswith(" mode") else topic, text)
    path, task = captured.get("path", ""), captured.get("task", "")
    return TextSpan(wording.speaker, text, topic, path=path, task=task)


def _mode(text: str) -> Iterator[TextSpan]:
    yield _instructions("mode", text)
    yield _instructions("mode reminder", "")


def _skill(name: str, text: str) -> TextSpan:
    return _instructions(f"skill:{name.rpartition(':')[2].lstrip('/')[:100]}", text)


def _instructions(topic: str, text: str) -> TextSpan:
    family, _, name = topic.partition(":")
    label = wordings.LABELS[family].format(name) if family in wordings.LABELS else f"The {topic}"
    return TextSpan("instructions", text, topic, label)


def _notice(text: str) -> TextSpan:
    return TextSpan("notice", text)
