"""What the store needs of a database. All SQL outside the two adapters runs on both."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol, TypeVar

from rabbet.errors import StoreError

T = TypeVar("T")


class Connection(Protocol):
    def execute(self, sql: str, values: Sequence[Any] = ()) -> list[Any]:
        """Run one statement, with `?` for each value, and give its rows."""

    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None: ...

    def lock(self, names: Iterable[str]) -> None:
        """Keep other writers of these names out until the transaction ends."""

    def now(self) -> float:
        """The time on the one clock that all users of the database share."""

    def read(self, work: "Work[T]") -> T:
        """Do `work` on one snapshot."""

    def write(self, work: "Work[T]", tries: "Tries") -> T:
        """Do `work` in one transaction, unless an earlier try turns out to have committed."""

    def compact(self) -> None:
        """Give back the space of deleted rows."""

    def close(self) -> None: ...


Work = Callable[[Connection], T]


class Tries:
    """What the tries of one write remember, for an adapter whose commit can end in doubt."""

    receipt: int | None = None
    result: Any = None


class Database(Protocol):
    target: str
    """Where it is, with no password."""
    errors: tuple[type[Exception], ...]
    """What its driver raises."""
    pauses: Sequence[float]
    """Seconds before each new try of work that failed for a reason that may pass."""

    def connect(self) -> Connection:
        """Open it, refusing what is not a store, and bring its tables up to date."""

    def may_pass(self, error: Exception) -> bool: ...

    def explain(self, error: Exception) -> StoreError: ...

    def replaced(self) -> bool:
        """Whether the target now names something other than what was opened."""


def marks(values: Sequence[Any]) -> str:
    """The inside of `IN (...)` or `VALUES (...)`."""
    return ", ".join("?" * len(values))
