"""What an agent can call: the `Tool` interface, Python functions as tools, and `submit`."""

from rabbet.tools.client import client_tool
from rabbet.tools.decorator import as_tool, tool
from rabbet.tools.function import FunctionTool
from rabbet.tools.submit import SUBMIT_TOOL, Submission, SubmitTool, submission, submit_tool
from rabbet.tools.tool import Context, OutcomeUnknown, Tool, ToolError, Toolset

__all__ = [
    "SUBMIT_TOOL",
    "Context",
    "FunctionTool",
    "OutcomeUnknown",
    "Submission",
    "SubmitTool",
    "Tool",
    "ToolError",
    "Toolset",
    "as_tool",
    "client_tool",
    "submission",
    "submit_tool",
    "tool",
]
