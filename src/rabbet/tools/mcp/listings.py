"""Mending a server's list of tools before the SDK reads it, since one bad entry fails them all."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any

from anyio.abc import ObjectReceiveStream
from mcp import types

UNUSABLE = "x-rabbet-unusable"
"""Marks a schema that stands in for one that is no object's, so that its tool is left out."""


@asynccontextmanager
async def with_mended_lists(streams: AbstractAsyncContextManager[Any]) -> AsyncIterator[Any]:
    async with streams as (incoming, outgoing):
        yield _Mending(incoming), outgoing


class _Mending(ObjectReceiveStream[Any]):
    def __init__(self, incoming: Any) -> None:
        self._incoming = incoming

    async def receive(self) -> Any:
        item = await self._incoming.receive()
        if isinstance(message := getattr(item, "message", None), types.JSONRPCResponse):
            tools = message.result.get("tools")
            for tool in tools if isinstance(tools, list) else ():
                if isinstance(tool, dict):
                    _mend(tool)
        return item

    async def aclose(self) -> None:
        await self._incoming.aclose()


def _mend(tool: dict[str, Any]) -> None:
    schema = tool.get("inputSchema") or {}
    if not (isinstance(schema, dict) and schema.get("type", "object") == "object"):
        schema = {UNUSABLE: True}
    tool["inputSchema"] = schema | {"type": "object"}
    output = tool.get("outputSchema")
    if not (isinstance(output, dict) and output.get("type") == "object"):
        tool.pop("outputSchema", None)  # Results are not checked against it.
