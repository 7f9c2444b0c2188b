"""Suites and case tables, read from files."""
