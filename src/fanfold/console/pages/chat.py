"""Chatting. The saved messages are on the conversation's page; these serve the turn in progress."""

from aiohttp import web

from fanfold.concurrency import off_loop
from fanfold.console.chats import Chats
from fanfold.console.pages.conversation import find
from fanfold.console.site import Visit
from fanfold.console.standing import Standing
from fanfold.errors import InputError
from fanfold.folding.analysis.speakers import user_words

_LONGEST_WAIT = 15  # seconds


def new(visit: Visit) -> web.Response:
    from fanfold.agent.connection import Connection

    try:
        model, problem = Connection.find(visit.context.settings).model, ""
    except InputError as error:
        model, problem = "", str(error).replace("fanfold chat ", "fanfold ui   ")
    return visit.render("chat.html", model=model, problem=problem)


async def start(chats: Chats, visit: Visit) -> web.Response:
    text, model = visit.form.get("text", ""), visit.form.get("model", "").strip()
    return visit.redirect(f"/c/{await chats.start(visit.viewer, text, model)}")


async def send(chats: Chats, visit: Visit) -> web.Response:
    standing = await off_loop(_find_chat, visit)
    found, text = standing.conversation, visit.form.get("text")
    # Sent again after a lost connection, a message that did arrive is not added twice.
    if text and text.strip() == user_words(await off_loop(standing.item, found.length - 1)):
        text = None
    await chats.send(visit.viewer, found, text)
    return web.Response(status=204)


async def turn(chats: Chats, visit: Visit) -> web.Response:
    """Answers as soon as the turn has moved on from the version that the page has seen."""
    standing = await off_loop(_find_chat, visit)
    if run := chats.runs.get(standing.conversation.id):
        await run.after(visit.request.query.get("seen", ""), _LONGEST_WAIT)
    running = bool(run and not run.task.done())
    # Copied here, since the loop goes on changing them while a thread writes the page.
    now = vars(run).copy() if run else None

    def render() -> web.Response:
        unfinished = not running and _is_unfinished(find(visit))
        return visit.render(
            "turn.html", run=now, running=running, unfinished=unfinished, standing=standing
        )

    return await off_loop(render)


async def answer(chats: Chats, visit: Visit) -> web.Response:
    run = chats.runs.get((await off_loop(find, visit)).conversation.id)
    question = run.question if run else None
    if not question or question.id != visit.form.get("question") or question.answer.done():
        raise InputError("that question is no longer open")
    question.answer.set_result(visit.form.get("answer") == "yes")
    return web.Response(status=204)


async def stop(chats: Chats, visit: Visit) -> web.Response:
    if run := chats.runs.get((await off_loop(find, visit)).conversation.id):
        await run.stop()
    return web.Response(status=204)


def _find_chat(visit: Visit) -> Standing:
    if not (standing := find(visit)).is_chat:
        raise InputError("this conversation belongs to another client, so it goes on there")
    return standing


def _is_unfinished(standing: Standing) -> bool:
    last = standing.item(standing.conversation.length - 1)
    return last.role != "assistant" or last.has("call")
