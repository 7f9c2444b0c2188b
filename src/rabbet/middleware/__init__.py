"""Middleware that comes with Rabbet."""

from typing import TYPE_CHECKING

from rabbet.lazy import lazy_names

if TYPE_CHECKING:
    from rabbet.middleware.guard import Guard, Verdict
    from rabbet.middleware.redact import Redact
    from rabbet.middleware.tool_limit import ToolLimit

__all__ = ["Guard", "Redact", "ToolLimit", "Verdict"]

__getattr__ = lazy_names(
    __name__, {"guard": ("Guard", "Verdict"), "redact": ("Redact",), "tool_limit": ("ToolLimit",)}
)
