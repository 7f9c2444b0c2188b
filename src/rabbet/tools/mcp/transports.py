"""The two ways to a server. Each keeps what it saw, to say why when the SDK says only "closed"."""

import asyncio
import os
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import httpx2
from mcp import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from rabbet.tools.mcp.address import Address
from rabbet.tools.tool import ToolError

_STDERR_KEPT = 16_384
_LARGEST_EVENT = 32 * 1024 * 1024


class Stdio:
    def __init__(self, address: Address) -> None:
        self._address = address
        self._stdout: Any = None
        self._stderr = b""

    @property
    def has_ended(self) -> bool:
        return self._stdout is not None and not self._stdout.statistics().open_send_streams

    @property
    def clue(self) -> str:
        lines = self._stderr.decode(errors="replace").strip().splitlines()
        errors = [line for line in lines if re.search(r"(?i)^\S*error", line)]
        return f"It last said: {(errors or lines)[-1]}" if lines else ""

    @asynccontextmanager
    async def streams(self) -> AsyncIterator[Any]:
        address = self._address
        # Beside `env`, the SDK passes on only HOME, PATH and the like: never a provider's key.
        launch = StdioServerParameters(
            command=address.command, args=list(address.args), env=address.env, cwd=address.cwd
        )
        loop, (reading, writing) = asyncio.get_running_loop(), os.pipe()
        os.set_blocking(reading, False)
        loop.add_reader(reading, self._read_stderr, reading)
        try:
            with os.fdopen(writing, "w") as stderr:
                async with stdio_client(launch, stderr) as streams:
                    self._stdout = streams[0]
                    yield streams
        except (FileNotFoundError, PermissionError) as error:
            cure = "install it, and give its arguments in args"
            raise ToolError(f"cannot run {address.command!r} ({error.strerror}): {cure}") from None
        finally:
            loop.remove_reader(reading)
            self._read_stderr(reading)
            os.close(reading)

    def _read_stderr(self, pipe: int) -> None:
        with suppress(BlockingIOError):
            self._stderr = (self._stderr + os.read(pipe, 65_536))[-_STDERR_KEPT:]


class Http:
    has_ended = False
    """A request that fails leaves the next one free to succeed."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self.clue = ""

    @asynccontextmanager
    async def streams(self) -> AsyncIterator[Any]:
        client = httpx2.AsyncClient(
            headers={name: value.strip() for name, value in self._address.headers.items()},
            timeout=httpx2.Timeout(30, read=None, pool=None),
            event_hooks={"response": [self._note_status]},
        )
        transport = streamable_http_client(
            self._address.url,
            http_client=client,
            max_sse_event_size=_LARGEST_EVENT,
            keep_open_on_network_error=True,
        )
        async with client, transport as streams:
            yield streams

    async def _note_status(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            status = response.status_code
            cure = {401: ": check its headers", 403: ": check its headers", 404: ": check its url"}
            self.clue = f"It answered HTTP {status}{cure.get(status, '')}" if status >= 400 else ""
