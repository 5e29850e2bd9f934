"""Tables can be read at any width: no word is broken, and no page is wider than its window."""

from support.browser import browser, page  # noqa: F401

BROKEN_WORDS = """() => {
    const broken = [];
    for (const table of document.querySelectorAll("tbody")) {
        const texts = document.createTreeWalker(table, NodeFilter.SHOW_TEXT);
        while (texts.nextNode()) {
            for (const word of texts.currentNode.data.matchAll(/\\w+/g)) {
                const range = new Range();
                range.setStart(texts.currentNode, word.index);
                range.setEnd(texts.currentNode, word.index + word[0].length);
                const boxes = [...range.getClientRects()];
                if (boxes.length > 1 || boxes[0]?.right > innerWidth) broken.push(word[0]);
            }
        }
    }
    return broken;
}"""


def test_no_table_breaks_a_word(server, page):  # noqa: F811
    server.define()
    server.run("The printer on the second floor has been on fire since Tuesday, according to Bo.")
    server.admin.api("POST", "/people", {"name": "Someone Schwarzenberger"})
    page.goto(f"{server.url}/fanfold/sign-in")
    page.locator("[name=key]").fill(server.admin.key)
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Fleets").wait_for()
    for path in ("/members", "/spend", "/fleets", "/fleets/triage", "/runs"):
        page.goto(f"{server.url}/fanfold{path}")
        assert page.locator("tbody tr").count(), path
        for width in (390, 700, 1280):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate(BROKEN_WORDS) == [], (path, width)
            assert page.evaluate("document.documentElement.scrollWidth") <= width, (path, width)
