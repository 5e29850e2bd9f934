"""What a query finds, and in what order."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fanfold import Context
from fanfold.errors import InputError
from support import Conversation


def view_of(*texts):
    messages = [{"role": ("user", "assistant")[at % 2], "content": t} for at, t in enumerate(texts)]
    return Context().prepare(messages)


def marked(hit):
    return [hit.excerpt[start:end] for start, end in hit.marks]


@pytest.mark.parametrize(
    ("query", "text", "marks"),
    [
        ("parse_config", "def _parse_config_file(path):", ["parse_config"]),
        ("configloader", "new YamlConfigLoaderImpl()", ["ConfigLoader"]),
        ("9f3a", "commit c0de9f3a77", ["9f3a"]),
        ("src/app/main.py", "see /home/me/src/app/main.py:12", ["src/app/main.py"]),
        ("/srv/checkout/main.py", "edit main.py now", ["main.py"]),
        (r"C:\work\notes.txt", r"open C:\work\notes.txt", [r"C:\work\notes.txt"]),
        ("painting", "She paints on Sundays.", ["paints"]),
        ("studies", "One study.", ["study"]),
        ("cafe", "At the CAFÉ.", ["CAFÉ"]),
        ("straße", "In der STRASSE.", ["STRASSE"]),
        ("数据库", "我们的数据库很慢。", ["数据库"]),
        ("猫", "私は猫が好きです", ["猫"]),
        ("サーバーはどこ", "このサーバーを再起動した", ["サーバー"]),
        ("서버", "서버를 다시 시작했다", ["서버"]),
        ("किताब", "यह किताब अच्छी है", ["किताब"]),
        ("🎉", "Shipped 🎉", ["🎉"]),
        ("=>", "const f = x => x", ["=>"]),
        ("100%", "It is at 100% now", ["100%"]),
        ('"NOT" OR (NEAR*', 'type "NOT" OR (NEAR* here', ['"NOT" OR (NEAR*']),
        (
            "'; DROP TABLE segments; --",
            "x'; DROP TABLE segments; --",
            ["'; DROP TABLE segments; --"],
        ),
        ("to be", "To be, then.", ["To be"]),
    ],
)
def test_it_finds_and_marks(query, text, marks):
    [hit] = view_of("Unrelated words.", text, "Nothing here either.").recall(query)
    assert (hit.ref, hit.index, hit.role, hit.text) == ("m2", 1, "assistant", text)
    assert marked(hit) == marks


def test_the_exact_string_comes_first_among_many_with_its_words():
    others = ["retry retry, limit limit, reached reached"] * 100
    hits = view_of("After a long while the\nretry   limit reached its end.", *others).recall(
        "the retry limit reached"
    )
    assert hits[0].index == 0


def test_a_part_of_a_name_is_no_match():
    view = view_of("order ZX-1001", "order ZX-2002", "src/a.py")
    assert [hit.index for hit in view.recall("ZX-2002")] == [1]
    assert not view.recall("src/b.py")


def test_a_whole_word_comes_before_a_longer_one():
    assert [hit.index for hit in view_of("modern art", "a party").recall("art")] == [0, 1]


def test_an_answer_gets_credit_for_its_question():
    filler = ["Hm."] * 20
    view = view_of("Where was the wedding?", "Anna chose Porto.", *filler, "Anna chose tea.")
    assert [hit.index for hit in view.recall("Anna wedding")] == [1, 0, 22]


def test_a_path_finds_the_files_text_before_its_mentions(dialect):
    client = Conversation(dialect).user("Look at lib/cart.py, yes, lib/cart.py.")
    client.tool("read", {"path": "lib/cart.py"}, "total = 0").tool(
        "bash", {"command": "ls"}, "lib/cart.py"
    )
    body = client.body()
    hit = Context().prepare(body).recall("lib/cart.py")[0]
    assert (hit.ref, hit.text, hit.source) == ("m3", "total = 0", "read lib/cart.py")
    assert "total = 0" in str((body.get("messages") or body["input"])[hit.index])


def test_an_index_counts_the_instructions_and_a_ref_does_not():
    context = Context()
    leading = [{"role": "system", "content": "Be brief."}, {"role": "developer", "content": "Hm."}]
    view = context.prepare([*leading, {"role": "user", "content": "quokka"}])
    for hits in (view.recall("quokka"), context.search("quokka")):
        assert [(hit.ref, hit.index, hit.conversation) for hit in hits] == [
            ("m1", 2, view.conversation)
        ]


def test_a_view_sees_neither_a_sibling_nor_what_came_later():
    context, client = Context(), Conversation("chat").talk(2, 10).user("Go on.")
    early = context.prepare(client.body())
    before = early.recall("topic")
    assert context.prepare(client.assistant("quokka topic").user("And?").body()).recall("quokka")
    sibling = context.prepare(client.fork(5).assistant("wombat").user("And?").body())
    assert not early.recall("quokka wombat")
    assert early.recall("topic") == before
    assert [hit.text for hit in sibling.recall("quokka wombat")] == ["wombat"]
    assert len(sibling.recall("topic")) == 2


def test_a_view_recalls_from_its_own_list_when_the_archive_is_damaged(tmp_path):
    (tmp_path / "archive.db").write_bytes(b"not a database" * 100)
    view = Context(archive=tmp_path / "archive.db").prepare([{"role": "user", "content": "quokka"}])
    assert [hit.ref for hit in view.recall("quokka")] == ["m1"]


@pytest.mark.parametrize(("query", "limit"), [(" ", 1), ("x" * 10_001, 1), ("x", 0), ("x", "3")])
def test_a_bad_query_or_limit_is_refused(query, limit):
    with pytest.raises(InputError):
        view_of("x").recall(query, limit)


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.text(min_size=1, max_size=30).filter(str.strip))
def test_any_text_finds_itself(text):
    context = Context()
    view = context.prepare([{"role": "user", "content": f"- {text} -"}])
    for hits in (view.recall(text), context.search(text)):
        assert [hit.index for hit in hits] == [0]


@pytest.mark.parametrize(
    ("answer", "source"),
    [("<returncode>0</returncode>\n<output>web-1</output>", "kubectl get pods"), ("web-1?", "")],
)
def test_only_a_commands_output_is_found_by_that_command(answer, source):
    view = view_of("List the pods.", "```bash\nkubectl get pods\n```", answer)
    assert [hit.source for hit in view.recall("web-1")] == [source]
    assert ("m3" in [hit.ref for hit in view.recall("kubectl")]) == bool(source)
