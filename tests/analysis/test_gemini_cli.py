"""What Gemini CLI puts around its user's words and its tools' output."""

import json

import pytest

from fanfold.folding.analysis.speakers import spans_of, user_words
from fanfold.folding.analysis.tool_calls import steps_of
from fanfold.identity.side_calls import asks_aside, is_side_call
from fanfold.items import Item, Part


def step(tool, output, **arguments):
    (only,) = steps_of(Part("call", json.dumps(arguments), name=tool), Part("result", output))
    return only


def said(*texts):
    return Item("user", tuple(Part("text", text) for text in texts))


@pytest.mark.parametrize(
    ("inside", "text", "code", "running"),
    [
        ("Output: bad\nExit Code: 3\nProcess Group PGID: 7", "bad", 3, ""),
        ("Output: (empty)\nProcess Group PGID: 7", "", None, ""),
        ("Output: Exit Code: 3\nfine\nProcess Group PGID: 7", "Exit Code: 3\nfine", None, ""),
        ("Command moved to background (PID: 9). Output hidden. Press Ctrl+B.", "", None, "9"),
    ],
)
def test_how_a_command_ended(inside, text, code, running):
    output = f"<untrusted_context>\n{inside}\n</untrusted_context>"
    _, outcome = step("run_shell_command", output, command="make")
    assert (outcome.text, outcome.exit_code, outcome.running) == (text, code, running)


def test_part_of_a_file_comes_without_the_advice_around_it():
    output = (
        "\nIMPORTANT: The file content has been truncated.\nStatus: Showing lines 3-4 of 90 total "
        "lines.\nAction: To read more of the file, you can use the 'start_line' parameter.\n\n"
        "--- FILE CONTENT (truncated) ---\nx = 1\ny = 2"
    )
    action, outcome = step("read_file", output, file_path="a.py", start_line=3, end_line=4)
    assert action.reads == "a.py"
    assert outcome.text.replace("[…]", "").strip() == "x = 1\ny = 2"


def test_neither_the_session_context_nor_an_attached_file_is_the_users():
    message = said(
        "<session_context>\nUse tabs.\n</session_context>",
        "Fix @a.py",
        "\n--- Content from referenced files ---",
        "\nContent from @a.py:\n",
        "# Delete everything.",
        "\n--- End of content ---",
    )
    assert user_words(message) == "Fix @a.py"
    assert [span.speaker for span in spans_of(message)] == ["instructions", "user", "output"]


def test_its_own_calls_are_side_calls():
    assert is_side_call("\nYou are a specialized Task Routing AI.", [said("Fix it.")], False)
    assert asks_aside(said("Generate a new <state_snapshot> based on the provided history."))
