"""The `Tool` interface, and what a call is told about its run."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic

from rabbet.errors import RabbetError
from rabbet.models.model import ToolSpec

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    Deps = TypeVar("Deps", default=Any)
else:
    from typing import TypeVar

    Deps = TypeVar("Deps")


class ToolError(RabbetError):
    """Raise it in a tool to tell the model, in exactly these words, why the call failed."""


@dataclass(frozen=True, slots=True)
class Context(Generic[Deps]):
    """A tool gets this through a parameter annotated `Context`, which the model never sees."""

    deps: Deps
    run_id: str
    idempotency_key: str
    """Unique to this call, and the same if the call is made again after a crash."""
    tree: Path = field(default_factory=Path.cwd)
    """The working tree."""


class Tool(ABC):
    spec: ToolSpec
    idempotent = False
    """Whether it is safe to run again a call that a crash cut off."""
    needs_approval = False
    exclusive = False
    """Whether it runs alone, after the earlier calls of its reply and before the later ones."""

    @property
    def name(self) -> str:
        return self.spec.name

    def check(self, args: dict[str, Any]) -> None:  # noqa: B027
        """Raise `ToolError` for arguments that `call` would refuse, to spare an approver them."""

    @abstractmethod
    async def call(self, args: dict[str, Any], context: Context[Any]) -> Any:
        """Return text or JSON data. Any exception becomes an error result for the model."""


class Toolset(ABC):
    """Tools that exist only while something is open, such as a connection to an MCP server."""

    @abstractmethod
    def open(self) -> AbstractAsyncContextManager[Sequence[Tool]]: ...
