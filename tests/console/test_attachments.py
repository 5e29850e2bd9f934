"""A message's images and documents, in the browser."""

import base64

from playwright.sync_api import expect

from support import Conversation, png

PAGE = b"<script>alert(1)</script>"


def test_a_folded_image_is_shown_and_a_document_only_downloaded(signed_in, page):
    server = signed_in(budget=3_000, summary_enabled=False)
    data = f"data:text/html;base64,{base64.b64encode(PAGE).decode()}"
    file = {"type": "file", "file": {"filename": '"><b>.html', "file_data": data}}
    talk = Conversation("chat").user("Look.", image=png(40, 30))
    talk.history[0]["content"].append(file)
    assert server.context.prepare(talk.work(20).body()).fold
    page.goto(address := f"{server.address()}/m1")
    expect(page.get_by_alt_text("image 40x30")).to_have_js_property("naturalWidth", 40)
    link = page.get_by_role("link", name='Download document "><b>.html')
    got = page.request.get(server.url + link.get_attribute("href"))
    assert (got.body(), got.headers["content-type"]) == (PAGE, "application/octet-stream")
    assert got.headers["content-disposition"].startswith("attachment")
    assert page.request.get(f"{address}/3").status == 404
    page.goto(f"{server.address()}?at=1")
    page.locator("#m1 summary").click()
    expect(page.get_by_alt_text("image 40x30")).to_have_js_property("naturalWidth", 40)
