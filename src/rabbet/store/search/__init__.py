"""Searching runs: which text is found, and how it gets into the index."""
