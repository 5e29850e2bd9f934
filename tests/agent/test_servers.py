import asyncio
import os
import signal
import sys
from pathlib import Path

import pytest

from fanfold.agent.servers import mcp_tools
from fanfold.agent.tools import ToolError


async def gone(pid):
    with pytest.raises(ProcessLookupError):
        async with asyncio.timeout(30):
            while True:
                os.kill(pid, 0)
                await asyncio.sleep(0.05)
    for _ in range(20):  # the loop has yet to see the end of its pipes
        await asyncio.sleep(0.01)


def test_a_server_that_exits_is_started_again_for_the_next_call(tmp_path):
    script, notices = tmp_path / "server.py", []
    script.write_text(Path(__file__).with_name("tool_server.py").read_text())
    shop = {"command": sys.executable, "args": [str(script)]}

    async def run():
        async with mcp_tools([("shop", shop)], notices.append) as tools:
            process = next(tool for tool in tools if tool.name == "shop__process").run
            os.kill(first := int(await process({})), signal.SIGKILL)
            await gone(first)
            (second,) = set(await asyncio.gather(process({}), process({})))
            assert (int(second) != first, notices) == (True, [])

            with pytest.raises(ToolError, match="unknown whether it took effect"):
                await process({"crash": True})
            script.rename(aside := tmp_path / "aside.py")
            with pytest.raises(ToolError, match="was not run"):
                await process({})
            assert "The MCP server shop failed" in notices[0].text
            aside.rename(script)
            last = int(await process({}))
        await gone(last)

    asyncio.run(run())
