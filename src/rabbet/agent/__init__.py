"""Agents: the one loop, with approvals, budgets and conversations."""

from rabbet.agent.agent import Agent
from rabbet.agent.compaction import Compact
from rabbet.agent.conversations import Conversations, MemoryConversations
from rabbet.agent.middleware import Blocked, EndTurn, Middleware, ToolRequest, TryAgain
from rabbet.agent.result import AgentError, Result
from rabbet.durable.approvals import Approve, Approver, Deny, PendingCall, ask_terminal
from rabbet.durable.budget import Budget

__all__ = [
    "Agent",
    "AgentError",
    "Approve",
    "Approver",
    "Blocked",
    "Budget",
    "Compact",
    "Conversations",
    "Deny",
    "EndTurn",
    "MemoryConversations",
    "Middleware",
    "PendingCall",
    "Result",
    "ToolRequest",
    "TryAgain",
    "ask_terminal",
]
