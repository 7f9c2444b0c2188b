"""Seeing a run through from the command line: its progress, its questions and its result."""

import sys
from collections.abc import Coroutine
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, Literal

from rabbet.cli.asking import TerminalAsker
from rabbet.cli.options import Ask
from rabbet.cli.outcome import report
from rabbet.cli.output import Status, say, show_json
from rabbet.cli.progress import progress
from rabbet.cli.watching import events_to, until_interrupted
from rabbet.runtime import Run
from rabbet.runtime.people import Asker
from rabbet.runtime.takeover import stored_run
from rabbet.store import open_store


class Attending:
    def __init__(self, events: Path | None, as_json: bool) -> None:
        self._events = events
        self._as_json = as_json
        self._progress = progress()
        self._ask = TerminalAsker(self._progress.quiet).ask

    @property
    def terminal(self) -> Asker | None:
        """The person at the terminal, if there is one."""
        return self._ask if sys.stdin and sys.stdin.isatty() and sys.stderr.isatty() else None

    def asker(self, mode: Ask | None) -> Asker | Literal["park", "default"]:
        if mode is None:
            return self.terminal or "default"
        return self._ask if mode == "prompt" else mode

    def see(self, work: Coroutine[Any, Any, Run]) -> Status:
        try:
            # A tool's `print` is progress, and must not spoil the result on stdout.
            with events_to(self._events), self._progress.shown(), redirect_stdout(sys.stderr):
                run = until_interrupted(work)
        except KeyboardInterrupt:
            if run_id := self._progress.run:
                say(f"Interrupted. Go on with: rabbet resume {run_id}")
                if self._as_json:
                    show_json(until_interrupted(stored_run(open_store(), run_id)).to_dict())
            return Status.INTERRUPTED
        finally:
            work.close()
        return report(run, self._as_json)
