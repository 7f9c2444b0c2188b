"""Teams of LLM agents with typed answers, checked flows and runs that survive a crash."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rabbet.events import observers

# Each name is imported on first use, so that a program pays only for the parts it runs.
_HOMES = {
    "events": ("observers",),
}

__all__ = ["observers"]


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"rabbet.{home}"), name)
    raise AttributeError(f"module 'rabbet' has no attribute {name!r}")
