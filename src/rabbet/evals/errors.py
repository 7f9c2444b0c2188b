"""The one refusal of this package. A suite's file has faults instead, as a flow's does."""


class EvalError(ValueError):
    """A suite cannot be run as asked. No model was called."""
