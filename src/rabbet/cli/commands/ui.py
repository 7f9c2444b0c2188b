"""The command that serves the dashboard."""

import socket

import click

from rabbet.cli.errors import command
from rabbet.cli.listening import HOST, listen, port_option
from rabbet.cli.render.output import say, show

USUAL_PORT = 7722


@command
@click.argument("programs", metavar="[PROGRAM]...", nargs=-1)
@port_option(USUAL_PORT)
@HOST
@click.option(
    "--allow-host",
    multiple=True,
    metavar="NAME",
    help="A further host name to answer to, such as a proxy's.",
)
def ui(programs: tuple[str, ...], port: int | None, host: str, allow_host: tuple[str, ...]) -> None:
    """Serve the dashboard, and print its URL.

    Its playground starts the project's flows, and each PROGRAM: a flow's name or path, or
    FILE.py:NAME or module:NAME.
    """
    import asyncio
    import gc
    from pathlib import Path

    from rabbet.cli.detached import DetachedControl
    from rabbet.cli.interrupts import until_interrupted
    from rabbet.cli.playground import DetachedLauncher
    from rabbet.dashboard import serving
    from rabbet.store import open_store

    store = open_store()
    launcher = DetachedLauncher(store, programs)

    async def serve(listener: socket.socket) -> None:
        names = [host, *allow_host]
        async with serving(
            store, DetachedControl(store), listener, names, launcher=launcher, project=Path.cwd()
        ) as url:
            show(url)
            say(f"Showing {store.target}. Whoever has that URL can read and steer its runs.")
            say("Ctrl-C ends the dashboard, and no run.")
            await asyncio.Event().wait()

    # A large run is read as 100,000s of objects with no cycles, which the collector would walk
    # again and again.
    gc.set_threshold(500_000)
    with listen(host, port, USUAL_PORT) as listener:
        until_interrupted(serve(listener))
