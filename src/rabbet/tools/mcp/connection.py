"""One connection to an MCP server: opening it, listing and calling its tools, and closing it.

The SDK's cancel scopes must be exited by the task that entered them, but the runs that share a
connection start and end in tasks of their own. So one owner task holds the connection open, and
other tasks only ask it to close.
"""

import asyncio
import contextvars
import logging
from collections.abc import Sequence
from typing import Any

import anyio
import httpx2
from mcp import Client, types
from mcp.shared.exceptions import (
    ConnectionClosedError,
    MCPError,
    RequestTimeoutError,
    SessionNotFoundError,
)
from pydantic import ValidationError

from rabbet.tools.mcp.address import Address, Secrets
from rabbet.tools.mcp.listings import with_mended_lists
from rabbet.tools.mcp.policy import Policy
from rabbet.tools.mcp.remote import remote_tools
from rabbet.tools.mcp.transports import AnswerLost, Http, Stdio
from rabbet.tools.tool import OutcomeUnknown, Tool, ToolError

MAX_PAGES = 1000
_LONGEST_LINE = 600

# Without a handler, Python would print the SDK's traceback beside our one-line error.
logging.getLogger("mcp").addHandler(logging.NullHandler())


class Connection:
    def __init__(self, name: str, address: Address, policy: Policy, timeout: float | None) -> None:
        self._name = name
        self._policy = policy
        self._timeout = timeout
        self._secrets = Secrets(address)
        self._transport = Stdio(address) if address.command else Http(address)
        streams = with_mended_lists(self._transport.streams())
        self._client = Client(streams, cache=None, validate_tool_results=False)
        self._tools: Sequence[Tool] | None = None
        self._failure: BaseException | None = None
        self._ready = asyncio.Event()
        # Unlike `Task.cancel`, cancelling a scope leaves the server time to end by itself.
        self._scope = anyio.CancelScope()
        # The task may outlive the run that opened it, so it gets none of its context variables.
        self._owner = asyncio.create_task(self._run(), context=contextvars.Context())

    @property
    def is_lost(self) -> bool:
        return self._owner.done() or self._scope.cancel_called or self._transport.has_ended

    def close(self) -> asyncio.Task[None]:
        """Begin to close, and return a task that ends when nothing is left running."""
        self._scope.cancel()
        return self._owner

    async def tools(self) -> Sequence[Tool]:
        await self._ready.wait()
        if self._tools is None:
            failure = _first(self._failure or TimeoutError())
            raise ToolError(self._explain(failure, "while connecting"))
        return self._tools

    async def _run(self) -> None:
        try:
            with self._scope as scope:
                if self._timeout is not None:
                    scope.deadline = anyio.current_time() + self._timeout
                async with self._client:
                    listed = await self._list()
                    self._tools = remote_tools(listed, self._policy, self._call, self._secrets)
                    scope.deadline = float("inf")
                    self._ready.set()
                    await anyio.sleep_forever()
        except Exception as error:
            self._failure = error
        finally:
            self._ready.set()

    async def _list(self) -> list[types.Tool]:
        tools: dict[str, types.Tool] = {}
        cursors: set[str] = set()
        cursor = None
        for _ in range(MAX_PAGES):
            # An empty cursor is a cursor like any other, but some servers end their list with one.
            # Sent it, they refuse or start again.
            try:
                page = await self._client.list_tools(cursor=cursor)
            except MCPError as error:
                if cursor != "" or _may_have_run(error):
                    raise
                return list(tools.values())
            is_repeat = cursor == "" and all(tool.name in tools for tool in page.tools)
            tools |= {tool.name: tool for tool in page.tools}
            cursor = page.next_cursor
            if cursor is None or (is_repeat and cursor in cursors):
                return list(tools.values())
            if cursor and cursor in cursors:
                break
            cursors.add(cursor)
        raise ToolError(
            f"lists its tools without end: a cursor came twice, or page {MAX_PAGES} "
            "was not the last"
        )

    async def _call(self, tool: str, args: dict[str, Any]) -> types.CallToolResult:
        if self.is_lost:
            raise ToolError(f"MCP server {self._name!r} is no longer connected: {tool} did not run")
        try:
            async with asyncio.timeout(self._timeout):
                return await self._client.call_tool(tool, args)
        except Exception as error:
            if isinstance(error, SessionNotFoundError):
                self.close()
            cause = _first(error)
            kind = OutcomeUnknown if _may_have_run(cause) else ToolError
            raise kind(self._explain(cause, f"during a call of {tool}")) from None

    def _explain(self, error: BaseException, when: str) -> str:
        match error:
            case ToolError():
                what = str(error)
            case TimeoutError():
                what = f"did not answer within its timeout of {self._timeout} s {when}"
            case ConnectionClosedError(__cause__=AnswerLost() as cause):
                what = f"{cause} {when}, which may have taken effect"
            case ConnectionClosedError(__cause__=Exception() as cause):
                what = f"could not be reached {when}: {str(cause) or type(cause).__name__}"
            case ConnectionClosedError():
                what = f"closed the connection {when}"
            case _:
                what = f"failed {when}: {str(error) or type(error).__name__}"
        if self._transport.diagnosis and (self._tools is None or self._transport.has_ended):
            what = f"{what.rstrip('.')}. {self._transport.diagnosis}"
        shown = self._secrets.redact_error(what)
        line = " ".join("".join(c if c.isprintable() else " " for c in shown).split())
        return f"MCP server {self._name!r} {line:.{_LONGEST_LINE}}"


def _first(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def _may_have_run(error: BaseException) -> bool:
    """Whether the request may have reached the server, although no readable answer came back."""
    if isinstance(error, ConnectionClosedError):
        return not isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout)
    if isinstance(error, MCPError) and error.code == types.PARSE_ERROR:
        return True
    return isinstance(error, TimeoutError | RequestTimeoutError | ValidationError)
