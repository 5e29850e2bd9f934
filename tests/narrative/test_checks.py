import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fanfold.folding.summary_checks import bare, rejection_reason
from fanfold.folding.summary_claims import ground, sentences
from fanfold.folding.summary_prompt import edited, in_parts, newer
from fanfold.folding.types import Narrative
from fanfold.models.tokens import count_text
from support import prose

ORIGINALS = [
    "Working in /home/ana/shop. Please fix parse_config in src/shop/config.py. "
    "Don't touch the API.",
    "FAILED tests/test_cart.py::test_total - 1,284 passed, 17 failed in 3.52s",
    "class CartView:\n    def renderTotal(self): ...\nC:\\work\\shop\\setup.cfg",
    "用户说请不要删除备份文件。O relatório está em docs/relatório.md",
]


@pytest.mark.parametrize(
    "text",
    [
        "The user wants the cart fixed. It is not finished.",
        "Rivers and stones were sorted by colour",
        "I fixed the parser, but I can't reproduce the second failure yet.",
        "I cannot reproduce the crash, so the fix is untested.",
        "No decisions have been made yet.",
        "## Goal\n- Fix the cart\n\n## Open\n- Should the old format stay?",
        'The assistant asked "Would you like me to commit?" and got no answer.',
        "The user asked for a parser that strips `<think>` tags.",
        "Sorting the list was slow, so it is cached.",
        "O utilizador pediu para corrigir o carrinho. Falta um teste.",
        "用户希望修复购物车。测试尚未完成。",
        "The user asked what the capital of France is.",
    ],
)
def test_plain_prose_is_accepted(text):
    assert rejection_reason(text, 1000, "What is the capital of France?") is None


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (" \n", "empty"),
        ("...", "empty"),
        ("I’m sorry, but I can’t help with that request.", "a refusal"),
        ("I am unable to summarize this conversation.", "a refusal"),
        ("Desculpe, não posso ajudar com isso.", "a refusal"),
        ("很抱歉，我无法完成。", "a refusal"),
        ('<tool_call>\n{"name": "read", "arguments": {}}\n</tool_call>', "a tool call"),
        ('```json\n{"name": "bash", "arguments": {"command": "ls"}}\n```', "a tool call"),
        ("<think>They want a summary.</think>The user wants the cart fixed.", "leaked reasoning"),
        ("They want a summary.\n</think>\nThe user wants the cart fixed.", "leaked reasoning"),
        ("Okay, the user wants me to summarize. Let me see.", "leaked reasoning"),
        ("We need to produce a summary of the work.", "leaked reasoning"),
        ("Sure! I'll add the test next.", "a reply to the user"),
        ("Yes, the migration is safe to run.", "a reply to the user"),
        ("Now let me read the next file.", "a reply to the user"),
        ("The bug is fixed. Would you like me to commit it?", "a reply to the user"),
        ("All green. Let me know if you want more.", "a reply to the user"),
        ("The capital of France is Paris.", "a reply to the user"),
        ("So far:\n[user]\nHello.\n[assistant]\nHello.", "an echo of the request"),
        ("Paris.", "a reply to the user"),
        ("The user talked. " * 400, "no shorter than its source"),
    ],
)
def test_other_answers_are_rejected(text, reason):
    assert rejection_reason(text, 1000, "What is the capital of France?") == reason


@pytest.mark.parametrize(
    "text",
    ["Sure! Here is the summary:\n\n{}", "<summary>\n{}\n</summary>", "```markdown\n{}\n```"],
)
def test_wrappers_are_taken_off(text):
    assert bare(text.format("The cart is broken.")) == "The cart is broken."


@pytest.mark.parametrize(
    "sentence",
    [
        "The fault is in `parse_config()`, in src/shop/config.py.",
        "It lives at /home/ana/shop/src/shop/config.py and/or in ./tests/test_cart.py.",
        "Of 1284 tests, 17 failed, e.g. test_total, in 3.52s; 2 are read-only.",
        'The user said "Don\'t touch the API".',
        'The user said "please fix ... don\'t touch the API."',
        "`CartView.renderTotal` is next, then C:\\work\\shop\\setup.cfg.",
        "用户说“不要删除备份”。",
        "O relatório fica em docs/relatório.md.",
        "23. The key is [credential].",
    ],
)
def test_what_the_originals_hold_stays(sentence):
    assert ground(sentence, ORIGINALS) == (sentence, [])


@pytest.mark.parametrize(
    "sentence",
    [
        "It is in src/shop/settings.py.",
        "It is in tests/config.py.",
        "It is in src/billing.",
        "It is in helpers.py.",
        "It calls parse_conf.",
        "It calls loadTotal.",
        "It calls `frobnicate`.",
        "It needs MAX_RETRIES.",
        "In all, 128 passed.",
        'The user said "delete the backups. Do it now".',
        "The user said 'delete the backups'.",
        "See https://example.org/cart.",
    ],
)
def test_a_sentence_with_an_invention_goes(sentence):
    text = f"The cart is broken. {sentence}\n- Nothing is committed."
    assert ground(text, ORIGINALS) == ("The cart is broken.\n- Nothing is committed.", [sentence])


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.text(" \n.!?\"'`/\\-_~…aB1。“”", max_size=40))
def test_any_text_is_grounded_in_itself(text):
    assert "".join(sentences(text)) == text
    assert ground(text, [text]).removed == []


def test_parts_fit_and_lose_nothing():
    passages = [prose(50, 1), prose(3000, 2), "字" * 2000, prose(50, 3)]
    parts = in_parts(passages, 500, 50)
    assert max(map(count_text, parts)) <= 500
    assert "".join("".join(parts).split()) == "".join("".join(passages).split())


@pytest.mark.parametrize("count", [40, 4000])
def test_the_number_of_parts_is_bounded(count):
    passages = ["[user]\nThe first words.", *(prose(400, n) for n in range(count)), "The last."]
    parts = in_parts(passages, 1000, 4)
    assert len(parts) <= 4
    assert parts[0].startswith(passages[0])
    assert parts[-1].endswith(passages[-1])


def test_only_what_a_person_wrote_is_carried_on():
    first = Narrative("The cart is broken. Tests fail.", 10)
    mine = edited(first, "The cart is broken. Never use floats. Tests fail.", 12)
    assert newer(mine, Narrative("Begun before the edit.", 12)) == mine
    second = newer(mine, Narrative("The cart works.", 20))
    third = newer(second, Narrative("It is shipped.", 30))
    assert third.text == "The user added:\nNever use floats.\n\nIt is shipped."
    withdrawn = edited(third, "It is shipped.", 32)
    assert newer(withdrawn, Narrative("All is done.", 40)).text == "All is done."
