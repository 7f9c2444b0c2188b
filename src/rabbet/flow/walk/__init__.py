"""The walker: a synchronous state machine over a checked flow."""

from rabbet.flow.walk.endings import Ending
from rabbet.flow.walk.machine import Change, Entered, Left, Withdrawn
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
