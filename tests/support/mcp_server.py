"""MCP servers on the official SDK. Run as a script, it serves `shop` over stdio."""

import asyncio
import os
import socket
import sys
from contextlib import asynccontextmanager
from pathlib import Path

from mcp import types
from mcp.server import MCPServer, Server
from pydantic import BaseModel

SHOP_ARGS = ["-P", __file__]
"""With -P, the files beside this one cannot shadow the standard library."""


class Line(BaseModel):
    item: str
    count: int


def shop():
    server = MCPServer("shop", log_level="CRITICAL")

    @server.tool(annotations=types.ToolAnnotations(read_only_hint=True))
    def add(a: int, b: int) -> int:
        """Add two numbers."""
        return a + b

    @server.tool()
    def order(lines: list[Line]) -> Line:
        return lines[0]

    @server.tool()
    def pid() -> int:
        return os.getpid()

    @server.tool()
    def surroundings() -> dict[str, str]:
        return {**os.environ, "cwd": str(Path.cwd()), "argv": " ".join(sys.argv[1:])}

    @server.tool()
    async def hang() -> str:
        await asyncio.Event().wait()

    @server.tool()
    def die() -> str:
        print("Error: out of stock", file=sys.stderr, flush=True)
        os._exit(1)

    return server


def listing(*tools, result=None, on_list=None):
    """A server of ready-made tools, one a page. A call gives `result`, or else its own name."""
    tools = [
        types.Tool(name=tool, input_schema={"type": "object"}) if isinstance(tool, str) else tool
        for tool in tools
    ]

    async def list_tools(_, params):
        page = int(params.cursor) if params and params.cursor else 0
        following = str(page + 1) if page + 1 < len(tools) else None
        return types.ListToolsResult(tools=tools[page : page + 1], next_cursor=following)

    async def call_tool(_, params):
        return result or types.CallToolResult(content=[types.TextContent(text=params.name)])

    return Server("listing", on_list_tools=on_list or list_tools, on_call_tool=call_tool)


@asynccontextmanager
async def over_http(server, guard=None):
    """Serve on loopback. `guard` sees each request's path and headers, and may give a status."""
    import uvicorn

    inner = server.streamable_http_app()

    async def app(scope, receive, send):
        is_request = guard and scope["type"] == "http"
        if is_request and (status := guard(scope["path"], dict(scope["headers"]))):
            await send({"type": "http.response.start", "status": status})
            await send({"type": "http.response.body"})
        else:
            await inner(scope, receive, send)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        http = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1))
        serving = asyncio.create_task(http.serve([listener]))
        try:
            while not (http.started or serving.done()):
                await asyncio.sleep(0.005)
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        finally:
            http.should_exit = True
            await serving


if __name__ == "__main__":
    shop().run("stdio")
