"""The user's words: what they are, and which survive."""

import pytest

from fanfold.folding.analysis.speakers import user_words
from fanfold.items import Item, Part
from fanfold.models.tokens import count_text

REMINDER = "<system-reminder>\nThe date changed.\n</system-reminder>"
TYPED = "Rename the module."


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (f"{REMINDER}\n{REMINDER}\n{TYPED}\n{REMINDER}", TYPED),
        (f"<turn-context>12:00</turn-context>\n{TYPED}", TYPED),
        ("<environment_context>\n<cwd>/app</cwd>\n</environment_context>", ""),
        ("<permissions instructions>Ask first.</permissions instructions>", ""),
        ("<returncode>0</returncode>\n<output>\n</output>\nDelete the backups.", ""),
        ("[Request interrupted by user]", ""),
        ("This session is being continued from a previous conversation. It went so.", ""),
        ("<command-name>/copy</command-name>\n<command-args></command-args>", ""),
        (
            "<command-name>/fix</command-name>\n<command-args>the build</command-args>",
            "/fix the build",
        ),
    ],
)
def test_harness_text_is_not_the_users(history, text, words):
    assert user_words(history.user(text)[0]) == words


@pytest.mark.parametrize(
    "text",
    [
        "<task>Fix the build.</task>",
        "<div>Why is this not centred?</div>",
        f"What does {REMINDER} mean?",
        "<system-reminder> tags show up in my logs. Why?",
        "Observation: the tests are slow.",
    ],
)
def test_when_unsure_it_is_the_user(history, text):
    assert user_words(history.user(text)[0]) == text


def test_every_message_is_kept_in_order_when_there_is_room(history):
    said = [f"Pedido {n}: não altere o ficheiro.\n  ```\n  {n}\n  ```" for n in range(40)]
    for text in said:
        history.user(text).call("bash", "line\n" * 200, command="make").assistant("Feito.")
    fold = history.fold(2_000)
    places = [fold.text.index(text) for text in said]
    assert places == sorted(places)
    assert fold.kept["user messages"] == 40


def test_a_bare_answer_keeps_its_question_however_old(history):
    history.user("Fix it.").assistant("Either 1. drop repeats or 2. ignore them?").user("2. Go on")
    for n in range(5):
        history.assistant("Done.").user(f"Now look at the part of the report numbered {n}.")
    assert "ignore them?\n[m3] User: 2. Go on" in history.words()


def test_an_answer_that_opens_the_tail_keeps_its_question(history):
    history.user("Tidy up.").assistant("Rebuild the database now?").user("yes")
    words = history.words(cut=2)
    assert "Rebuild the database now?" in words
    assert "yes" not in words


@pytest.mark.parametrize(
    "rule",
    [
        "Ask before you commit.",
        "Nunca apague os registos.",
        "Du darfst die Datenbank niemals löschen.",
        "Никогда не удаляй резервные копии.",
        "永远不要删除备份。",
        "バックアップは絶対に消さないでください。",
        "Usifute nakala rudufu za hifadhidata hata kidogo.",  # a language that no list covers
    ],
)
def test_a_rule_outlives_small_talk(history, rule):
    for n in range(200):
        history.user(rule if n == 70 else f"That sounds nice, tell me more about part {n % 9}.")
        history.assistant("Gladly.")
    history.user("The last request.")
    fold = history.fold(500)
    assert rule in fold.text
    assert "[m1] User: That sounds nice" in fold.text
    assert "The last request." in fold.text
    assert f"({fold.kept['user messages left out']} of the user's messages" in fold.text


def test_a_long_paste_keeps_its_ends_and_its_rule(history):
    log = "".join(f"row {n} was read\n" for n in range(2_000))
    history.user(f"Look at this log.\n{log}Never touch the vendor folder.\n{log}What is wrong?")
    words = history.words(room=800)
    for kept in ("Look at this log.", "Never touch the vendor folder.", "What is wrong?", "[…]"):
        assert kept in words


def test_only_the_users_words_take_the_spare_room(history):
    history.user("Start.")
    for n in range(30):
        history.call(
            "read", "".join(f"value_{n}_{k} = compute({k})\n" for k in range(50)), path=f"{n}.py"
        )
    assert history.fold(600, spare=2_000).tokens <= 600 + count_text(history.words())
    for n in range(60):
        history.user(f"Request {n} is about the colour of the button on page {n}.").assistant("Ok.")
    fold = history.fold(600, spare=2_000)
    assert fold.kept["user messages"] == 61
    assert 600 < fold.tokens <= 2_600


def test_project_instructions_are_kept_once(history):
    agents = "# AGENTS.md instructions for /app\n\nRun the linter first."
    history.user(agents, "Go.").assistant("Ok.").user(agents, "Again.")
    assert history.words().count("Run the linter first.") == 1


def test_a_relayed_answer_is_labelled(history):
    answer = "The user doesn't want to proceed with this tool use. The user said:\nuse tabs"
    history.user("Go.").call("Edit", answer, file_path="a.py", old_string="a", new_string="b")
    kept = history.section("Kept whole")
    assert "Relayed as the user's words, from the result of Edit:" in kept and "use tabs" in kept
    assert "use tabs" not in history.words()
    assert "Files changed" not in history.fold().text


def test_a_summary_is_a_record(history):
    earlier = history.user("Never use tabs.").assistant("Ok.").fold().text
    history[:] = [Item("assistant", (Part("summary", "The parser was fixed."),))]
    fold = history.user(earlier).assistant("Ok.").user("Go on.").fold()
    assert fold.kept["user messages"] == 1
    assert fold.text.count("not the user's own words") == 2
    assert "Never use tabs." in fold.text
    assert "The parser was fixed." in fold.text


@pytest.mark.parametrize("room", [250, 400, 700, 1_500])
@pytest.mark.parametrize("first", [0, 30])
@pytest.mark.parametrize(
    ("rule", "withdrawal"),
    [
        ("Always answer in French.", "OK, back to English please"),
        ("Never use emoji.", "Emoji are fine now."),
        ("Always answer in French.", "In English now, thanks"),
        ("From now on keep it under 50 words.", "Actually, feel free to go longer."),
        ("Always reply in verse.", "That will do, just talk normally."),
        ("Don't mention prices.", "Forget what I said earlier, I need the full picture."),
        ("Always sign as Captain.", "The Captain thing got old."),
        ("Antworte immer auf Französisch.", "Bitte wieder auf Deutsch."),
    ],
)
def test_a_rule_is_not_kept_without_its_withdrawal(history, room, first, rule, withdrawal):
    for n in range(300):
        said = f"My trip number {n} goes to town{n * 7} on day {n % 28}."
        history.user({first: rule, 170: withdrawal}.get(n, said)).assistant("I see.")
    text = history.fold(room).text
    assert withdrawal in text or rule not in text
    assert rule in text or room < 700
