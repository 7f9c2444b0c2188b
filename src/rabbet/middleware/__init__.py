"""Middleware that comes with Rabbet."""

from typing import TYPE_CHECKING

from rabbet.lazy import lazy_names

if TYPE_CHECKING:
    from rabbet.middleware.guard import Guard, Verdict
    from rabbet.middleware.redact import Redact
    from rabbet.middleware.tag_budget import TagBudget
    from rabbet.middleware.tool_limit import ToolLimit

__all__ = ["Guard", "Redact", "TagBudget", "ToolLimit", "Verdict"]

__getattr__ = lazy_names(
    __name__,
    {
        "guard": ("Guard", "Verdict"),
        "redact": ("Redact",),
        "tag_budget": ("TagBudget",),
        "tool_limit": ("ToolLimit",),
    },
)
