"""The command that serves the dashboard."""

import errno
import socket

import click

from rabbet.cli.errors import UsageError, command
from rabbet.cli.render.output import say, show

USUAL_PORT = 7722


@command
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    help=f"0 is any free port. By default: {USUAL_PORT}, or any free one if that is taken.",
)
@click.option("--host", default="127.0.0.1", metavar="ADDRESS", help="The address to listen on.")
@click.option(
    "--allow-host",
    multiple=True,
    metavar="NAME",
    help="A further host name to answer to, such as a proxy's.",
)
def ui(port: int | None, host: str, allow_host: tuple[str, ...]) -> None:
    """Serve the dashboard, and print its URL."""
    import asyncio
    import gc

    from rabbet.cli.detached import DetachedControl
    from rabbet.cli.interrupts import until_interrupted
    from rabbet.dashboard import serving
    from rabbet.store import open_store

    async def serve(listener: socket.socket) -> None:
        store = open_store()
        names = [host, *allow_host]
        async with serving(store, DetachedControl(store), listener, names) as url:
            show(url)
            say(f"Showing {store.target}. Whoever has that URL can read and steer its runs.")
            say("Ctrl-C ends the dashboard, and no run.")
            await asyncio.Event().wait()

    # A large run is read as 100,000s of objects with no cycles, which the collector would walk
    # again and again.
    gc.set_threshold(200_000)
    with _listen(host, port) as listener:
        until_interrupted(serve(listener))


def _listen(host: str, port: int | None) -> socket.socket:
    if not host.strip():  # To a socket that means every address.
        raise UsageError("--host is empty: give an address, such as 127.0.0.1")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, USUAL_PORT if port is None else port), family=family)
    except (OSError, TypeError) as error:  # The latter is for a name that cannot be encoded.
        if getattr(error, "errno", None) != errno.EADDRINUSE:
            raise UsageError(
                f"cannot listen on {host}: {error}; try another --host or --port"
            ) from None
        if port is not None:
            raise UsageError(f"port {port} is in use: name another, or --port 0 for any") from None
    return _listen(host, 0)
