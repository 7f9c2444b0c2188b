"""The interface that SQLite and PostgreSQL implement. SQL elsewhere must run on both."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol, TypeVar

from rabbet.errors import StoreError

T = TypeVar("T")


Passage = tuple[str, str, str]
"""A run's id, some of its text, and that text's grams."""


class TextIndex(Protocol):
    def add(self, db: "Connection", passages: Sequence[Passage]) -> None: ...

    def remove(self, db: "Connection", runs: Sequence[str]) -> None: ...

    each_candidate: str
    """A query that streams a row for each candidate. It takes the value that `candidates` gives."""

    def candidates(self, phrase: str) -> tuple[str, str]:
        """A condition on `passages` that holds for all that have the phrase, and its value."""


class Connection(Protocol):
    text_index: TextIndex

    def execute(self, sql: str, values: Sequence[Any] = ()) -> list[Any]:
        """Run one statement, with `?` for each value, and give its rows."""

    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None: ...

    def lock(self, names: Iterable[str]) -> None:
        """Keep other writers of these names out until the transaction ends."""

    def now(self) -> float:
        """The time on the one clock that all users of the database share."""

    def version(self) -> object:
        """A value that changes whenever another connection commits. It is cheap to get."""

    def read(self, work: "Work[T]") -> T:
        """Do `work` on one snapshot."""

    def write(self, work: "Work[T]", state: "WriteState") -> T:
        """Do `work` in one transaction, unless an earlier attempt turns out to have committed."""

    def compact(self) -> None:
        """Give back the space of deleted rows."""

    def scrub(self) -> None:
        """Leave as little of deleted rows on the disk as the database allows."""

    def close(self) -> None: ...


Work = Callable[[Connection], T]


class WriteState:
    """Kept across the retries of one write, to tell whether an earlier attempt committed."""

    receipt: int | None = None
    result: Any = None


class Database(Protocol):
    target: str
    """The path or URL, without any password."""
    errors: tuple[type[Exception], ...]
    """The exceptions that its driver raises."""
    pauses: Sequence[float]
    """Seconds to wait before each retry after a transient error."""

    def connect(self) -> Connection:
        """Open it, refusing what is not a store, and bring its tables up to date."""

    def is_transient(self, error: Exception) -> bool: ...

    def explain(self, error: Exception) -> StoreError: ...

    def replaced(self) -> bool:
        """Whether the target now names something other than what was opened."""


def marks(values: Sequence[Any]) -> str:
    """One `?` placeholder for each value, for `IN (...)` or `VALUES (...)`."""
    return ", ".join("?" * len(values))
