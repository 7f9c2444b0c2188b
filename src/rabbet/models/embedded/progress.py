"""Shows how a download or a conversion is going: a bar on a terminal, one line elsewhere."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING

from rabbet.models.embedded.notices import Stage

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress


@cache
def stderr_console() -> Console:
    """The shared stderr console. Draw other live displays on it, so that they do not overlap."""
    from rich.console import Console

    return Console(stderr=True)


class StageDisplay:
    """Shows one stage at a time."""

    def __init__(self) -> None:
        self._bar: Progress | None = None

    def begin(self, stage: Stage) -> None:
        from rich import filesize, progress

        self.end()
        console = stderr_console()
        size = f" ({filesize.decimal(stage.size)})" if stage.size else ""
        console.out(stage.title + size, highlight=False)
        if stage.size and console.is_interactive:
            self._bar = progress.Progress(
                progress.BarColumn(),
                progress.DownloadColumn(),
                progress.TimeRemainingColumn(),
                console=console,
                transient=True,
                redirect_stdout=False,
            )
            self._bar.add_task("", total=stage.size)
            self._bar.start()

    def advance(self, size: int) -> None:
        if self._bar:
            self._bar.advance(self._bar.task_ids[0], size)

    def end(self) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None
