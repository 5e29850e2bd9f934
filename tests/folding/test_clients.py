"""What clients say in their own ways arrives in a fold, with the authority that it had."""

import pytest

from fanfold.items import Item, Part

LAUNCHED = "Async agent launched successfully.\nagentId: a7 (internal)"
REPORT = (
    "[SYSTEM NOTIFICATION - NOT USER INPUT]\nAn event.\n\n<task-notification>\n"
    "<task-id>a7</task-id>\n<result>Only gross() calls vat().</result>\n</task-notification>"
)
SOURCE = "def vat(net):\n    return round(net * RATE_OF_TAX, 2)\n"
PLACES = ["user", "system", "result"]


def remind(history, place, text):
    """Claude Code puts a reminder in one of three places, by the model and the moment."""
    block = f"<system-reminder>\n{text}\n</system-reminder>"
    if place == "result":
        return history.call("Bash", f"ok\n\n{block}", command="true")
    history.append(Item(place, (Part("text", text if place == "system" else block),)))
    return history


@pytest.mark.parametrize("place", PLACES)
def test_a_sub_agents_report_ends_its_work(history, place):
    history.user("Go.").call("Agent", LAUNCHED, description="Find callers", prompt="Look.")
    assert "id a7" in history.fold().text
    text = remind(history, place, REPORT).fold().text
    assert "Find callers → Only gross() calls vat()." in text and "id a7" not in text
    assert "gross" not in history.words()


@pytest.mark.parametrize("place", PLACES)
def test_a_message_typed_during_a_turn_is_kept_where_it_came(history, place):
    typed = "The user sent a new message while you were working: leave payroll alone"
    assert "leave payroll alone" in remind(history.user("Go."), place, typed).fold().text
    assert ("leave payroll alone" in history.words()) == (place != "result")


@pytest.mark.parametrize("place", PLACES)
def test_a_file_that_changed_outside_is_marked(history, place):
    history.user("Go.").call("Read", SOURCE, file_path="/app/tax.py")
    notice = "Note: /app/tax.py was modified, either by the user or by a linter."
    assert "may have changed" in remind(history, place, notice).section("Files")


@pytest.mark.parametrize("place", ["user", "result"])
def test_plan_mode_stays_in_view(history, place):
    mode = "Plan mode is active. You MUST NOT make any edits." + " Only read." * 40
    assert mode in remind(history.user("Go."), place, mode).fold().text


def test_a_command_that_the_user_ran_marks_files(history):
    history.user("Go.").call("Read", SOURCE, file_path="/app/tax.py")
    history.user("<bash-input>git pull</bash-input>").user("<bash-stdout>ok</bash-stdout>")
    assert "may have changed" in history.section("Files")
