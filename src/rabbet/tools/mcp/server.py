"""`McpServer`: an MCP server's settings, and one connection that its runs share."""

from __future__ import annotations

import asyncio
import weakref
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import msgspec

from rabbet.blocking import is_on_shared_loop
from rabbet.tools.mcp.address import Address
from rabbet.tools.mcp.policy import Policy
from rabbet.tools.tool import Tool, ToolError, Toolset

if TYPE_CHECKING:
    from rabbet.tools.mcp.connection import Connection

DEFAULT_TIMEOUT = 60.0

_Scalar = str | int | float | bool


class _ConfigEntry(msgspec.Struct, forbid_unknown_fields=True, rename="kebab"):
    """An entry under `mcp:` in an agent's file."""

    command: str | None = None
    args: list[_Scalar] = []
    env: dict[str, _Scalar] = {}
    url: str | None = None
    headers: dict[str, _Scalar] = {}
    needs_approval: bool | list[str] = False
    idempotent: bool | list[str] | None = None
    only: list[str] | None = None
    prefix: str = ""
    timeout: float = DEFAULT_TIMEOUT


class _SharedConnection:
    """A server's connection on one event loop, and the number of runs that are using it."""

    def __init__(self) -> None:
        self.users = 0
        self.connections: list[Connection] = []
        """The last is the current one; any before it were lost, and are closing."""
        self._is_kept = False

    def keep_while(self, server: McpServer) -> None:
        """Stay connected until the server object is dropped, or the program ends."""
        if not self._is_kept:
            self._is_kept = True
            self.users += 1
            weakref.finalize(server, self._close, asyncio.get_running_loop()).atexit = False

    def _close(self, loop: asyncio.AbstractEventLoop) -> None:
        with suppress(RuntimeError):  # The loop has closed, and the connection with it.
            loop.call_soon_threadsafe(self.connections[-1].close)


class McpServer(Toolset):
    """The tools of an MCP server that is started with `command`, or reached at `url`.

    It is connected while a run uses it. Use `async with server:` to keep it connected between runs.
    It stays connected between `_sync` calls by itself.
    `needs_approval`, `idempotent` and `only` take the server's own names for its tools.

    Args:
        command: The program to start. It is run without a shell.
        args: The program's arguments.
        env: Variables to add to the program's environment, which inherits only a few basic ones.
        cwd: The folder to start the program in.
        url: The address of a running server that speaks streamable HTTP.
        headers: HTTP headers to send with each request.
        name: What errors call the server. By default, its program or host.
        needs_approval: True, or the tools that run only after a person's approval.
        idempotent: True, False, or the tools that may be run again after a crash. By default, those
            that the server marks read-only or idempotent.
        only: The tools to offer to the model. By default, all.
        prefix: Text to put before each tool's name: `"wiki"` turns `search` into `wiki_search`.
        timeout: The seconds allowed for connecting and for each call, or None for no limit.
    """

    def __init__(
        self,
        command: str | Path | None = None,
        args: Sequence[str | Path] = (),
        *,
        env: Mapping[str, str] | None = None,
        cwd: str | Path | None = None,
        url: str | None = None,
        headers: Mapping[str, str] | None = None,
        name: str | None = None,
        needs_approval: bool | Collection[str] = False,
        idempotent: bool | Collection[str] | None = None,
        only: Collection[str] | None = None,
        prefix: str = "",
        timeout: float | None = DEFAULT_TIMEOUT,
    ) -> None:
        if bool(command) == bool(url):
            raise ValueError("an MCP server needs either a command or a url")
        if (command and headers) or (url and (args or env or cwd)):
            raise ValueError("args, env and cwd go with a command, and headers with a url")
        if isinstance(args, str):
            raise ValueError("args is a list, with one string for each argument")
        if timeout is not None and not timeout > 0:
            raise ValueError("timeout is a number of seconds above 0")
        self._address = Address(
            command=str(command or ""),
            args=tuple(map(_text, args)),
            env={key: _text(value) for key, value in (env or {}).items()},
            cwd=Path(cwd).absolute() if cwd else None,
            url=(url or "").strip(),
            headers={key: _text(value) for key, value in (headers or {}).items()},
        )
        self.name = name or self._address.label
        self._policy = Policy(needs_approval, idempotent, only, prefix)
        self._timeout = timeout
        self._expands = False
        self._by_loop: dict[asyncio.AbstractEventLoop, _SharedConnection] = {}

    @classmethod
    def from_config(
        cls, name: str, config: Mapping[str, Any], cwd: str | Path | None = None
    ) -> Self:
        """Make a server from an entry under `mcp:` in an agent's file. Raises `ValueError`.

        Args:
            name: What errors call the server.
            config: The entry. A `${NAME}` in it is read from the environment at each connection.
            cwd: The folder to start the entry's command in.
        """
        try:
            entry = msgspec.convert(config, _ConfigEntry)
            server = cls(**msgspec.structs.asdict(entry), name=name, cwd=entry.command and cwd)
        except (ValueError, msgspec.ValidationError) as error:
            shapes = "{ command, args?, env? } or { url, headers? }"
            raise ValueError(f"MCP server {name!r}: {error}. Write {shapes}") from None
        server._expands = True
        return server

    def open(self) -> AbstractAsyncContextManager[Sequence[Tool]]:
        """Return a context manager that connects if need be, and gives the server's tools."""
        return _OpenServer(self)

    def __getstate__(self) -> dict[str, Any]:
        """A copy makes connections of its own."""
        return vars(self) | {"_by_loop": {}}

    async def __aenter__(self) -> Self:
        await self._acquire()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._release()

    async def _acquire(self) -> Sequence[Tool]:
        shared = self._by_loop.setdefault(asyncio.get_running_loop(), _SharedConnection())
        shared.users += 1
        try:
            if not shared.connections or shared.connections[-1].is_lost:
                closing = [old for old in shared.connections if not old.close().done()]
                shared.connections = [*closing, self._connect()]
            tools = await shared.connections[-1].tools()
            # Code that is not async cannot write `async with`. A server in an agent's file is
            # made anew for each run, so keeping it would only pile up processes.
            if is_on_shared_loop() and not self._expands:
                shared.keep_while(self)
            return tools
        except BaseException:
            await self._release()
            raise

    async def _release(self) -> None:
        loop = asyncio.get_running_loop()
        shared = self._by_loop[loop]
        shared.users -= 1
        if not shared.users:
            del self._by_loop[loop]
            await _wait_despite_cancellation(
                [connection.close() for connection in shared.connections]
            )

    def _connect(self) -> Connection:
        try:
            from rabbet.tools.mcp.connection import Connection

            address = self._address.expanded() if self._expands else self._address
            address.check()
            return Connection(self.name, address, self._policy, self._timeout)
        except ImportError:
            why = 'needs the mcp extra: run `pip install ".[mcp]"` in a clone of Rabbet'
        except ToolError as error:
            why = str(error)
        raise ToolError(f"MCP server {self.name!r} {why}")

    def __repr__(self) -> str:
        return f"McpServer({self.name!r})"


class _OpenServer:
    """The context manager that `McpServer.open` returns.

    It is a class because a closing event loop finalises async generators, which would race with the
    clean-up of a stream that its reader abandoned.
    """

    def __init__(self, server: McpServer) -> None:
        self._server = server

    async def __aenter__(self) -> Sequence[Tool]:
        return await self._server._acquire()

    async def __aexit__(self, *_: object) -> None:
        await self._server._release()


def _text(value: object) -> str:
    """A value as it was written in YAML, where `true` and `8080` are not strings."""
    return str(value).lower() if isinstance(value, bool) else str(value)


async def _wait_despite_cancellation(tasks: Sequence[asyncio.Task[None]]) -> None:
    """Wait even through a cancellation, or the loop could end before a server's process does."""
    cancelled = None
    while not all(task.done() for task in tasks):
        try:
            await asyncio.wait(tasks)
        except asyncio.CancelledError as error:
            cancelled = error
    if cancelled:
        raise cancelled
