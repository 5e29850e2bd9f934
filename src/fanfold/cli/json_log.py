"""The log as one JSON object a line, for a collector."""

import json
import logging
from datetime import UTC, datetime

from fanfold.folding.secrets import mask


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": mask(super().format(record)),
        }
        return json.dumps(line | getattr(record, "fields", {}))


def log_as_json() -> None:
    """The libraries' warnings too."""
    for handler in filter(None, [*logging.getLogger("fanfold").handlers, logging.lastResort]):
        handler.setFormatter(JsonLines())
