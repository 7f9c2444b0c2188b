"""A conversation of two turns, printed as it comes.

RABBET_MODEL=anthropic/claude-sonnet-5 python examples/streaming.py
"""

import asyncio
from datetime import date

from rabbet import Agent


def weekday(day: date) -> str:
    """The day of the week that a date falls on."""
    return day.strftime("%A")


diarist = Agent("diarist", "Answer in one sentence.", tools=[weekday])


async def say(text: str) -> None:
    print(f"> {text}")
    async for chunk in diarist.stream(text, conversation="demo"):
        if chunk.kind == "text":
            print(chunk.text, end="", flush=True)
        elif chunk.kind == "tool_result":
            print(f"[{chunk.name}: {chunk.result}]")
        elif chunk.kind == "reset":
            print(" [cut off; starting again]")
    print()


async def main() -> None:
    await say("What day of the week is 1 March 2030?")
    await say("And the day after?")


if __name__ == "__main__":
    asyncio.run(main())
