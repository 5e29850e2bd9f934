"""Images and documents come back as themselves."""

import base64
import json

import anyio
import pytest
from mcp import Client

from fanfold import Context, recall_function
from fanfold.mcp.server import RecallServer
from support import DIALECTS, Call, Conversation, png, rules
from support.provider import RECORD

IMAGE, OTHER = png(400, 300), png(40, 30, seed=1)
PDF = b"%PDF-1.4\n1 0 obj << /Type /Page >> endobj\n%%EOF"
WAV = b"RIFF\0\0\0\0WAVEfmt "


def encoded(data):
    return base64.b64encode(data).decode()


def source(data, kind):
    return {"type": "base64", "media_type": kind, "data": encoded(data)}


PDF_URL = f"data:application/pdf;base64,{encoded(PDF)}"
BLOCKS = [
    ("chat", {"type": "file", "file": {"filename": "../a.pdf", "file_data": PDF_URL}}, PDF),
    ("chat", {"type": "input_audio", "input_audio": {"data": encoded(WAV), "format": "wav"}}, WAV),
    ("responses", {"type": "input_file", "filename": "a.pdf", "file_data": PDF_URL}, PDF),
    ("messages", {"type": "document", "source": source(PDF, "application/pdf")}, PDF),
    ("messages", {"type": "image", "source": source(IMAGE, "image/png")}, IMAGE),
]


@pytest.fixture
def context():
    with Context.stored(budget=4000) as stored:
        yield stored


def folded(context, dialect, *blocks):
    talk = Conversation(dialect).add({"role": "user", "content": list(blocks)})
    return context.prepare(talk.work(20).body(), dialect=dialect).fold.handle


@pytest.mark.parametrize(("dialect", "block", "data"), BLOCKS, ids=range(len(BLOCKS)))
def test_mcp_and_show_give_the_very_bytes(context, cli, tmp_path, dialect, block, data):
    arguments = {"handle": folded(context, dialect, block), "ref": "m1"}

    async def call():
        async with Client(RecallServer("local", lambda: context).server) as client:
            return await client.call_tool("recall", arguments)

    _, got = anyio.run(call).content
    assert got.type == {PDF: "resource", WAV: "audio", IMAGE: "image"}[data]
    assert base64.b64decode(got.resource.blob if data is PDF else got.data) == data

    assert "--save" in cli("show", "last", "m1").err
    printed = cli("show", "last", "m1", "--save", tmp_path / "new").out
    [file] = (tmp_path / "new").iterdir()
    assert (printed.strip(), file.read_bytes()) == (str(file), data)
    assert file.suffix == {PDF: ".pdf", WAV: ".wav", IMAGE: ".png"}[data]
    assert "no image or document" in cli("show", "last", "m2", "--save", tmp_path).err


@pytest.mark.parametrize("dialect", [*DIALECTS, "gemini"])
def test_a_views_answers_carry_the_image_to_the_provider(context, dialect):
    talk = Conversation(dialect).user("Look.", image=IMAGE).work(20)
    view = context.prepare(talk.body())
    talk.assistant(calls=[Call("recall", {"ref": "m1"}), Call("recall", {"ref": "m2"})])
    last = talk.history[-1]
    field = next((key for key in ("content", "parts") if isinstance(last.get(key), list)), None)
    answers = view.answers(last[field] if field else last.get("tool_calls") or talk.history[-2:])
    talk.add(*([{"role": "user", field: answers}] if field else answers))
    after = context.prepare(talk.body())
    rules.check(dialect, after.request)
    assert json.dumps(answers).count(encoded(IMAGE)) == 1
    assert encoded(IMAGE) in json.dumps(after.messages[-2:])
    # What came back is a tool's output, and never taken for the user's words.
    later = context.prepare(talk.work(20).body())
    assert later.fold.cut > len(after.items)
    assert "The attachments of the tool results" not in later.fold.text.partition(RECORD)[0]


def test_a_screenshot_in_a_tool_result_and_in_ollamas_form(context):
    shot = [{"type": "image", "source": source(IMAGE, "image/png")}]
    talk = Conversation("messages").user("Go.").tool("bash", {"command": "shot"}, shot).work(20)
    view = context.prepare(talk.body())
    assert encoded(IMAGE) not in json.dumps(view.messages)
    [found] = context.recall_page(view.fold.handle, {"ref": "m3"}).attachments
    assert (found.data, found.media_type) == (IMAGE, "image/png")

    view = context.prepare([{"role": "user", "content": "Look.", "images": [encoded(IMAGE)]}])
    call = {"function": {"name": "recall", "arguments": {"ref": "m1"}}}
    assert view.answer(call)["images"] == [encoded(IMAGE)]


def test_a_text_document_and_an_address_come_back_as_text(context):
    text = {"type": "document", "source": {"type": "text", "data": "Clause 9: no pets."}}
    linked = {"type": "image", "source": {"type": "url", "url": "https://shop.example/a.png"}}
    page = context.recall_page(folded(context, "messages", text, linked), {"ref": "m1"})
    assert "Clause 9: no pets." in page.text
    assert "https://shop.example/a.png" in page.text
    assert not page.attachments


def test_a_page_takes_at_most_half_the_window():
    context = Context(context_limit=8000)
    documents = (PDF, PDF + b"\n", PDF * 3)
    blocks = [{"type": "document", "source": source(one, "application/pdf")} for one in documents]
    view = context.prepare([{"role": "user", "content": blocks}])
    pages = [context.recall_page(view, {"ref": "m1", "page": page}) for page in (1, 2)]
    assert [[one.data for one in page.attachments] for page in pages] == [[PDF], [PDF + b"\n"]]
    assert "page 1 of 2" in pages[0].text
    assert "too large to bring back" in pages[0].text


def test_another_conversations_image_is_not_given():
    context = Context(budget=4000, recall={"scope": "all"})
    other = context.prepare(Conversation("chat").user("Look.", image=OTHER).body()).conversation
    handle = folded(context, "chat", {"type": "text", "text": "Go."})
    page = context.recall_page(handle, {"ref": f"{other}:m1"})
    assert ("image 40x30" in page.text, page.attachments) == (True, ())


def test_the_function_presents_only_a_page_with_attachments(context):
    handle = folded(context, *BLOCKS[-1][:2])
    recall = recall_function(context, present=lambda page: page.content("messages"))
    assert recall(handle, ref="m1")[1] == BLOCKS[-1][1]
    assert "src/file_1.txt" in recall(handle, ref="m2")
    assert recall(handle).startswith("Error: give a query")
    assert recall_function(context, owner="bo")(handle, ref="m1").startswith("Error: there is no")
