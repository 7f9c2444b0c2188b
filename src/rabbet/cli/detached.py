"""How the dashboard answers, resumes and stops runs: each goes on in a process of its own.

So it outlives the dashboard, and its tools run in its working tree, as from the command line.
"""

import asyncio
import os
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from rabbet.durable.facts import Resumed
from rabbet.errors import Refused
from rabbet.runtime.answers import Answer, record_answer
from rabbet.runtime.stopping import stop
from rabbet.runtime.takeover import StoredRun
from rabbet.store import Store

_POLL_SECONDS = 0.05
_START_SECONDS = 60
_LONGEST_REFUSAL = 4000


class DetachedControl:
    def __init__(self, store: Store) -> None:
        self._store = store
        # A path, since the environment's may be relative. A URL stays there, with its password.
        self._path = None if "://" in store.target else store.target

    async def answer(self, run: str, wait: str, value: str | bool) -> None:
        if not any(each.wait.id == wait for each in await self._store.waits(run)):
            raise Refused(f"run {run} does not wait for this any more: it was answered, or is over")
        # Shielded, so that closing the page cannot leave a run answered and not resumed.
        await asyncio.shield(self._answer(run, Answer(value, wait)))

    async def _answer(self, run: str, answer: Answer) -> None:
        await record_answer((await StoredRun.find(self._store, run)).program(), answer)
        if not await self._is_idle(run):
            return  # The process that is running it will find the answer.
        try:
            await self._start_process(run, "--unless-over")
        except Refused as refusal:
            if await self._is_idle(run):
                raise Refused(f"Your answer is kept, but the run cannot go on: {refusal}") from None

    async def resume(self, run: str) -> None:
        """Returns once the new process has taken the run up."""
        await self._start_process(run)

    async def _start_process(self, run: str, *flags: str) -> None:
        options = (await StoredRun.find(self._store, run)).options
        entries = await self._store.read_keys(run, [""])
        if (status := (await self._store.summary(run)).status) in ("running", "done"):
            raise Refused(f"run {run} is {status}, so there is nothing to resume")
        # On Temporal the workers run the tools, so the folder of the launch need not be here.
        tree = options.tree if Path(options.tree).is_dir() else None
        if not (tree or options.temporal):
            raise Refused(f"run {run} works in {options.tree}, which is no folder on this machine")
        # A file, since a pipe would break with the dashboard.
        with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as said:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "rabbet", "resume", *flags, "--", run],
                cwd=tree,
                env=os.environ | ({"RABBET_STORE": self._path} if self._path else {}),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=said,
                start_new_session=True,
            )
            threading.Thread(target=process.wait, daemon=True).start()
            if not await self._takes_up(process, run, after=entries[-1].seq):
                said.seek(0)
                raise Refused(said.read()[-_LONGEST_REFUSAL:].strip().removeprefix("rabbet: "))

    async def stop(self, run: str) -> None:
        await asyncio.shield(stop(run, store=self._path))

    async def _is_idle(self, run: str) -> bool:
        return (await self._store.summary(run)).status in ("waiting", "interrupted")

    async def _takes_up(self, process: subprocess.Popen[bytes], run: str, after: int) -> bool:
        for _ in range(int(_START_SECONDS / _POLL_SECONDS)):
            status = process.returncode
            if any(isinstance(each.fact, Resumed) for each in await self._store.read(run, after)):
                return True
            if status is not None:
                return status == 0
            await asyncio.sleep(_POLL_SECONDS)
        raise Refused(
            f"process {process.pid} was started for run {run}, and has not yet taken it up"
        )
