"""What decides whether a case passed. Each is used like a function, hence the lower-case names."""

from rabbet.evals.metrics.conduct import max_time, max_tokens, max_usd, tools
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
