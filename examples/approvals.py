"""An agent that consults another, and pays only after your yes. One budget covers both.

RABBET_MODEL=anthropic/claude-sonnet-5 python examples/approvals.py
"""

import sys

from rabbet import Agent, AgentError, Budget, Context, tool
from rabbet.agent import ask_terminal


@tool(needs_approval=True)
def refund(cents: int, context: Context[str]) -> str:
    """Pay money back to the customer."""
    # The customer comes from `deps`, so the model cannot choose who is paid.
    print(f"Paid {cents} cents to {context.deps}.")
    return "paid"


policy = Agent(
    "policy",
    "Damaged goods are refunded in full within 30 days, and by half after that.",
    description="Says how much of a purchase may be refunded.",
)
support = Agent(
    "support",
    "Ask `policy` what is due, refund that, and tell the customer what you did.",
    tools=[policy, refund],
    approver=ask_terminal,
    budget=Budget(tokens=20_000),
)

if __name__ == "__main__":
    try:
        result = support.prompt_sync("The $40 lamp I got last week is cracked.", deps="c-17")
    except AgentError as error:
        sys.exit(f"{error.kind}: {error.message}")
    print(f"{result.text} ({result.tokens.total} tokens)")
