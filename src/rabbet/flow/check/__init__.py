"""Resolves the names and types in a parsed flow, and builds the checked flow that is run.

Start at `checker`, which takes each flow after those that it calls and hands it to `builder`. The
builder gets types from `outputs`, resolves addresses and expressions with `references`, and looks
up agents, tools and flows with `dependencies`. `agents` checks agent files, and `library` is the
source of all files.
"""

from rabbet.flow.check.checker import Checker, check_snapshot, snapshot_agent
from rabbet.flow.check.library import BUILTIN_TOOLS, Library, Missing

__all__ = ["BUILTIN_TOOLS", "Checker", "Library", "Missing", "check_snapshot", "snapshot_agent"]
