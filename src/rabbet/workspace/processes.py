"""Child processes that cannot outlive their call, hang it or fill the memory."""

import asyncio
import os
import signal
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import IO

from msgspec import Struct

from rabbet.workspace.environment import child_environment

REPORT_BYTES = 8000
_GRACE_SECONDS = 0.3

# The script comes on stdin, since an argument holds only so much. Bash takes BASH_SOURCE from the
# environment alone; as an unexported array again, it is also right in what the script sources.
_RUN_STDIN = 'export -n BASH_SOURCE; declare -a BASH_SOURCE; eval "$(cat)" </dev/null'

# Its stdin closes when we die, even by SIGKILL.
_WATCHDOG = 'read _; kill -s KILL -- "-$0"'


class ScriptResult(Struct, frozen=True):
    code: int
    """The exit status; 128 plus its number for a signal, as in a shell."""
    output: str
    """The end of both outputs, interleaved."""
    timed_out: bool
    cut: bool = False
    """Whether there was more output before it."""


async def run_script(
    text: str, tree: Path, timeout: float | None, *, name: str = "bash", keep: int = REPORT_BYTES
) -> ScriptResult:
    """Run `text` with bash in `tree`, as if it were the file `name`. `keep` bounds the output."""
    script = text.removeprefix("\ufeff").replace("\r\n", "\n").encode(errors="replace")
    argv = ["bash", "-c", _RUN_STDIN, name]
    return await run_program(argv, tree, timeout, script, keep=keep, env={"BASH_SOURCE": name})


async def run_program(
    argv: Sequence[str],
    folder: Path,
    timeout: float | None,
    stdin: bytes,
    *,
    keep: int = REPORT_BYTES,
    env: Mapping[str, str] | None = None,
) -> ScriptResult:
    """Run a program in a process group of its own, which is killed however the call ends."""
    with tempfile.TemporaryFile() as source, _Tail(keep) as tail:
        source.write(stdin)
        source.seek(0)
        async with _group(argv, folder, env or {}, source, tail.sink) as process:
            tail.sink.close()
            exited = await _exits(process, timeout)
            if exited:  # A `tee` in the background may still be writing.
                await asyncio.wait([tail.ended], timeout=_GRACE_SECONDS)
        await asyncio.wait([tail.ended], timeout=_GRACE_SECONDS)
        code = await process.wait()
        return ScriptResult(code if code >= 0 else 128 - code, tail.text(), not exited, tail.cut)


@asynccontextmanager
async def _group(
    argv: Sequence[str], folder: Path, env: Mapping[str, str], source: IO[bytes], sink: IO[bytes]
) -> AsyncIterator[asyncio.subprocess.Process]:
    starting = asyncio.ensure_future(
        asyncio.create_subprocess_exec(
            *argv,
            cwd=folder,
            env={**child_environment(), **env},
            stdin=source,
            stdout=sink,
            stderr=sink,
            start_new_session=True,
        )
    )
    watchdog = None
    try:
        process = await asyncio.shield(starting)  # Cancelled, it would kill the leader alone.
        watchdog = await asyncio.create_subprocess_exec(
            *("/bin/sh", "-c", _WATCHDOG, str(process.pid)),
            env={},
            stdin=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.DEVNULL,
            start_new_session=True,
        )
        yield process
    finally:
        try:
            await _end_group(await starting)
        finally:
            if watchdog:
                watchdog.kill()
                await watchdog.wait()


async def _end_group(leader: asyncio.subprocess.Process) -> None:
    try:
        if leader.returncode is None:  # Ask first: git, for one, then removes its lock files.
            _signal_group(leader, signal.SIGTERM)
            await _exits(leader, _GRACE_SECONDS)
    finally:
        _signal_group(leader, signal.SIGKILL)
    await leader.wait()


def _signal_group(leader: asyncio.subprocess.Process, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):  # macOS says the latter of zombies.
        os.killpg(leader.pid, number)


async def _exits(process: asyncio.subprocess.Process, seconds: float | None) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await process.wait()
    return process.returncode is not None


class _Tail:
    """A pipe that remembers its last bytes.

    With asyncio's own pipes, `wait` would last as long as any grandchild held them.
    """

    def __init__(self, keep: int) -> None:
        self._loop = asyncio.get_running_loop()
        self._keep = keep
        self._bytes = b""
        self.cut = False
        self.ended: asyncio.Future[None] = self._loop.create_future()

    def __enter__(self) -> "_Tail":
        self._source, sink = os.pipe()
        self.sink = os.fdopen(sink, "wb")
        self._loop.add_reader(self._source, self._read)
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.remove_reader(self._source)
        os.close(self._source)
        self.sink.close()

    def _read(self) -> None:
        if chunk := os.read(self._source, 1 << 16):
            self.cut |= len(self._bytes) + len(chunk) > self._keep
            self._bytes = (self._bytes + chunk)[-self._keep - 3 :]  # With all of a cut character.
        else:
            self._loop.remove_reader(self._source)
            self.ended.set_result(None)

    def text(self) -> str:
        return self._bytes.decode(errors="replace").encode()[-self._keep :].decode(errors="ignore")
