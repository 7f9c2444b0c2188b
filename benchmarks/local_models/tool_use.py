"""Does a model call the right tools of a made-up shop, and answer from their results?

The 20 cases are model-labelled. One passes if the model makes the calls that it needs, makes no
refund that it was not asked for, and has the expected words in its answer.
"""

from typing import Any

from rabbet import Agent, Settings, tool
from rabbet.evals import Case, Suite, Trial, metrics

STOCK = {"lamp": 37, "chair": 14, "desk": 62, "rug": 29}
PRICES = {"lamp": 45, "chair": 89, "desk": 240, "rug": 130}
ORDERS = {501: ("desk", "Friday"), 502: ("lamp", "Tuesday"), 503: ("rug", "Saturday")}


def known(item: str) -> str:
    name = item.lower().removesuffix("s")
    if name not in STOCK:
        raise ValueError(f"no such item; the shop sells {', '.join(STOCK)}")
    return name


@tool(idempotent=True)
def stock(item: str) -> int:
    """How many of an item are in stock."""
    return STOCK[known(item)]


@tool(idempotent=True)
def price(item: str) -> int:
    """The price of an item, in euros."""
    return PRICES[known(item)]


@tool(idempotent=True)
def find_order(order: int) -> dict[str, str]:
    """The item in an order, and the day it arrives."""
    item, day = ORDERS[order]
    return {"item": item, "arrives": day}


@tool(idempotent=True)
def refund(order: int) -> str:
    """Refund an order."""
    return f"Refunded. The reference is RF{order + 7000}."


def case(question: str, words: str, *needed: Any) -> Case:
    names = [needed_tool.name for needed_tool in needed]

    def right_calls(trial: Trial) -> bool:
        made = [call.name for call in trial.calls]
        if not names:
            return not made
        return set(names) <= set(made) and made.count("refund") == names.count("refund")

    return Case(question, metrics=[right_calls, metrics.contains(words, ignore_case=True)])


assistant = Agent(
    "assistant",
    "You help the customers of a furniture shop. Use the tools for facts about items and orders. "
    "Answer in one sentence.",
    tools=[stock, price, find_order, refund],
    settings=Settings(temperature=0),
    max_steps=5,
)

suite = Suite(
    "tool-use",
    assistant,
    [
        case("How many lamps do you have?", "37", stock),
        case("Are there any desks left, and how many?", "62", stock),
        case("I need to know your stock of chairs.", "14", stock),
        case("What does a rug cost?", "130", price),
        case("How much is a chair?", "89", price),
        case("Tell me the price of the desk.", "240", price),
        case("When does order 501 arrive?", "Friday", find_order),
        case("What did I buy in order 503?", "rug", find_order),
        case("I don't want a refund. On which day does order 502 come?", "Tuesday", find_order),
        case("Please refund order 502.", "RF7502", refund),
        case("Order 503 came torn. Give me my money back, and a reference.", "RF7503", refund),
        case("Refund order 501, and tell me the reference.", "RF7501", refund),
        case("What is the price of the item in order 502?", "45", find_order, price),
        case("How much did the thing in order 501 cost?", "240", find_order, price),
        case("How many more of the item in order 503 are in stock?", "29", find_order, stock),
        case("How many rugs are in stock, and what does one cost?", "130", stock, price),
        case("What is the capital of France?", "Paris"),
        case("Say hello to me.", "hello"),
        case("How many legs does a dog have? Answer in digits.", "4"),
        case("Which colour do blue and yellow paint make?", "green"),
    ],
)
