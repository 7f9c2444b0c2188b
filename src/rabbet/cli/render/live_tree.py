"""The tree of visits that a terminal redraws while a run goes on."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Group
from rich.live import Live
from rich.text import Text

from rabbet.cli.render.progress import Progress, Row
from rabbet.models.embedded.progress import stderr_console
from rabbet.values.display import visible

_MOST_LINES_KEPT = 200


class LiveTree(Progress):
    def __init__(self) -> None:
        super().__init__()
        self._inside: dict[str, list[str]] = {"": []}
        self._console = stderr_console()
        self._live = Live(
            console=self._console,
            get_renderable=self._screenful,
            transient=True,
            redirect_stdout=False,
        )

    def started(self, path: str) -> None:
        if path not in self._inside:
            self._inside[path] = []
            self._inside[["", *self.around(path)][-1]].append(path)

    def ended(self, path: str, row: Row) -> None:
        self.started(path)  # In a large map, a visit is shown only once it has failed.

    def counted(self, path: str, row: Row) -> None:
        pass

    @contextmanager
    def quiet(self) -> Iterator[None]:
        self._live.stop()
        try:
            yield
        finally:
            self._live.start()

    @contextmanager
    def shown(self) -> Iterator[None]:
        try:
            with self._live, super().shown():
                yield
        finally:
            if self.rows:
                self._console.print(self._tree(_MOST_LINES_KEPT))

    def _screenful(self) -> Group:
        return self._tree(max(self._console.height - 4, 4))

    def _tree(self, most: int) -> Group:
        """If not all fit, the oldest visits that went well are left out."""
        rows = list(self._in_order(""))
        spare = [row for row in rows if row.ended and not row.failure][: max(len(rows) - most, 0)]
        left_out = set(map(id, spare))
        kept = [row for row in rows if id(row) not in left_out][:most]
        more = [Text(f"… and {len(rows) - len(kept):,} more", "dim")] if kept != rows else []
        return Group(*map(_line, kept), *more)

    def _in_order(self, path: str) -> Iterator[Row]:
        for inner in tuple(self._inside[path]):  # A copy: this runs on the display's thread.
            yield self.rows[inner]
            yield from self._in_order(inner)


def _line(row: Row) -> Text:
    mark = ("●", "yellow") if not row.ended else ("✗", "red") if row.failure else ("✓", "green")
    parts = ("  " * row.depth, mark, f" {visible(row.label)}  ", (row.figures, "dim"))
    return Text.assemble(*parts, (f"  {row.failure}", "red"), no_wrap=True, overflow="ellipsis")
