"""The one refusal of this package. A suite's file has faults instead, as a flow's does."""

from rabbet.errors import RabbetError


class EvalError(RabbetError, ValueError):
    """A suite cannot be run as asked. No model was called."""
