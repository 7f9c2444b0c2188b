"""Writes reports as HTML, JSON or JUnit XML, from one `Report` or from one for each model."""

from rabbet.evals.reports.document import json_report
from rabbet.evals.reports.junit import junit_report
from rabbet.evals.reports.page import html_report

__all__ = ["html_report", "json_report", "junit_report"]
