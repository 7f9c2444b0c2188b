"""Rerun: a new run that takes over those visits of an earlier one that have not changed."""
