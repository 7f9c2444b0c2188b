"""The order of a table's rows, which the reader chooses by its headings and the URL keeps."""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, TypeVar

from starlette.requests import Request

from rabbet.dashboard import query
from rabbet.dashboard.links import same_page

T = TypeVar("T")

Keys = Mapping[str, Callable[[T], Any]]
"""For each column, what a row is sorted by. Rows for which that is None come last."""


class Sorting:
    """`order` is a column's name, after a `-` if the greatest comes first."""

    def __init__(
        self, request: Request, parameter: str, columns: Collection[str], default: str
    ) -> None:
        self._request, self._parameter = request, parameter
        allowed = [sign + column for column in columns for sign in ("", "-")]
        self.order = query.choice(request, parameter, allowed) or default

    def direction(self, column: str) -> str | None:
        return {column: "ascending", f"-{column}": "descending"}.get(self.order)

    def href(self, column: str, is_number: bool) -> str:
        """A first click puts the greatest number first, or the first word. A second reverses."""
        first, second = (f"-{column}", column) if is_number else (column, f"-{column}")
        order = second if self.order == first else first
        return same_page(self._request, **{self._parameter: order, "skip": None, "before": None})

    def rows(self, rows: Iterable[T], keys: Keys[T]) -> list[T]:
        """With no order, the rows stay as they are."""
        if not self.order:
            return list(rows)
        key, rows = keys[self.order.removeprefix("-")], list(rows)
        known = [row for row in rows if key(row) is not None]
        known.sort(key=key, reverse=self.order.startswith("-"))
        return known + [row for row in rows if key(row) is None]
