"""The chat pages, which serve the turn in progress. Saved messages are on the history page."""

from aiohttp import web

from fanfold.agent.turn_state import is_finished
from fanfold.archive.drafts import read_draft
from fanfold.concurrency import off_loop
from fanfold.console.chats import Chats
from fanfold.console.pages.conversation import find
from fanfold.console.site import PageRequest
from fanfold.console.status import ConversationStatus
from fanfold.errors import InputError
from fanfold.folding.analysis.speakers import user_words

_LONGEST_WAIT = 15  # seconds


def new(request: PageRequest) -> web.Response:
    from fanfold.agent.connection import Connection

    try:
        model, problem = Connection.find(request.context.settings).model, ""
    except InputError as error:
        model, problem = "", str(error).replace("fanfold chat ", "fanfold ui   ")
    return request.render("chat.html", model=model, problem=problem)


async def start(chats: Chats, request: PageRequest) -> web.Response:
    text, model = request.form.get("text", ""), request.form.get("model", "").strip()
    return request.redirect(f"/c/{await chats.start(request.viewer, text, model)}")


async def send(chats: Chats, request: PageRequest) -> web.Response:
    state = await off_loop(_find_chat, request)
    found, text = state.conversation, request.form.get("text")
    # Sent again after a lost connection, a message that did arrive is not added twice.
    if text and text.strip() == user_words(await off_loop(state.item, found.length - 1)):
        text = None
    id = await chats.send(request.viewer, found, text, request.form.get("model", "").strip())
    return web.Response(status=204) if id == found.id else request.redirect(f"/c/{id}")


async def poll(chats: Chats, request: PageRequest) -> web.Response:
    """Long-polls: answers once the turn differs from the version that the page has seen."""
    state = await off_loop(_find_chat, request)
    if turn := chats.turns.get(state.conversation.id):
        await turn.wait_for_change(request.http.query.get("seen", ""), _LONGEST_WAIT)
    running = bool(turn and not turn.task.done())
    # Copied here, since the loop goes on changing them while a thread writes the page.
    now = vars(turn).copy() if turn else None

    def render() -> web.Response:
        if running:
            return request.render("turn.html", turn=now, running=True, state=state)
        found = (latest := find(request)).conversation
        return request.render(
            "turn.html",
            turn=now if now and now["length"] == found.length else None,  # else it's gone on since
            running=False,
            state=latest,
            unfinished=not is_finished(latest.item(found.length - 1)),
            draft=request.context.read(lambda db: read_draft(db, found.id)),
        )

    return await off_loop(render)


async def answer(chats: Chats, request: PageRequest) -> web.Response:
    turn = chats.turns.get((await off_loop(find, request)).conversation.id)
    question = turn.question if turn else None
    if not question or question.id != request.form.get("question") or question.answer.done():
        raise InputError("that question is no longer open")
    question.answer.set_result(request.form.get("answer") == "yes")
    return web.Response(status=204)


async def stop(chats: Chats, request: PageRequest) -> web.Response:
    if turn := chats.turns.get((await off_loop(find, request)).conversation.id):
        await turn.stop()
    return web.Response(status=204)


def _find_chat(request: PageRequest) -> ConversationStatus:
    if not (state := find(request)).is_chat:
        raise InputError("this conversation belongs to another client, so it goes on there")
    return state
