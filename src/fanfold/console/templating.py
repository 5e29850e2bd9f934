"""Sets up Jinja, with the templates' filters and globals. All output is escaped."""

import importlib
import threading
from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from fanfold import phrases
from fanfold.console import text
from fanfold.console.access import ROOT
from fanfold.console.highlight import highlighted
from fanfold.costs.usage import BASELINE
from fanfold.items import ref
from fanfold.phrases import dollars
from fanfold.secrets import mask


def environment(folders: Sequence[Path]) -> Environment:
    made = Environment(
        loader=FileSystemLoader(folders),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    made.globals.update(
        root=ROOT, baseline=BASELINE, relations=phrases.RELATIONS, span=phrases.span
    )
    made.filters.update(
        ago=phrases.ago,
        counted=phrases.count,
        digest=text.digest,
        dollars=dollars,
        highlighted=highlighted,
        number="{:,}".format,
        ref=ref,
        short=phrases.short,
        stamp=phrases.stamp,
        kept=phrases.kept_by,
        masked=mask,
        markdown=text.markdown,
        marked=text.marked,
        plain=text.plain,
        sentence=text.sentence,
        with_code=text.with_code,
        with_refs=text.with_refs,
    )
    threading.Thread(target=_warm_up, args=[made], name="fanfold-templates", daemon=True).start()
    return made


def _warm_up(templates: Environment) -> None:
    """Compiles the templates in the background, so that the next page opens at once."""
    for name in templates.list_templates():
        templates.get_template(name)
    text.markdown("")
    importlib.import_module("fanfold.agent.history")
