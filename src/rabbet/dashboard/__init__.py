"""The dashboard: pages over a store, drawn on the server and kept live by server-sent events."""

from rabbet.dashboard.server import serving

__all__ = ["serving"]
