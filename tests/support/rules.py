"""What real providers refuse. `check` raises `wire.Invalid` with the reason."""

import re
from itertools import pairwise

from support import gemini
from support.wire import THINKING, blocks, digest, entries, objects, require, unmarked

UNBOUND = "The block is bound to a different conversation"
PASS_BACK = "The `content[].thinking` in the thinking mode must be passed back to the API."
_NEEDS_THINKING = re.compile(r"deepseek|kimi")
_NO_PREFIX_CHECK = re.compile(r"claude-(3|\w+-4|(opus|sonnet|fable)-5(-\d{8})?$)")
_NO_SYSTEM_MESSAGES = re.compile(r"claude-(3|(sonnet|haiku)-4|opus-4-[0-7])")
_PREFILL = re.compile(r"claude-(3|\w+-4-[0-5])")


def check(dialect, body):
    require(isinstance(body, dict), "the body must be a JSON object")
    history = entries(dialect, body)
    require(isinstance(history, list) and history, "at least one message is required")
    require(all(isinstance(entry, dict) for entry in history), "messages must be objects")
    own = {"chat": _chat, "responses": _responses, "messages": _messages, "gemini": gemini.check}
    own[dialect](body, history)


def sign(body, thinking):
    """The signature of a thinking block that opens the reply to a Messages request."""
    *_, (_, prefix, previous) = _thinking_positions(body)
    return f"{prefix}.{previous}.{digest(thinking)}"


def mistral(body):
    """Mistral's Chat endpoint wants the assistant to speak after a tool."""
    for before, message in pairwise(body["messages"]):
        role = message["role"]
        allowed = before["role"] != "tool" or role in ("tool", "assistant")
        require(allowed, f"Unexpected role '{role}' after role 'tool'")


def dashscope(body):
    """Some Qwen3 models think only in a stream, and think unless they are told not to."""
    allowed = body.get("stream") or body.get("enable_thinking") is False
    require(allowed, "parameter.enable_thinking must be set to false for non-streaming calls")


def short_replies(body):
    """An older model, which can't write 16,000 tokens."""
    most = body.get("max_tokens") or 0
    require(most <= 8192, f"max_tokens is too large: {most}. This model supports at most 8192.")


def unsupported(name):
    """The rule of a server that doesn't know a field."""
    return lambda body: require(name not in body, f"Unsupported parameter: '{name}'")


def _chat(body, history):
    waiting = []
    for at, message in enumerate(history):
        role = message.get("role")
        require(role in ("system", "developer", "user", "assistant", "tool"), f"{at}: bad role")
        if role == "tool":
            require(message.get("tool_call_id") in waiting, f"{at}: a result without its call")
            waiting.remove(message["tool_call_id"])
            continue
        require(not waiting, f"{at}: calls without results: {waiting}")
        waiting = [call["id"] for call in message.get("tool_calls") or []]
        require(waiting or message.get("content") is not None, f"{at}: content is required")
    require(not waiting, f"calls without results: {waiting}")
    if _NEEDS_THINKING.match(body.get("model", "")) and _thinks(body):
        replies = [message for message in history if message["role"] == "assistant"]
        require(all("reasoning_content" in reply for reply in replies), PASS_BACK)
    require(body.get("stream") or "stream_options" not in body, "stream_options needs stream")


def _responses(body, history):
    stored = body.get("previous_response_id") or body.get("conversation")
    waiting, called, reasoning = set(), set(), set()
    for at, item in enumerate(history):
        kind, name = item.get("type", "message"), item.get("id") or ""
        if kind.endswith("_output") and item.get("call_id"):
            require(stored or item["call_id"] in called, f"{at}: an output without its call")
            waiting.discard(item["call_id"])
        elif item.get("call_id"):
            called.add(item["call_id"])
            if not item.get("async"):
                waiting.add(item["call_id"])
        if kind == "reasoning":
            reasoning.add(name)
            follower = history[at + 1] if at + 1 < len(history) else {}
            require(
                follower.get("role") == "assistant" or follower.get("type", "").endswith("_call"),
                f"{at}: a reasoning item without the item that followed it",
            )
        elif "_rs_" in name:  # replies name their reasoning item in the ids of its followers
            needed = name[name.index("rs_") :]
            require(needed in reasoning, f"{at}: {name} without its reasoning item")
        if kind == "compaction_trigger":
            require(at == len(history) - 1, f"{at}: compaction_trigger must be last")
        if kind == "message" and "content" in item:
            wrong = "input_text" if item.get("role") == "assistant" else "output_text"
            parts = [] if isinstance(item["content"], str) else item["content"]
            require(
                all(part.get("type") not in (wrong, "text") for part in parts),
                f"{at}: wrong content type for the role",
            )
    require(not waiting, f"calls without outputs: {sorted(waiting)}")


def _messages(body, history):
    if (body.get("thread") or {}).get("type") == "continue":
        return
    model = body.get("model", "")
    for at, message in enumerate(history):
        role = message.get("role")
        require(role in ("user", "assistant", "system"), f"{at}: bad role")
        require(role == "system" or message.get("content"), f"{at}: content must not be empty")
        require(role != "system" or not _NO_SYSTEM_MESSAGES.match(model), f"{at}: system role")
    turns = _merged(history)
    _order(turns, model)
    _pairs(turns)
    _blocks(turns, body)
    _markers(body)
    if _NEEDS_THINKING.match(model):
        require_thinking(body)
    bound = not (_NO_PREFIX_CHECK.match(model) or _NEEDS_THINKING.match(model))
    _signatures(body, bound)


def require_thinking(body):
    """DeepSeek's and Kimi's rule, where thinking is on: no tool call without its thinking."""
    if _thinks(body):
        for _, content in _merged(body["messages"]):
            kinds = {block.get("type") for block in content}
            require("tool_use" not in kinds or "thinking" in kinds, PASS_BACK)


def _thinks(body):
    return (body.get("thinking") or {}).get("type") in ("enabled", "adaptive")


def _merged(history):
    """(role, blocks) for each run of messages with one role."""
    turns = []
    for message in history:
        if not turns or turns[-1][0] != message["role"]:
            turns.append((message["role"], []))
        turns[-1][1].extend(blocks(message.get("content") or []))
    return turns


def _order(turns, model):
    first_role, first = turns[0]
    compacted = first and first[0].get("type") == "compaction"
    require(first_role == "user" or compacted, "the first message must be the user's")
    for at, (role, own) in enumerate(turns):
        if role == "system" and own:  # one that only sets the effort may stand anywhere
            before, content = turns[at - 1]
            require(
                before == "user" or content[-1]["type"].endswith("_tool_result"),
                f"{at}: a system message must come after a user message",
            )
            require(
                at == len(turns) - 1 or turns[at + 1][0] == "assistant",
                f"{at}: a system message must be last or come before an assistant message",
            )
    role, last = turns[-1]
    paused = role == "assistant" and last[-1].get("type") == "server_tool_use"
    require(role != "assistant" or paused or _PREFILL.match(model), "prefill is not supported")


def _pairs(turns):
    waiting, running, server, serving = set(), set(), set(), set()
    for at, (role, content) in enumerate(turns):
        results = [block for block in content if block.get("type") == "tool_result"]
        require(role == "user" or not results, f"{at}: results belong in a user message")
        for result in results:
            name = result.get("tool_use_id")
            require(name in waiting | running, f"{at}: a result without its call: {name}")
            waiting.discard(name)
            (running.add if result.get("status") == "running" else running.discard)(name)
        require(not waiting, f"{at}: calls without results: {sorted(waiting)}")
        require(content[: len(results)] == results, f"{at}: results must come before text")
        interrupts = role == "user" and serving and content != results
        require(not interrupts, f"{at}: only results may follow a server tool that still runs")
        for block in content:
            kind = block.get("type", "")
            if kind in ("tool_use", "server_tool_use", "mcp_tool_use"):
                (waiting if kind == "tool_use" else server).add(block["id"])
                serving.update({block["id"]} & server)
                caller = block.get("caller", {}).get("tool_id")
                require(not caller or caller in serving, f"{at}: a call without its caller")
            elif kind.endswith("_tool_result"):
                require(block["tool_use_id"] in server, f"{at}: a server result without its call")
                serving.discard(block["tool_use_id"])
    require(not waiting, f"calls without results: {sorted(waiting)}")


def _blocks(turns, body):
    tools = {tool.get("name") for tool in body.get("tools") or []}
    documents = 0
    for at, block in enumerate(block for _, content in turns for block in content):
        kind = block.get("type")
        require(kind != "text" or block["text"].strip(), "text blocks must not be blank")
        require(kind not in THINKING or "cache_control" not in block, "a marker on thinking")
        signed = kind == "compaction" and block.get("signature")
        require(at == 0 or not signed, "compaction_block_misplaced")
        documents += sum(found.get("type") == "document" for found in objects(block))
        if kind == "text":
            for citation in block.get("citations") or []:
                require(citation.get("document_index", -1) < documents, "a dangling citation")
        if kind in ("tool_addition", "tool_removal"):
            tool = block.get("tool", {})
            if tool.get("type") == "tool_reference":
                require(tool.get("name") in tools, "tool_reference_unresolved")
            else:
                tools.add(tool.get("definition", tool).get("name"))


def _markers(body):
    ordered = [body.get("tools"), body.get("system"), body["messages"]]
    markers = [found.get("cache_control") for found in (*objects(ordered), body)]
    lifetimes = [marker.get("ttl", "5m") for marker in markers if marker]
    require(len(lifetimes) <= 4, "at most 4 blocks may have cache_control")
    require(lifetimes == sorted(lifetimes), "1h markers must come before 5m ones")


def _signatures(body, bound):
    for block, prefix, previous in _thinking_positions(body):
        if block is None:
            return
        signature = (block.get("signature") or block.get("data") or "").split(".")
        require(signature[2:] == [digest(block.get("thinking", ""))], "invalid signature")
        if bound:
            # The oldest blocks may be left out, so the first one present may have had a forerunner.
            require(signature[0] == prefix and previous in ("", signature[1]), UNBOUND)


def _thinking_positions(body):
    """Each thinking block, then None for the next, with its prefix and the block before it."""
    tools = [tool for tool in body.get("tools") or [] if not tool.get("defer_loading")]
    prefix, previous = digest(unmarked([blocks(body.get("system")), tools])), ""
    for message in body["messages"]:
        for block in blocks(message.get("content")):
            if block.get("type") in THINKING:
                yield block, prefix, previous
                previous = digest(block.get("signature") or block.get("data"))
            else:
                prefix = digest(prefix, message["role"], unmarked(block))
    yield None, prefix, previous
