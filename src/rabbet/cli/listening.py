"""The socket of a command that serves HTTP, and its options."""

import errno
import socket
from collections.abc import Callable
from typing import Any

import click

from rabbet.cli.errors import UsageError

HOST = click.option(
    "--host", default="127.0.0.1", metavar="ADDRESS", help="The address to listen on."
)


def port_option(usual: int) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    return click.option(
        "--port",
        type=click.IntRange(0, 65535),
        metavar="N",
        help=f"0 is any free port. By default: {usual}, or any free one if that is taken.",
    )


def listen(host: str, port: int | None, usual: int) -> socket.socket:
    if not host.strip():  # To a socket that means every address.
        raise UsageError("--host is empty: give an address, such as 127.0.0.1")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, usual if port is None else port), family=family)
    except (OSError, TypeError) as error:  # The latter is for a name that cannot be encoded.
        if getattr(error, "errno", None) != errno.EADDRINUSE:
            raise UsageError(
                f"cannot listen on {host}: {error}; try another --host or --port"
            ) from None
        if port is not None:
            raise UsageError(f"port {port} is in use: name another, or --port 0 for any") from None
    return listen(host, 0, usual)
