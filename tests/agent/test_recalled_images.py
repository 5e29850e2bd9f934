"""The agent's model gets a folded image back as an image."""

import base64
import json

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
