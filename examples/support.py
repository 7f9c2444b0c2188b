"""A support chat: triage, a refund that needs a yes, redaction, memory and a long conversation.

python examples/support.py "I want my money back for order 17."    # run it again to go on
rabbet answer RUN yes                                              # when it waits for a refund
rabbet serve examples/support.py:support                           # the same agent, for a front end
"""

import sys
from pathlib import Path

from rabbet import Agent, Compact, Context, Memory, tool
from rabbet.middleware import Redact, ToolLimit

ORDERS = {17: {"item": "oak lamp", "cents": 4500}, 18: {"item": "brass hinge", "cents": 450}}

memory = Memory(scope="user")


@tool(idempotent=True)
def find_order(order: int) -> dict:
    """Look an order up."""
    return ORDERS[order]


@tool(needs_approval=True)
def refund(order: int, context: Context) -> str:
    """Pay an order's price back to the customer."""
    with Path("refunds.txt").open("a") as refunds:
        print(f"order {order} to {context.tags.get('user')}", file=refunds)
    return f"Refunded {ORDERS[order]['cents']} cents."


billing = Agent(
    "billing",
    "You handle refunds. Look the order up first, and `recall` how the customer likes to be told.",
    description="Handles orders, charges and refunds.",
    tools=[find_order, refund, memory.recall],
)

support = Agent(
    "support",
    "You greet customers. `remember` what they say they prefer, and hand money matters to billing.",
    tools=[memory],
    handoffs=[billing],
    middleware=[Redact("card"), ToolLimit(refund, 1)],
    compact=Compact(above=6000),
)
billing.handoffs.append(support)

if __name__ == "__main__":
    run = support.run_sync(sys.argv[1], conversation="c-1", tags={"user": "u1"}, ask="park")
    for wait in run.waiting:
        print(f"May {wait.tool} run with {wait.args}? rabbet answer {run.id} yes")
    if not run.waiting:
        print(run.output if run.ok else run.error)
