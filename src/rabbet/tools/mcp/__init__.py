"""An MCP server's tools, for an agent. The SDK is imported at the first connection."""

from rabbet.tools.mcp.server import McpServer

__all__ = ["McpServer"]
