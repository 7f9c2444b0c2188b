"""Providers whose address, API and credentials depend on the model and on a cloud account."""
