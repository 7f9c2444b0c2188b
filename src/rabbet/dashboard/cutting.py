"""The name under which `site` imports `Truncator`."""

from rabbet.dashboard.truncation import Truncator

Cutter = Truncator
