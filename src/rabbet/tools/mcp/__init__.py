"""Using an MCP server's tools in an agent. The MCP SDK is imported at the first connection."""

from rabbet.tools.mcp.server import McpServer

__all__ = ["McpServer"]
