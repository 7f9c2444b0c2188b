"""The wires: one module for each provider's HTTP API, imported when a model first needs it."""

from importlib import import_module

from rabbet.models.endpoint import Endpoint
from rabbet.models.wires.reader import Reader
from rabbet.models.wires.wire import Wire

__all__ = ["Reader", "Wire", "wire_for"]


def wire_for(endpoint: Endpoint, model: str) -> Wire:
    """Make the wire for the API that an endpoint speaks.

    Args:
        endpoint: The provider's address, key and settings.
        model: The model's name, without its provider.
    """
    name = endpoint.provider.wire
    module, title = str(name), name.title()
    if getattr(endpoint.provider, "cloud", None) == "vertex":
        module, title = "vertex", f"Vertex{title}"
    kind: type[Wire] = getattr(import_module(f"{__name__}.{module}"), f"{title}Wire")
    return kind(endpoint, model)
