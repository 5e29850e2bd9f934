from typing import TYPE_CHECKING, Any

import click

from fanfold.cli import options
from fanfold.cli.terminal import print_json, say
from fanfold.settings import load_settings

if TYPE_CHECKING:
    from fanfold.models.prices import Prices
    from fanfold.models.table import Rates


@options.with_settings("upstream")
@click.command("models")
@click.argument("name", help="The model, as a request would name it.")
@options.as_json
def command(given: dict[str, Any], name: str, as_json: bool) -> None:
    """Show a model's window and prices, and where each came from."""
    from msgspec.structs import asdict

    from fanfold.models import price_list
    from fanfold.models.local import LocalServers
    from fanfold.models.prices import find_prices, is_local
    from fanfold.models.windows import find_window

    settings = load_settings(**given)
    server = LocalServers().look(settings.upstream or "", name, {})
    if server:
        window = find_window(name, settings, server.window, server.assumed)
    else:
        window = find_window(name, settings)
    prices = find_prices(name, settings, local=bool(server))
    price_list.refresh_in_background(settings, [] if is_local(name, bool(server)) else [name])

    if as_json:
        tiers = prices and {"source": prices.source, "tiers": list(map(asdict, prices.tiers))}
        print_json({"model": name, "window": window, "prices": tiers})
        return
    say(name + (f" on {server.kind}" if server else ""))
    say(f"Window: {window.tokens:,} tokens ({window.source})")
    if window.notice:
        say(f"  {window.notice}")
    _show_prices(prices)


def _show_prices(prices: "Prices | None") -> None:
    if prices is None:
        say("Prices: unknown. Try `fanfold prices refresh`, or give them in the settings file.")
        return
    say(f"Prices per million tokens ({prices.source})")
    for rates in prices.tiers:
        tier = f"prompts over {rates.above:,} tokens: " if rates.above else ""
        say(f"  {tier}{_describe(rates)}")


def _describe(rates: "Rates") -> str:
    kinds = {"input": rates.input, "output": rates.output}
    if rates.cache_read != rates.input:
        kinds["cache read"] = rates.cache_read
    if rates.cache_write != rates.input:
        kinds["cache write"] = rates.cache_write
    if rates.cache_write_long != rates.cache_write:
        kinds["long cache write"] = rates.cache_write_long
    return ", ".join(f"{kind} {_dollars(rate)}" for kind, rate in kinds.items())


def _dollars(rate: float) -> str:
    return f"${rate:.2f}" if rate == round(rate, 2) else f"${rate:f}".rstrip("0")
