"""`rabbet mcp`: flows and agents as another program's tools."""

from importlib.util import find_spec
from typing import Any

import click

from rabbet.cli.errors import UsageError, command
from rabbet.cli.options import (
    DEPS,
    MAX_TOKENS,
    MAX_USD,
    MODEL,
)


@command
@click.argument("programs", metavar="[PROGRAM]...", nargs=-1)
@MODEL
@MAX_TOKENS
@MAX_USD
@DEPS
def mcp(programs: tuple[str, ...], deps: str | None, **options: Any) -> None:
    """Serve flows, agents and workflows as typed MCP tools, over stdio.

    PROGRAM is a flow's name or path, or FILE.py:NAME. By default: all of the project's own flows.
    """
    if find_spec("mcp") is None:
        raise UsageError(
            'this needs the `mcp` extra: run pip install ".[mcp]" in your clone of Rabbet'
        )
    from rabbet.cli.interrupts import until_interrupted
    from rabbet.cli.mcp_server import own_flows, serve
    from rabbet.runtime.deps import load_deps
    from rabbet.runtime.loading import load_program

    served = [load_program(program) for program in programs] if programs else own_flows()
    until_interrupted(serve(served, options, None if deps is None else load_deps(deps)))
