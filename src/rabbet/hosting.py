"""Serving an ASGI app on a socket with uvicorn, for the dashboard and for `rabbet serve`."""

import asyncio
import ipaddress
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext
from typing import Any

import uvicorn
from starlette.types import ASGIApp

_LAST_WRITES_SECONDS = 0.3


class _Server(uvicorn.Server):
    def capture_signals(self) -> Any:
        """The caller decides what a signal means."""
        return nullcontext()


@asynccontextmanager
async def hosted(app: ASGIApp, listener: socket.socket) -> AsyncIterator[Callable[[], None]]:
    """Serve while the block lasts. It gives a function that stops taking new connections."""
    # Connections inherit this. Without it, each piece of a stream waits for the last one's ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    listener.listen(backlog := 4096)
    config = uvicorn.Config(
        app,
        interface="asgi3",
        lifespan="off",
        ws="none",
        backlog=backlog,
        access_log=False,  # A URL may hold a token.
        log_config=None,
        server_header=False,
    )
    server = _Server(config)
    serving = asyncio.create_task(server.serve([listener]))

    def stop_listening() -> None:
        server.should_exit = True

    try:
        await asyncio.sleep(0)
        yield stop_listening
    finally:
        stop_listening()
        await asyncio.wait([serving], timeout=_LAST_WRITES_SECONDS)
        for connection in list(server.server_state.connections):  # Some streams never end.
            connection.transport.abort()
        await asyncio.wait([serving], timeout=_LAST_WRITES_SECONDS)
        server.force_exit = True
        await serving


def url_of(listener: socket.socket) -> str:
    """The URL by which this machine reaches the socket."""
    host, port = listener.getsockname()[:2]
    if (address := ipaddress.ip_address(host)).is_unspecified:
        host = "127.0.0.1" if address.version == 4 else "::1"
    return f"http://{host}:{port}" if address.version == 4 else f"http://[{host}]:{port}"
