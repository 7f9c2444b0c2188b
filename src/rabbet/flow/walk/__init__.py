"""The walker: a synchronous state machine over a checked flow."""

from rabbet.durable.walk import Change, Ending, Entered, Left, Withdrawn
from rabbet.flow.walk.visits import Failed, Forgotten, Ok, Visit
from rabbet.flow.walk.walk import SEMANTICS, Walk

__all__ = [
    "SEMANTICS",
    "Change",
    "Ending",
    "Entered",
    "Failed",
    "Forgotten",
    "Left",
    "Ok",
    "Visit",
    "Walk",
    "Withdrawn",
]
