"""A flow that waits for a person with no process left running. Run it twice:

export RABBET_MODEL=anthropic/claude-sonnet-5
python examples/parked_question.py            # parks, and prints the run's id
python examples/parked_question.py RUN pay    # at any later time
"""

import asyncio
import sys
from pathlib import Path

from rabbet import Run, load_flow
from rabbet.runtime import answer


async def start() -> Run:
    flow = load_flow(Path(__file__).parent / "flows/expense.md")
    return await flow.run("Two nights in a hotel for the trade fair, $340.", ask="park")


def report(run: Run) -> None:
    for wait in run.waiting:
        if wait.question:
            labels = " or ".join(option.label for option in wait.question.options)
            print(f"{run.id} asks: {wait.question.question} ({labels})")
    if run.error:
        sys.exit(f"{run.path}: {run.error.message}")
    if run.ok:
        print(run.output)


if __name__ == "__main__":
    report(asyncio.run(answer(*sys.argv[1:]) if sys.argv[1:] else start()))
