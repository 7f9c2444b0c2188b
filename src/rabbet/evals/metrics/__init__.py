"""The metrics, which decide whether a case passed.

Most are classes, but they are called like functions and so have lower-case names.
"""

from rabbet.evals.metrics.behaviour import max_time, max_tokens, max_usd, tools
from rabbet.evals.metrics.graded import judge, semantic
from rabbet.evals.metrics.metric import Grade, Metric, Trial, all_of, any_of, function
from rabbet.evals.metrics.output import condition, contains, exact, fields, regex

__all__ = [
    "Grade",
    "Metric",
    "Trial",
    "all_of",
    "any_of",
    "condition",
    "contains",
    "exact",
    "fields",
    "function",
    "judge",
    "max_time",
    "max_tokens",
    "max_usd",
    "regex",
    "semantic",
    "tools",
]
