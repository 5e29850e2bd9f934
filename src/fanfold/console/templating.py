"""What templates can use. Everything that they print is escaped."""

from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from fanfold.console.access import ROOT
from fanfold.engine import phrases
from fanfold.engine.usage import BASELINE, dollars
from fanfold.items import ref


def environment(folders: Sequence[Path]) -> Environment:
    made = Environment(
        loader=FileSystemLoader(folders),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    made.globals.update(root=ROOT, baseline=BASELINE, relations=phrases.RELATIONS)
    made.filters.update(
        ago=phrases.ago,
        counted=phrases.count,
        dollars=dollars,
        number="{:,}".format,
        ref=ref,
        short=phrases.short,
        stamp=phrases.stamp,
    )
    return made
