"""An agent that calls a tool and gives a typed answer.

RABBET_MODEL=anthropic/claude-sonnet-5 python examples/typed_agent.py
"""

from pydantic import BaseModel, Field

from rabbet import Agent, ToolError, tool

PRICES = {"hinge": 450, "latch": 780, "handle": 1200}


class Line(BaseModel):
    item: str
    count: int = Field(gt=0)
    cents_each: int


class Quote(BaseModel):
    lines: list[Line]


@tool(idempotent=True)
def price(item: str) -> int:
    """The price of one item, in cents."""
    if item not in PRICES:
        raise ToolError(f"We have no {item}. We sell: {', '.join(PRICES)}.")
    return PRICES[item]


clerk = Agent("clerk", "Look up each price, then give a quote.", tools=[price], output=Quote)

if __name__ == "__main__":
    result = clerk.prompt_sync("Four hinges and a latch, please.")
    for line in result.output.lines:
        print(f"{line.count} x {line.item}: ${line.count * line.cents_each / 100:.2f}")
    print(f"{len(result.steps)} model calls, {result.tokens.total} tokens")
