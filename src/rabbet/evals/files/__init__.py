"""Reads suites from YAML and Python files, and cases from CSV and JSON Lines files."""
