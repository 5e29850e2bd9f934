"""The agent's model gets a folded image back as an image."""

import base64
import json

import pytest

from support import Call, Conversation, Reply, png

IMAGE = png(40, 30)


def test_recall_brings_an_image_back_beside_another_result(bench, provider, dialect):
    agent = bench.agent(dialect, settings={"budget": 2500})
    earlier = Conversation(dialect).user("Look.", image=IMAGE).work(20).assistant("Done.")
    bench.run(agent.resume(agent.context.prepare(earlier.body()).conversation))
    calls = [Call("recall", {"ref": "m1"}), Call("recall", {"ref": "m2"})]
    provider.script(Reply(calls=calls), "Seen.")
    bench.run(agent.send("What was on it?"))
    before, after = provider.requests[-2:]
    encoded = base64.b64encode(IMAGE).decode()
    assert encoded not in before.raw.decode()
    assert encoded in json.dumps(after.messages[-2:])


@pytest.mark.parametrize(
    ("settings", "sent"),
    [
        ({"model": "deepseek-chat"}, False),
        ({"model": "gemma3:1b"}, False),
        ({"model": "o3-mini"}, False),
        ({"lead_model": "gpt-5.5", "worker_model": "gpt-oss-120b"}, False),
        ({"model": "qwen2.5vl:7b"}, True),
    ],
)
def test_an_image_is_only_named_for_a_model_that_may_refuse_it(bench, provider, settings, sent):
    agent = bench.agent(settings={"budget": 2500, **settings})
    earlier = Conversation("chat").user("Look.", image=IMAGE).work(20).assistant("Done.")
    bench.run(agent.resume(agent.context.prepare(earlier.body()).conversation))
    provider.script(Reply(calls=[Call("recall", {"ref": "m1"})]), "Seen.")
    bench.run(agent.send("What was on it?"))
    assert (base64.b64encode(IMAGE) in provider.last.raw) == sent
    assert ("image 40x30: left out" in provider.last.text) != sent
