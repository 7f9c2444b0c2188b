"""`rabbet mcp`: flows as another program's tools."""

from importlib.util import find_spec

import click

from rabbet.cli.errors import UsageError, command
from rabbet.cli.options import (
    MAX_TOKENS,
    MAX_USD,
    MODEL,
)


@command
@click.argument("flows", metavar="[FLOW]...", nargs=-1)
@MODEL
@MAX_TOKENS
@MAX_USD
def mcp(
    flows: tuple[str, ...], model: str | None, max_tokens: int | None, max_usd: float | None
) -> None:
    """Serve flows as typed MCP tools, over stdio.

    By default: all of the project's own.
    """
    if find_spec("mcp") is None:
        raise UsageError(
            'this needs the `mcp` extra: run pip install ".[mcp]" in your clone of Rabbet'
        )
    from rabbet.cli.interrupts import until_interrupted
    from rabbet.cli.mcp_server import own_flows, serve
    from rabbet.runtime import load_flow

    served = [load_flow(flow) for flow in flows] if flows else own_flows()
    until_interrupted(serve(served, {"model": model, "max_tokens": max_tokens, "max_usd": max_usd}))
