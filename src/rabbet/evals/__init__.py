"""Evals: run an agent or a flow on a suite of cases, grade the outputs, and report the results."""

from rabbet.evals import metrics
from rabbet.evals.cases import Case
from rabbet.evals.errors import EvalError
from rabbet.evals.files.lookup import load_suite
from rabbet.evals.metrics import Grade, Metric, Trial
from rabbet.evals.reports import html_report, json_report, junit_report
from rabbet.evals.results import Report
from rabbet.evals.suite import Suite

__all__ = [
    "Case",
    "EvalError",
    "Grade",
    "Metric",
    "Report",
    "Suite",
    "Trial",
    "html_report",
    "json_report",
    "junit_report",
    "load_suite",
    "metrics",
]
