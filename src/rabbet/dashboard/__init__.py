"""The dashboard: web pages over a store, rendered on the server and updated as it changes."""

from rabbet.dashboard.server import create_app, serving

__all__ = ["create_app", "serving"]
