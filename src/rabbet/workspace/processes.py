"""Running child processes with a timeout and bounded output, and killing them afterwards."""

import asyncio
import os
import signal
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import IO

from msgspec import Struct
from msgspec.structs import replace

from rabbet.errors import Refused
from rabbet.sandbox import Sandbox
from rabbet.workspace import visible
from rabbet.workspace.bubblewrap import confinement
from rabbet.workspace.environment import child_environment

REPORT_BYTES = 8000
_GRACE_SECONDS = 0.3

# The script is sent on stdin, since an argument has a size limit. BASH_SOURCE can be set only from
# the environment. Turning it back into an unexported array keeps it right in sourced files too.
_RUN_STDIN = 'export -n BASH_SOURCE; declare -a BASH_SOURCE; eval "$(cat)" </dev/null'

# This kills a process group when its own stdin closes, which happens when we die, even by SIGKILL.
_WATCHDOG = 'read _; kill -s KILL -- "-$0"'


class ScriptResult(Struct, frozen=True):
    """How a script or a program ended, and what it printed."""

    code: int
    """The exit status. After a signal it is 128 plus the signal's number, as in a shell."""
    output: str
    """The last part of stdout and stderr, interleaved."""
    timed_out: bool
    """Whether it was killed for running too long."""
    cut: bool = False
    """Whether the start of the output was dropped."""


async def run_script(
    text: str,
    tree: Path,
    timeout: float | None,
    *,
    name: str = "bash",
    keep: int = REPORT_BYTES,
    sandbox: Sandbox | None = None,
) -> ScriptResult:
    """Run a script with bash.

    Args:
        text: The script.
        tree: The folder to run it in.
        timeout: The seconds after which it is killed, or None for no limit.
        name: The file name that the script sees as `$0` and `BASH_SOURCE`.
        keep: How many bytes to keep from the end of its output.
        sandbox: What confines it, if anything.

    Raises:
        Refused: The sandbox cannot be had, so the script was not run.
    """
    script = text.removeprefix("\ufeff").replace("\r\n", "\n").encode(errors="replace")
    argv = ["bash", "-c", _RUN_STDIN, name]
    env = {"BASH_SOURCE": name}
    if sandbox is None:
        return await run_program(argv, tree, timeout, script, keep=keep, env=env)
    # Bubblewrap gets no more than the script, which can read its environment in /proc.
    env |= visible.environment(sandbox)
    async with confinement(sandbox, tree) as (wrapper, disarmed):
        ran = await _run([*wrapper, "--", *argv], tree, timeout, script, keep, env)
    if ran.code == 1 and ran.output.startswith("bwrap: "):
        raise Refused(f"the sandbox could not be set up: {ran.output.strip()}")
    notes = (f"\n[The sandbox allows no new .git, so it is now {path}.]" for path in disarmed[:10])
    return replace(ran, output=ran.output + "".join(notes))


async def run_program(
    argv: Sequence[str],
    folder: Path,
    timeout: float | None,
    stdin: bytes,
    *,
    keep: int = REPORT_BYTES,
    env: Mapping[str, str] | None = None,
) -> ScriptResult:
    """Run a program in a process group of its own, which is killed however the call ends.

    Args:
        argv: The program and its arguments.
        folder: The folder to run it in.
        timeout: The seconds after which it is killed, or None for no limit.
        stdin: All of its input.
        keep: How many bytes to keep from the end of its output.
        env: Variables to add to its environment, which is ours without providers' keys.
    """
    return await _run(argv, folder, timeout, stdin, keep, {**child_environment(), **(env or {})})


async def _run(
    argv: Sequence[str],
    folder: Path,
    timeout: float | None,
    stdin: bytes,
    keep: int,
    env: Mapping[str, str],
) -> ScriptResult:
    with tempfile.TemporaryFile() as source, _OutputTail(keep) as tail:
        source.write(stdin)
        source.seek(0)
        async with _process_group(argv, folder, env, source, tail.sink) as process:
            tail.sink.close()
            exited = await _exits(process, timeout)
            if exited:  # A `tee` in the background may still be writing.
                await asyncio.wait([tail.ended], timeout=_GRACE_SECONDS)
        await asyncio.wait([tail.ended], timeout=_GRACE_SECONDS)
        code = await process.wait()
        return ScriptResult(code if code >= 0 else 128 - code, tail.text(), not exited, tail.cut)


@asynccontextmanager
async def _process_group(
    argv: Sequence[str], folder: Path, env: Mapping[str, str], source: IO[bytes], sink: IO[bytes]
) -> AsyncIterator[asyncio.subprocess.Process]:
    starting = asyncio.ensure_future(
        asyncio.create_subprocess_exec(
            *argv,
            cwd=folder,
            env=env,
            stdin=source,
            stdout=sink,
            stderr=sink,
            start_new_session=True,
        )
    )
    watchdog = None
    try:
        # If the start were cancelled, asyncio would kill the first process and leave its children.
        process = await asyncio.shield(starting)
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
        if leader.returncode is None:  # SIGTERM comes first, so that git can remove its lock files.
            _signal_group(leader, signal.SIGTERM)
            await _exits(leader, _GRACE_SECONDS)
    finally:
        _signal_group(leader, signal.SIGKILL)
    await leader.wait()


def _signal_group(leader: asyncio.subprocess.Process, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):  # macOS raises the latter for zombies.
        os.killpg(leader.pid, number)


async def _exits(process: asyncio.subprocess.Process, seconds: float | None) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await process.wait()
    return process.returncode is not None


class _OutputTail:
    """A pipe that keeps only the last bytes written to it.

    With asyncio's own pipes, `wait` would not return while any grandchild process held them open.
    """

    def __init__(self, keep: int) -> None:
        self._loop = asyncio.get_running_loop()
        self._keep = keep
        self._bytes = b""
        self.cut = False
        self.ended: asyncio.Future[None] = self._loop.create_future()

    def __enter__(self) -> "_OutputTail":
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
            # Three more bytes keep a UTF-8 character whole if the cut falls inside it.
            self._bytes = (self._bytes + chunk)[-self._keep - 3 :]
        else:
            self._loop.remove_reader(self._source)
            self.ended.set_result(None)

    def text(self) -> str:
        return self._bytes.decode(errors="replace").encode()[-self._keep :].decode(errors="ignore")
