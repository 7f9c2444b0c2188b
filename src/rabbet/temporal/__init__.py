"""Runs on Temporal: `Temporal` is the engine that launches them, and `serve` is a worker."""

try:
    import temporalio  # noqa: F401
except ImportError as error:
    raise ImportError(
        'Temporal needs the `temporal` extra: run pip install ".[temporal]" in your clone of Rabbet'
    ) from error

from rabbet.temporal.client.engine import Temporal
from rabbet.temporal.serving import serve

__all__ = ["Temporal", "serve"]
