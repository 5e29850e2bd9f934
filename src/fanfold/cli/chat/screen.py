"""Draws an agent's events. What has been printed stays; only the reply's last block is redrawn."""

import re
from collections.abc import Iterable, Iterator

import msgspec
from markdown_it import MarkdownIt
from rich.console import Console, ConsoleOptions, RenderableType
from rich.live import Live
from rich.markdown import Markdown
from rich.segment import Segment
from rich.spinner import Spinner
from rich.text import Text

from fanfold.agent import events
from fanfold.agent.history import call_of, words_of
from fanfold.agent.unfinished import REASONS, Ending, split_mark
from fanfold.cli.chat.gauge import gauge
from fanfold.cli.terminal import console, escape_controls
from fanfold.events import Compacted, Interrupted, Notice, Resumed, Summarized, Summarizing
from fanfold.folding.analysis.speakers import user_words
from fanfold.items import Item
from fanfold.prompts import ToolCall

# Tags are a model's text like any other, and would vanish if they were read as HTML.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"])
_FENCE = re.compile(r"\s*(`{3,}|~{3,})(.*)")
_RESULT_LINES = 4
_REDRAWN = 4_000  # characters of an unfinished block


class _MarkdownText:
    def __init__(self, text: str, last_lines: int = 0) -> None:
        self._text, self._last_lines = text, last_lines

    def __rich_console__(self, screen: Console, options: ConsoleOptions) -> Iterator[Segment]:
        markdown = Markdown("", hyperlinks=False)
        markdown.parsed = _PARSER.parse(escape_controls(self._text))
        for token in markdown.parsed:
            for child in token.children or ():
                child.type = child.type.replace("softbreak", "hardbreak")
        lines = screen.render_lines(markdown, options.update(height=None), pad=False)
        filled = [at for at, line in enumerate(lines) if any(s.text.strip() for s in line)]
        lines = lines[filled[0] : filled[-1] + 1] if filled else []
        for line in lines[-self._last_lines :]:
            while (
                line
                and not line[-1].text.strip()
                and not (line[-1].style and line[-1].style.bgcolor)
            ):
                line.pop()  # padding, which would be copied with the text
            # Again, because Markdown can spell a character as an entity.
            yield from (Segment(escape_controls(segment.text), segment.style) for segment in line)
            yield Segment.line()


class Screen:
    """Prints replies as Markdown, with tool calls, notices and a spinner."""

    def __init__(self) -> None:
        self.console = console()
        self.measured: events.Measured | None = None
        self._live: Live | None = None
        self._spinner = Spinner("dots", style="dim")
        self._status = ""
        self._open_block = ""
        self._model = ""
        self._shown_notices: set[Notice] = set()

    def show(self, event: events.AgentEvent) -> None:
        match event:
            case events.Calling(model, role):
                if role != "main" and model != self._model:
                    self.note(f"{role}: {model}")
                self._model = model
                self.spin("")
            case events.Text(text):
                self._status = ""
                self._add(text)
            case events.Silent():
                if not event.ended:
                    self.note(f"{event} Ctrl-C stops waiting.", "yellow")
            case events.Replied(_, ending):
                self.flush()
                self._mark(ending)
            case events.ToolAsked(call):
                self._call(call)
            case events.ToolEnded(_, result):
                self._result(result.text, result.failed)
            case events.Measured():
                self.measured = event
            case Summarizing() | Summarized() | Resumed():
                self.spin(str(event))
            case Interrupted():
                self._status = ""
                self.note(str(event), "yellow")
            case Compacted():
                self.note(str(event), "cyan")
            case Notice() if event not in self._shown_notices:
                self._shown_notices.add(event)
                self.note(str(event), "yellow")

    def note(self, text: str, style: str = "dim") -> None:
        self.console.print(Text(escape_controls(text), style))

    def markdown(self, text: str) -> None:
        self.console.print(_MarkdownText(text))
        self.console.print()

    def gauge(self) -> None:
        if self.measured:
            self.console.print(gauge(self.measured, self.console.width))

    def replay(self, items: Iterable[Item]) -> None:
        for item in items:
            if words := user_words(item):
                self.note(f"> {words}\n", "bold")
            elif item.role == "assistant" and (stored := words_of([item])):
                text, ending = split_mark(stored)
                self.markdown(text)
                self._mark(ending)
            for part in item.parts:
                if part.kind == "call":
                    self._call(call_of(part))
                elif part.kind == "result":
                    self._result(part.text, part.failed)

    def spin(self, status: str) -> None:
        """Shows a spinner with this status, until text arrives."""
        self._status = status
        if not self._live:
            self._live = Live(
                console=self.console,
                get_renderable=self._live_content,
                transient=True,
                refresh_per_second=10,
                redirect_stdout=False,
                redirect_stderr=False,
            )

            self._live.start()
        self._live.refresh()

    def flush(self) -> None:
        """Prints what is left of a reply, and stops redrawing."""
        text, self._open_block = self._open_block, ""
        if self._live:
            self._live.stop()
            self._live = None
        if text.strip():
            self.markdown(text)

    def _live_content(self) -> RenderableType:
        if self._open_block.strip():
            return _MarkdownText(self._open_block[-_REDRAWN:], max(1, self.console.height - 2))
        self._spinner.update(text=Text(self._status, "cyan"))
        return self._spinner

    def _add(self, text: str) -> None:
        self._open_block += text
        if "\n" in self._open_block[-len(text) - 1 :] and (
            end := _last_block_start(self._open_block)
        ):
            done, self._open_block = self._open_block[:end], self._open_block[end:]
            self.markdown(done)

    def _mark(self, ending: Ending | None) -> None:
        if ending:
            self.note(f"{capitalized(REASONS[ending])}.\n", "yellow")

    def _call(self, call: ToolCall) -> None:
        arguments = msgspec.json.encode(call.arguments).decode()[:1_000]
        line = Text.assemble(
            (escape_controls(f"• {call.name}"), "bold"), (escape_controls(f" {arguments}"), "dim")
        )
        self.console.print(line, no_wrap=True, overflow="ellipsis")

    def _result(self, text: str, failed: bool) -> None:
        lines = text.strip().split("\n")
        more = [f"… {len(lines) - _RESULT_LINES:,} more lines"] * (len(lines) > _RESULT_LINES)
        for number, line in enumerate([*lines[:_RESULT_LINES], *more]):
            lead = "  failed: " if failed and not number else "  "
            shown = Text(escape_controls(lead + line[:1_000]), "red" if failed else "dim")
            self.console.print(shown, no_wrap=True, overflow="ellipsis")
        self.console.print()


def capitalized(text: str) -> str:
    return text[:1].upper() + text[1:]


def _last_block_start(text: str) -> int:
    """Returns where the last block begins, outside code. The text before it is final."""
    start = end = 0
    fence, after_blank = "", False
    for line in text.split("\n"):
        if after_blank and not fence and line[:1].strip():
            end = start
        if match := _FENCE.fullmatch(line):
            closes = fence and match[1].startswith(fence) and not match[2].strip()
            fence = "" if closes else fence or match[1]
        start, after_blank = start + len(line) + 1, not line.strip()
    return end if text[:end].strip() else 0
