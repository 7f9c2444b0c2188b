"""An agent that waits for your yes with no process running. It needs no API key.

python examples/parked_approval.py    # ends at the approval, and prints the next command
rabbet answer RUN yes                 # in any shell, at any later time
"""

from pathlib import Path

from rabbet import Agent, Settings, tool


@tool(needs_approval=True)
def refund(order: int) -> str:
    """Refund an order."""
    with Path("refunds.txt").open("a") as refunds:
        print(f"order {order}", file=refunds)
    return f"Order {order} was refunded."


# `rabbet answer` imports this file, and finds the agent by this name.
support = Agent(
    "support",
    "Call `refund` once for the customer's order. Then tell the customer that it is done.",
    tools=[refund],
    settings=Settings(temperature=0),
)

if __name__ == "__main__":
    run = support.run_sync("Refund order 17.", ask="park")
    for wait in run.waiting:
        print(f"May {wait.tool} run with {wait.args}? rabbet answer {run.id} yes")
    if not run.waiting:
        print(run.output if run.ok else run.error)
