"""A batch's progress: a bar on a terminal, and a line now and then elsewhere."""

import shlex
import sys
import time
from typing import TYPE_CHECKING

from rabbet.batches.result import Batch
from rabbet.cli.render.output import say, spent
from rabbet.values.display import brief, counted

if TYPE_CHECKING:
    from rich.progress import Progress

LINE_SECONDS = 10
MOST_PROBLEMS = 20


class BatchProgress:
    def __init__(self) -> None:
        self._bar = _bar() if sys.stderr.isatty() else None
        self._began: float | None = None
        self._said = 0.0
        self._problems = 0
        self._notes: tuple[str, ...] = ()

    def __enter__(self) -> None:
        pass  # The bar starts with the first update, once the table has passed its checks.

    def __exit__(self, *_: object) -> None:
        if self._bar and self._began is not None:
            self._bar.stop()

    def update(self, batch: Batch) -> None:
        now = time.monotonic()
        if self._began is None:
            self._began = self._said = now
            say(f"batch {batch.name}: {counted(batch.rows, 'row')}, {batch.pending:,} to do")
            self._notes = batch.notes
            for note in batch.notes:
                say(note)
            if self._bar:
                self._bar.add_task("", total=batch.rows)
                self._bar.start()
        line, settled = progress_line(batch, now - self._began), batch.rows - batch.pending
        if self._bar:
            self._bar.update(self._bar.task_ids[0], completed=settled, description=line)
        elif now - self._said >= LINE_SECONDS:
            self._said = now
            say(line)

    def problem(self, message: str) -> None:
        self._problems += 1
        if self._problems <= MOST_PROBLEMS:
            say(brief(message, 300))
        elif self._problems == MOST_PROBLEMS + 1:
            say("More rows fail or wait. The output has them all.")

    def finish(self, batch: Batch) -> None:
        _say_summary(batch, batch.notes[len(self._notes) :])


def progress_line(batch: Batch, seconds: float) -> str:
    """The time left goes by the rows of this command, since the others took none of its time."""
    parts = [f"{batch.rows - batch.pending:,}/{batch.rows:,}", *_troubles(batch)]
    parts.append(spent(batch.spend))
    if batch.ran and batch.pending:
        minutes, rest = divmod(round(seconds / batch.ran * batch.pending), 60)
        parts.append(f"{minutes // 60}:{minutes % 60:02}:{rest:02} left")
    return ", ".join(parts)


def _say_summary(batch: Batch, notes: tuple[str, ...]) -> None:
    counts = [f"{batch.done:,} of {counted(batch.rows, 'row')} done", *_troubles(batch)]
    counts += [f"{batch.pending:,} left to do"] if batch.pending else []
    say(f"{', '.join(counts)} ({spent(batch.spend)} in all). The results are in {batch.out}.")
    for note in notes:
        say(note)
    if batch.sleeping:
        say(
            f"Waiting for a timer: {counted(batch.sleeping, 'row')}. The output says until when; "
            "give this command again then."
        )
    if people := batch.waiting - batch.sleeping:
        tag = shlex.quote(f"batch={batch.name}")
        say(
            f"Waiting for a person: {counted(people, 'row')}. The output has their runs and "
            f"questions, and `rabbet runs --tag {tag}` lists the batch. Answer each with "
            "`rabbet answer RUN VALUE` or in the dashboard, and give this command again."
        )
    if batch.failed:
        say("The same command tries the failed rows again.")


def _troubles(batch: Batch) -> list[str]:
    counts = {"failed": batch.failed, "waiting": batch.waiting}
    return [f"{count:,} {word}" for word, count in counts.items() if count]


def _bar() -> "Progress":
    from rich.progress import BarColumn, Progress, TextColumn

    from rabbet.models.embedded.progress import stderr_console

    columns = (BarColumn(20), TextColumn("{task.description}", markup=False))
    return Progress(*columns, console=stderr_console(), transient=True, redirect_stdout=False)
