"""The two transports to an MCP server: stdio and streamable HTTP.

Each keeps a `diagnosis`, from the server's stderr or the HTTP status, to explain a failure that the
SDK reports only as "closed".
"""

import asyncio
import json
import os
import re
import signal
from asyncio.subprocess import PIPE, Process
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
import httpx2
from anyio.abc import ObjectReceiveStream, ObjectSendStream
from mcp.client.stdio import get_default_environment
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage

from rabbet.tools.mcp.address import Address
from rabbet.tools.mcp.lines import LineReader
from rabbet.tools.tool import ToolError

_STDERR_KEPT = 16_384
_LARGEST_MESSAGE = 32 * 1024 * 1024
_GRACE = 2.0


class Stdio:
    """Starts a server's process and exchanges messages with it over stdin and stdout.

    The SDK's own transport is not used, since it leaves the process running if the event loop ends
    while it is closing.
    """

    def __init__(self, address: Address) -> None:
        self._address = address
        self._stderr = b""
        self._lines = LineReader()
        self.has_ended = False

    @property
    def diagnosis(self) -> str:
        lines = self._stderr.decode(errors="replace").strip().splitlines()
        errors = [line for line in lines if re.search(r"(?i)^\S*error", line)]
        return f"It last said: {(errors or lines)[-1]}" if lines else ""

    @asynccontextmanager
    async def streams(self) -> AsyncIterator[Any]:
        process = await self._start()
        received, incoming = anyio.create_memory_object_stream[SessionMessage]()
        outgoing, to_send = anyio.create_memory_object_stream[SessionMessage]()
        work = (
            self._read_messages(process, received),
            self._write_messages(process, to_send),
            self._keep_stderr(process),
        )
        pumps = [asyncio.create_task(each) for each in work]
        try:
            with incoming, outgoing:
                yield incoming, outgoing
        finally:
            with anyio.CancelScope(shield=True):
                await _terminate(process)
            for pump in pumps:
                pump.cancel()

    async def _start(self) -> Process:
        address = self._address
        try:
            return await asyncio.create_subprocess_exec(
                address.command,
                *address.args,
                # The defaults are HOME, PATH and the like, and never include a provider's key.
                env=get_default_environment() | address.env,
                cwd=address.cwd,
                stdin=PIPE,
                stdout=PIPE,
                stderr=PIPE,
                limit=_LARGEST_MESSAGE,
                start_new_session=True,
            )
        except OSError as error:
            cure = "install it, and give its arguments in args"
            raise ToolError(f"cannot run {address.command!r} ({error.strerror}): {cure}") from None

    async def _read_messages(
        self, process: Process, received: ObjectSendStream[SessionMessage]
    ) -> None:
        assert process.stdout
        async with received:
            with suppress(ValueError):  # A line past the limit ends the connection.
                async for line in process.stdout:
                    for message in self._lines.read(line.decode(errors="replace")):
                        with suppress(anyio.BrokenResourceError):  # Nobody is listening any more.
                            await received.send(SessionMessage(message))
            self.has_ended = True

    async def _write_messages(
        self, process: Process, to_send: ObjectReceiveStream[SessionMessage]
    ) -> None:
        assert process.stdin
        async with to_send:
            async for each in to_send:
                self._lines.note_sent(each.message)
                line = each.message.model_dump_json(by_alias=True, exclude_unset=True)
                process.stdin.write(f"{line}\n".encode())

    async def _keep_stderr(self, process: Process) -> None:
        assert process.stderr
        while chunk := await process.stderr.read(_STDERR_KEPT):
            self._stderr = (self._stderr + chunk)[-_STDERR_KEPT:]


async def _terminate(process: Process) -> None:
    """Close stdin, then send SIGTERM, then SIGKILL. A cancellation skips straight to SIGKILL."""

    async def send(number: signal.Signals | None) -> None:
        if number:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, number)
        with anyio.move_on_after(_GRACE):
            await process.wait()

    assert process.stdin
    try:
        process.stdin.close()
        await send(None)
        await send(signal.SIGTERM)
    finally:
        await send(signal.SIGKILL)


class AnswerLost(httpx2.TransportError):
    """An HTTP error came in place of a call's result, and does not show that it did not run."""


class Http:
    """Exchanges messages with a running server over streamable HTTP."""

    has_ended = False
    """Always false, since the next request may succeed even if one has failed."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self.diagnosis = ""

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
            max_sse_event_size=_LARGEST_MESSAGE,
            keep_open_on_network_error=True,
        )
        async with client, transport as streams:
            yield streams

    async def _note_status(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            status = response.status_code
            cure = {401: ": check its headers", 403: ": check its headers", 404: ": check its url"}
            self.diagnosis = (
                f"It answered HTTP {status}{cure.get(status, '')}" if status >= 400 else ""
            )
            if _hides_outcome(response):
                # The SDK reports every status alike, but passes this on as its error's cause.
                raise AnswerLost(f"answered HTTP {status}", request=response.request)


def _hides_outcome(response: httpx2.Response) -> bool:
    """Whether a gateway or a crash cut off a tool's call. With 501 or 503, it was turned away."""
    status, is_json = response.status_code, "json" in response.headers.get("content-type", "")
    if status < 500 or status in (501, 503) or (status == 500 and is_json):
        return False
    return bool(json.loads(response.request.content).get("method") == "tools/call")
