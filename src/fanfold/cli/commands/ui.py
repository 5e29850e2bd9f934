from typing import Any

import click

from fanfold.cli import options
from fanfold.cli.logs import start_log


@options.with_settings("model", "upstream")
@click.command("ui")
@options.port(default=8788)
@click.option(
    "--browser/--no-browser", default=True, show_default=True, help="Open the link in a browser."
)
def command(given: dict[str, Any], port: int, browser: bool) -> None:
    """Open the console: conversations, costs, folds, chat and settings."""
    import threading
    import webbrowser

    from fanfold.cli.serving import run
    from fanfold.console import local_console
    from fanfold.engine import Context
    from fanfold.proxy.server import running, until_stopped

    async def serve(context: Context) -> None:
        console, link = local_console(context)
        async with running(context, port, console.mount) as url:
            print(f"The console is at {link(url)}\nCtrl-C stops it.", flush=True)
            if browser:  # some browsers hold the caller until they close
                threading.Thread(target=webbrowser.open, args=[link(url)], daemon=True).start()
            await until_stopped()

    start_log()
    with Context.stored(**given) as context:
        run(serve(context))
