"""Parses, type-checks and evaluates conditions and other expressions, which are a part of CEL."""

from rabbet.flow.conditions.condition import Condition, compile_condition
from rabbet.flow.conditions.errors import ConditionFailed, InvalidCondition, Problem
from rabbet.flow.conditions.kinds import FREE_STRING
from rabbet.flow.conditions.tokens import RESERVED_WORDS

__all__ = [
    "FREE_STRING",
    "RESERVED_WORDS",
    "Condition",
    "ConditionFailed",
    "InvalidCondition",
    "Problem",
    "compile_condition",
]
