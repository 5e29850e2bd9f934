import time
from typing import Any

import click

from fanfold.cli import options
from fanfold.cli.terminal import print_json, say
from fanfold.phrases import ago
from fanfold.settings import load_settings


@click.group("prices", invoke_without_command=True)
@options.as_json
@click.pass_context
def group(context: click.Context, as_json: bool) -> None:
    """Show how old the prices are, or refresh them."""
    if context.invoked_subcommand:
        return
    from fanfold.models import price_list, table

    listed, bundled = price_list.load(), table.bundled()
    priced = sum(bool(row.tiers) for row in bundled.models.values())
    if as_json:
        refreshed = listed and {"url": listed.url, "models": listed.count, "age": listed.age}
        print_json({"refreshed": refreshed, "bundled": {"from": bundled.origin, "models": priced}})
        return
    if listed:
        say(f"Refreshed {ago(time.time() - listed.age)}: {listed.count:,} models from {listed.url}")
    else:
        say("Never refreshed. `fanfold prices refresh` fetches today's prices.")
    say(f"Bundled: {priced:,} models from {bundled.origin}")


@options.with_settings("prices.url")
@group.command()
def refresh(given: dict[str, Any]) -> None:
    """Fetch today's prices. If that fails, the old ones stay."""
    from fanfold.models import price_list

    listed = price_list.refresh(load_settings(**given))
    say(f"Read the prices of {listed.count:,} models from {listed.url}")
