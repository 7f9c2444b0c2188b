"""How the dashboard answers, resumes and stops runs: each goes on in a process of its own.

So it outlives the dashboard, and its tools run in its working tree, as from the command line.
"""

import asyncio
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from rabbet.durable.facts import Resumed
from rabbet.errors import Refused
from rabbet.runtime.answers import Answer, AnswerKept, check_still_waits, record_answer
from rabbet.runtime.stopping import stop
from rabbet.runtime.takeover import StoredRun, check_deps
from rabbet.store import Store

_POLL_SECONDS = 0.05
_START_SECONDS = 60
_LONGEST_REFUSAL = 4000


class DetachedControl:
    def __init__(self, store: Store) -> None:
        self._store = store
        # A path, since the environment's may be relative. A URL stays there, with its password.
        self._path = None if "://" in store.target else store.target
        self._starting: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def answer(
        self,
        run: str,
        wait: str,
        value: str | bool,
        *,
        args: dict[str, Any] | None = None,
        reason: str | None = None,
        result: Any = None,
    ) -> None:
        await check_still_waits(self._store, run, wait)
        # Shielded, so that closing the page cannot leave a run answered and not resumed.
        await asyncio.shield(self._answer(run, Answer(value, wait, reason, result, args)))

    async def _answer(self, run: str, answer: Answer) -> None:
        await record_answer((await StoredRun.find(self._store, run)).program(), answer)
        # The process that an earlier answer has started will find this one too.
        async with self._starting.setdefault(run, asyncio.Lock()):
            if not await self._needs_process(run):
                return
            try:
                await self._start_process(run, "--unless-over")
            except Refused as refusal:
                if await self._needs_process(run):
                    raise AnswerKept(str(refusal)) from None

    async def check_resume(self, run: str) -> None:
        stored = await StoredRun.find(self._store, run)
        folder_of(stored)
        if not stored.options.temporal:  # There, the workers make them.
            check_deps(stored, None, "resume")

    async def resume(self, run: str) -> None:
        """Returns once the new process has taken the run up."""
        await self._start_process(run)

    async def _start_process(self, run: str, *flags: str) -> None:
        stored = await StoredRun.find(self._store, run)
        entries = await self._store.read_keys(run, [""])
        if (status := (await self._store.summary(run)).status) in ("running", "done"):
            raise Refused(f"run {run} is {status}, so there is nothing to resume")

        async def is_resumed() -> bool:
            later = await self._store.read(run, entries[-1].seq)
            return any(isinstance(each.fact, Resumed) for each in later)

        await self.spawn(["resume", *flags, "--", run], folder_of(stored), is_resumed)

    async def spawn(
        self,
        command: Sequence[str],
        folder: str | Path | None,
        has_run: Callable[[], Awaitable[bool]],
        stdin: bytes = b"",
    ) -> None:
        """Start `rabbet COMMAND`, and return once it has its run. Raises what it says otherwise."""
        # Files, since a pipe would break with the dashboard.
        with (
            tempfile.TemporaryFile() as given,
            tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as said,
        ):
            given.write(stdin)
            given.seek(0)
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "rabbet", *command],
                cwd=folder,
                env=os.environ | ({"RABBET_STORE": self._path} if self._path else {}),
                stdin=given,
                stdout=subprocess.DEVNULL,
                stderr=said,
                start_new_session=True,
            )
            threading.Thread(target=process.wait, daemon=True).start()
            if not await _takes_up(process, has_run):
                said.seek(0)
                raise Refused(said.read()[-_LONGEST_REFUSAL:].strip().removeprefix("rabbet: "))

    async def stop(self, run: str) -> None:
        await asyncio.shield(stop(run, store=self._path))

    async def _needs_process(self, run: str) -> bool:
        """Whether no process holds the run, and none has taken it up since its last answer."""
        due, _ = await self._store.prospects(run)
        return due is not None


async def _takes_up(
    process: subprocess.Popen[bytes], has_run: Callable[[], Awaitable[bool]]
) -> bool:
    for _ in range(int(_START_SECONDS / _POLL_SECONDS)):
        status = process.returncode
        if await has_run():
            return True
        if status is not None:
            return status == 0
        await asyncio.sleep(_POLL_SECONDS)
    raise Refused(f"process {process.pid} was started for the run, and has not yet taken it up")


def folder_of(stored: StoredRun) -> str | None:
    """On Temporal the workers run the tools, so the folder of the launch need not be here."""
    tree = stored.options.tree
    if Path(tree).is_dir():
        return tree
    if stored.options.temporal:
        return None
    raise Refused(f"run {stored.id} works in {tree}, which is no folder on this machine")
