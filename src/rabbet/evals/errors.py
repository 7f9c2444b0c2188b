"""The error for a suite that cannot be run. Mistakes in a suite's file raise `FlowFaults`."""

from rabbet.errors import RabbetError


class EvalError(RabbetError, ValueError):
    """A suite cannot be run as asked. It is raised before any model is called."""
