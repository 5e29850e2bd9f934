"""Settings that make fanfold behave like the tool that someone comes from."""

from typing import Any

_ROUSSEAU_PROMPT = (
    "Summarise the conversation so far. Keep every commitment, TODO, file name and piece of "
    "quoted output. Write no preamble and no pleasantries."
)

PRESETS: dict[str, dict[str, Any]] = {
    "goose": {"budget": 0, "threshold": 0.8},
    "rousseau": {
        "budget": 0,
        "trigger_messages": 60,
        "keep_recent": 8,
        "ledger": False,
        "marker": "[rousseau-compressed]",
        "summary.wait": True,
        "recall.automatic": False,
        "summary.words": 200,
        "summary.prompt": _ROUSSEAU_PROMPT,
    },
    "agentsfleet": {
        "budget": 0,
        "threshold": 0.9,
        "summary.wait": True,
        "summary.on_failure": "stop",
    },
}
