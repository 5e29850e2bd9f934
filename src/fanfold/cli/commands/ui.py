from typing import Annotated, Any

import typer

from fanfold.cli.logs import start_log
from fanfold.cli.options import with_settings


@with_settings("model", "upstream")
def command(
    given: dict[str, Any],
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8788,
    browser: Annotated[bool, typer.Option(help="Open the link in a browser.")] = True,
) -> None:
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
