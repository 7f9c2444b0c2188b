"""Running a program in the foreground: its progress, its questions and its result."""

import os
import stat
import sys
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any, Literal, TypeVar

from rabbet.cli.errors import UsageError
from rabbet.cli.interrupts import events_to, until_interrupted
from rabbet.cli.options import Ask
from rabbet.cli.questions import TerminalAsker
from rabbet.cli.render.outcome import report, show_dry_run
from rabbet.cli.render.output import Status, say, show_json
from rabbet.cli.render.progress import Progress
from rabbet.durable.call_results import explain
from rabbet.durable.facts import Options
from rabbet.durable.questions import Asker
from rabbet.runtime import Flow, Run, Workflow
from rabbet.runtime.deps import deps_for, load_deps
from rabbet.runtime.takeover import StoredRun, stored_run
from rabbet.store import open_store

T = TypeVar("T")


class Foreground:
    def __init__(self, events: Path | None, as_json: bool, deps: str | None) -> None:
        self._deps = None if deps is None else load_deps(deps)
        self._events = events and events.absolute()
        self._as_json = as_json
        self._progress = _progress()
        self._ask = TerminalAsker(self._progress.quiet).ask

    def asker(self, mode: Ask | None) -> Asker | Literal["park", "default"]:
        """The `ask` option of a new run."""
        mode = mode or ("prompt" if _stdin_is_a_terminal() and sys.stderr.isatty() else "default")
        return self._ask if mode == "prompt" else mode

    def asker_again(
        self, options: Options, mode: Ask | None = None
    ) -> Asker | Literal["park", "default"] | None:
        """The `ask` option of a resume or a rerun: `mode`, or else as the run asked before.

        With no stdin, as from the dashboard, a run that prompted parks.
        """
        if mode:
            return self.asker(mode)
        is_piped = sys.stdin and not stat.S_ISCHR(os.fstat(0).st_mode)
        return (
            self._ask if options.ask == "prompt" and (is_piped or _stdin_is_a_terminal()) else None
        )

    def perform(self, start: Callable[..., Awaitable[T]], tags: Mapping[str, str]) -> T:
        """`start` is given the keyword `deps`, which are made from the tags on the run's loop."""

        async def with_deps() -> T:
            try:
                deps = await deps_for(self._deps, tags)
            except Exception as error:
                why = f"the function of --deps failed, so nothing was done: {explain(error)}"
                raise UsageError(why) from None
            return await start(deps=deps)

        work = with_deps()
        try:
            with events_to(self._events), _stdout_to_stderr():
                return until_interrupted(work)
        finally:
            work.close()

    def drive(self, start: Callable[..., Awaitable[Run]], tags: Mapping[str, str]) -> Status:
        """Perform one run, and show its progress and its result."""
        try:
            with self._progress.shown():
                run = self.perform(start, tags)
        except KeyboardInterrupt:
            if run_id := self._progress.run:
                say(f"Interrupted. Go on with: rabbet resume {run_id}")
                if self._as_json:
                    show_json(until_interrupted(stored_run(open_store(), run_id)).to_dict())
            return Status.INTERRUPTED
        return report(run, self._as_json)


def dry_run_flow(
    program: object, input: Any, script: Path | None, events: Path | None, as_json: bool
) -> Status:
    if not isinstance(program, Flow | Workflow):
        raise UsageError(
            "--dry-run is not for agents: to test an agent with no model, use ScriptedModel"
        )
    with events_to(events):
        run = program.dry_run(input, script=script)
    show_dry_run(run, prompts=script is None)
    return report(run, as_json)


def go_to_run(run: str) -> StoredRun:
    """Find a stored run. Its tree becomes the working directory, as its tools expect."""
    store = open_store()
    stored = until_interrupted(StoredRun.find(store, run))
    if Path(stored.options.tree).is_dir():
        if "://" not in store.target:
            os.environ["RABBET_STORE"] = store.target  # It may have been a relative path.
        os.chdir(stored.options.tree)
    return stored


def _progress() -> Progress:
    if not sys.stderr.isatty():
        return Progress()
    from rabbet.cli.render.live_tree import LiveTree  # It loads rich, which only a terminal needs.

    return LiveTree()


def _stdin_is_a_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


@contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """What tools and their children print is progress, and must not spoil the result."""
    sys.stdout.flush()
    stdout = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(stdout, 1)
        os.close(stdout)
