"""Agents, flows and workflows behind HTTP: an API of runs, and the protocols of chat clients."""

from rabbet.server.app import App, create_app

__all__ = ["App", "create_app"]
