"""Rewrite the reference at the end of docs/settings.md from the settings' own descriptions."""

import json
from pathlib import Path

from fanfold.settings import fields
from fanfold.settings.schema import ModelSettings

PAGE = Path(__file__).parents[1] / "docs" / "settings.md"
MARK = "<!-- From here on written by scripts/make_settings_reference.py -->\n"


def row(name, default, meaning):
    shown = "" if default in (None, "", ()) else f"`{json.dumps(default)}`"
    return f"| `{name}` | {shown} | {meaning} |\n"


def page():
    rows = [row(name, field.default, field.help) for name, field in fields().items()]
    rows.append(row("upstreams.NAME", None, "An upstream that the proxy serves under `/NAME/`."))
    rows += [row(f'models."NAME".{key}', None, f.help) for key, f in fields(ModelSettings).items()]
    written = PAGE.read_text("utf-8").partition(MARK)[0]
    return f"{written}{MARK}\n| setting | default | meaning |\n|---|---|---|\n{''.join(rows)}"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
