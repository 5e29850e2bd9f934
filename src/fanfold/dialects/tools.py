"""How each dialect declares a tool."""

from typing import Any


def declaration(
    dialect: str, name: str, description: str, schema: dict[str, Any]
) -> dict[str, Any]:
    """An entry for a request's `tools`."""
    named = {"name": name, "description": description}
    if dialect == "messages":
        return {**named, "input_schema": schema}
    function = {**named, "parameters": schema}
    if dialect == "responses":  # strict mode, its default, would make every argument required
        return {"type": "function", **function, "strict": False}
    return {"type": "function", "function": function}
