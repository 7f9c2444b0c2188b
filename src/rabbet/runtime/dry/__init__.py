"""Dry runs: the real walker, with a script or made-up values in place of models and tools."""
