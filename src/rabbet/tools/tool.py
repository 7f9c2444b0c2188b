"""The `Tool` and `Toolset` interfaces, and the errors that a tool can raise."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from copy import deepcopy
from typing import Any

from rabbet.errors import RabbetError
from rabbet.models.model import ToolSpec
from rabbet.tools.approval import CallValues, NeedsApproval, ask_predicate
from rabbet.tools.context import Context

__all__ = ["Context", "OutcomeUnknown", "Tool", "ToolError", "Toolset"]


class ToolError(RabbetError):
    """Raise it in a tool to tell the model, in exactly these words, why the call failed."""


class OutcomeUnknown(ToolError):
    """The call may or may not have taken effect, as when a request was sent and got no answer."""


class Tool(ABC):
    """Something that a model can call. Subclass it for a tool that is not a Python function."""

    spec: ToolSpec
    """The name, description and JSON Schema that the model is shown."""
    idempotent = False
    """Whether it is safe to run again a call that a crash cut off."""
    needs_approval: NeedsApproval = False
    """Whether a person must allow each call, or a function of the arguments that says so."""
    exclusive = False
    """Whether it runs alone, after the earlier calls of its reply and before the later ones."""

    @property
    def name(self) -> str:
        """The name by which the model calls it."""
        return self.spec.name

    def check(self, args: dict[str, Any]) -> None:  # noqa: B027
        """Raise `ToolError` for arguments that `call` would refuse, before anyone approves them.

        Args:
            args: The call's arguments, as JSON data.
        """

    async def requires_approval(self, args: dict[str, Any], context: Context[Any]) -> bool:
        """Whether a person must allow this call.

        If `needs_approval` is a function that raises or returns `None`, the answer is yes.

        Args:
            args: The call's arguments, as JSON data.
            context: The context that the call would get.

        Raises:
            ToolError: The arguments are bad. A tool that never needs approval does not check
                them here, since `call` will.
        """
        rule = self.needs_approval
        if callable(rule):
            # The function gets a copy, so that it cannot change what is approved and run.
            return await ask_predicate(rule, self.name, self._values(deepcopy(args)), context)
        if rule:
            self.check(args)
        return bool(rule)

    def _values(self, args: dict[str, Any]) -> CallValues:
        """Check the arguments, and fill in those that were left out."""
        self.check(args)
        schemas = self.spec.parameters.get("properties", {})
        defaults = {
            n: s.get("default") if isinstance(s, dict) else None for n, s in schemas.items()
        }
        return CallValues(deepcopy(defaults) | args, {})

    @abstractmethod
    async def call(self, args: dict[str, Any], context: Context[Any]) -> Any:
        """Run the tool, and return text or JSON data.

        Any `Exception` becomes an error result for the model.

        Args:
            args: The call's arguments, as JSON data that has not been checked yet.
            context: The run's `deps`, working tree and tags, and the call's idempotency key.
        """


class Toolset(ABC):
    """Tools that exist only while something is open, such as a connection to an MCP server."""

    @abstractmethod
    def open(self) -> AbstractAsyncContextManager[Sequence[Tool]]:
        """Return a context manager that gives the tools. They work until it exits."""
