"""From a flow that has been read to one with nothing left to refuse."""

from rabbet.flow.check.checker import Checker, check_snapshot, snapshot_agent
from rabbet.flow.check.library import BUILTIN_TOOLS, Library, Missing

__all__ = ["BUILTIN_TOOLS", "Checker", "Library", "Missing", "check_snapshot", "snapshot_agent"]
