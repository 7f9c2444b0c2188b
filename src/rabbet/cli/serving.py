"""`rabbet mcp`: flows as another program's tools."""

from importlib.util import find_spec
from typing import Annotated

import typer

from rabbet.cli.mistakes import Mistake
from rabbet.cli.options import MaxTokens, MaxUsd, ModelOption


def mcp(
    flows: Annotated[
        list[str] | None,
        typer.Argument(metavar="[FLOW]...", help="By default, all of the project's own."),
    ] = None,
    model: ModelOption = None,
    max_tokens: MaxTokens = None,
    max_usd: MaxUsd = None,
) -> None:
    """Serve flows as typed MCP tools, over stdio."""
    if find_spec("mcp") is None:
        raise Mistake(
            'this needs the `mcp` extra: run pip install ".[mcp]" in your clone of Rabbet'
        )
    from rabbet.cli.mcp_server import own_flows, serve
    from rabbet.cli.watching import until_interrupted
    from rabbet.runtime import load_flow

    served = [load_flow(flow) for flow in flows] if flows else own_flows()
    until_interrupted(serve(served, {"model": model, "max_tokens": max_tokens, "max_usd": max_usd}))
