"""`Context`: what a tool is told about the run that calls it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic

from rabbet.sandbox import Sandbox

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    Deps = TypeVar("Deps", default=Any)
else:
    from typing import TypeVar

    Deps = TypeVar("Deps")


@dataclass(frozen=True, slots=True)
class Context(Generic[Deps]):
    """A tool gets this through a parameter annotated `Context`, which the model never sees."""

    deps: Deps
    """Whatever the application passed to the run as `deps`."""
    run_id: str
    """The id of the run that makes the call."""
    idempotency_key: str
    """A key that is unique to this call, and the same if the call is made again after a crash."""
    tree: Path = field(default_factory=Path.cwd)
    """The working tree: the folder in which the tool should read and write files."""
    # Left out of the hash, so that a tool under `lru_cache` can still take a context.
    tags: Mapping[str, str] = field(default_factory=dict, hash=False)
    """The run's tags, such as its user or tenant."""
    sandbox: Sandbox | None = None
    """The sandbox in force. It confines `bash`, and not a tool's own Python code."""
    _on_progress: Callable[[str], None] | None = field(default=None, compare=False, repr=False)

    def progress(self, message: str) -> None:
        """Tell the readers of a partial stream how the call is going. Nothing is stored.

        Args:
            message: A few words, such as "3 of 10 pages read".
        """
        if self._on_progress:
            self._on_progress(str(message))
