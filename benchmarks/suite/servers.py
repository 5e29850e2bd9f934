"""A provider that answers at once, and a bare aiohttp relay. Each runs as a process of its own.

python servers.py provider PORT
python servers.py relay PORT UPSTREAM
"""

import asyncio
import sys

import aiohttp
import msgspec
from aiohttp import web

CHUNKS = 200
TICK = 0.005  # seconds between the chunks of an endless stream


def event(**fields):
    return b"data: %b\n\n" % msgspec.json.encode(fields)


def script(path, tokens):
    """In the path's dialect: a whole reply, a stream's usual event, and its last."""
    text = {"type": "text", "text": "Done."}
    if path.endswith("/chat/completions"):
        usage = {"prompt_tokens": tokens, "completion_tokens": 2}
        choice = {"index": 0, "message": {"role": "assistant", "content": "Done."}}
        word = event(id="c", model="m", choices=[{"index": 0, "delta": {"content": "word "}}])
        return {"choices": [choice], "usage": usage}, word, event(choices=[], usage=usage)
    if "/models/" in path:
        usage = {"promptTokenCount": tokens, "candidatesTokenCount": 2}
        said = [{"content": {"role": "model", "parts": [{"text": "word "}]}}]
        whole = {"candidates": [said[0] | {"finishReason": "STOP"}], "usageMetadata": usage}
        return whole, event(candidates=said, usageMetadata=usage), event(**whole)
    usage = {"input_tokens": tokens, "output_tokens": 2}
    if path.endswith("/messages"):
        word = event(type="content_block_delta", delta={"type": "text_delta", "text": "word "})
        return {"content": [text], "usage": usage}, word, event(type="message_delta", usage=usage)
    whole = {"output": [{"type": "message", "content": [text]}], "usage": usage}
    word = event(type="response.output_text.delta", item_id="m", delta="word ")
    return whole, word, event(type="response.completed", response=whole)


async def provide(request):
    """`x-stream: burst` asks for `CHUNKS` events at once, and `endless` for one every `TICK`."""
    whole, word, last = script(request.path, len(await request.read()) // 4)
    if not (stream := request.headers.get("x-stream")):
        return web.json_response(whole)
    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await response.prepare(request)
    for _ in range(CHUNKS if stream == "burst" else sys.maxsize):
        await response.write(word)
        await asyncio.sleep(0 if stream == "burst" else TICK)
    await response.write(last)
    return response


def relay_to(upstream):
    session = aiohttp.ClientSession(upstream, connector=aiohttp.TCPConnector(limit=0))

    async def relay(request):
        headers = {k: v for k, v in request.headers.items() if k.lower() != "host"}
        async with session.post(request.path, data=await request.read(), headers=headers) as reply:
            if reply.content_type != "text/event-stream":
                return web.Response(body=await reply.read(), content_type=reply.content_type)
            response = web.StreamResponse(headers={"content-type": reply.content_type})
            await response.prepare(request)
            async for chunk in reply.content.iter_any():
                await response.write(chunk)
            return response

    return relay


async def serve(role, port, upstream=None):
    app = web.Application(client_max_size=1 << 30)
    app.router.add_post("/{path:.*}", provide if role == "provider" else relay_to(upstream))
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", int(port), backlog=1024).start()
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(serve(*sys.argv[1:]))
