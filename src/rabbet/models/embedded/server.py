"""Starts each model's worker process once, for all threads and event loops.

llama.cpp gets a process of its own because it cannot be interrupted while it loads, writes to
stderr and aborts on a damaged file. None of that should happen to the program that uses it.
"""

import asyncio
import atexit
import os
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import Future
from importlib.util import find_spec
from pathlib import Path

import msgspec

from rabbet.models.embedded.notices import BytesDone, Failed, Listening, Notice, Purpose, Stage
from rabbet.models.embedded.progress import StageDisplay
from rabbet.models.embedded.source import Repo
from rabbet.models.model import ModelError, ModelUnavailable

_ENVIRONMENT = {"HF_HUB_DISABLE_TELEMETRY": "1", "OMP_WAIT_POLICY": "PASSIVE"}


def require_extra() -> None:
    if not all(find_spec(module) for module in ("xllamacpp", "gguf", "huggingface_hub")):
        raise ModelUnavailable(
            "the embedded model needs the `local` extra: "
            'run pip install ".[local]" in a clone of Rabbet, or name another model'
        )


async def serve(source: Repo | Path, purpose: Purpose) -> Listening:
    """Start the model's worker if need be, and return its address once it is ready.

    If the caller is cancelled, the model goes on loading for the next caller.
    """
    with _lock:
        worker = _workers.get((source, purpose))
        if worker is None or worker.ended:
            worker = _workers[source, purpose] = _Worker(source, purpose)
    return await asyncio.wrap_future(worker.listening)


class _Worker:
    def __init__(self, source: Repo | Path, purpose: Purpose) -> None:
        self.listening: Future[Listening] = Future()
        self.listening.set_running_or_notify_cancel()  # So that no one waiter can cancel it.
        self._source = source
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - `_follow` closes it.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.worker", purpose, str(source)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=os.environ | _ENVIRONMENT,
            start_new_session=True,  # Ctrl-C must not kill the worker, as we may survive it.
        )
        self._follower = threading.Thread(target=self._follow, name="rabbet-local", daemon=True)
        self._follower.start()

    @property
    def ended(self) -> bool:
        return self._process.poll() is not None

    def stop(self) -> None:
        self._process.kill()
        self._follower.join()

    def _follow(self) -> None:
        with self._log, self._process:
            try:
                listening = self._show_loading()
            except Exception as error:
                self._process.kill()
                self._process.wait()
                self.listening.set_exception(error)
            else:
                self.listening.set_result(listening)
                self._process.wait()

    def _show_loading(self) -> Listening:
        assert self._process.stdout
        display = StageDisplay()
        try:
            for line in self._process.stdout:
                match msgspec.json.decode(line, type=Notice):
                    case Stage() as stage:
                        display.begin(stage)
                    case BytesDone(size):
                        display.advance(size)
                    case Listening() as listening:
                        return listening
                    case Failed(reason):
                        raise ModelError(f"local/{self._source}: {reason}")
        finally:
            display.end()
        raise ModelError(f"local/{self._source}: llama.cpp could not load it ({self._cause()})")

    def _cause(self) -> str:
        status = self._process.wait()
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").splitlines()
        errors = [line.partition(" E ")[2] for line in lines if " E " in line]
        return next(iter(errors or lines[-1:]), f"exit status {status}; is there enough memory?")


_lock = threading.Lock()
_workers: dict[tuple[Repo | Path, Purpose], _Worker] = {}
os.register_at_fork(after_in_child=_workers.clear)


@atexit.register
def _stop_all() -> None:
    for worker in list(_workers.values()):
        worker.stop()
