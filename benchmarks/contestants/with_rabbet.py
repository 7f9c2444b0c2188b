"""Rabbet on Chat Completions; the typed answer comes through `submit`. Flows are in `project/`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from functools import partial
from pathlib import Path

from pydantic import BaseModel

import rabbet
from rabbet.models import Model, endpoint_model

from . import API_KEY, MAX_MODEL_CALLS, PROMPT, Durable, Flows, TextRun, TypedRun, add, increment

FLOWS = Path(__file__).parent.parent / "project" / "flows"


class Answer(BaseModel):
    total: int
    note: str


def chat_model(base_url: str, model: str) -> Model:
    return endpoint_model(f"openai-chat/{model}", base_url=base_url, api_key=API_KEY)


def adder(base_url: str, model: str) -> rabbet.Agent:
    return rabbet.Agent(
        "adder",
        model=chat_model(base_url, model),
        tools=[add],
        output=Answer,
        max_steps=MAX_MODEL_CALLS,
    )


@asynccontextmanager
async def typed_agent(base_url: str, model: str) -> AsyncIterator[TypedRun]:
    agent = adder(base_url, model)

    async def run() -> int:
        return (await agent.prompt(PROMPT)).output.total

    yield run


@asynccontextmanager
async def text_stream(base_url: str, model: str) -> AsyncIterator[TextRun]:
    agent = rabbet.Agent("writer", model=chat_model(base_url, model))

    async def run() -> AsyncIterator[str]:
        async for chunk in agent.stream(PROMPT):
            if chunk.kind == "text":
                yield chunk.text

    yield run


@asynccontextmanager
async def opened(database: Path) -> AsyncIterator[int]:
    """Makes the store, and gives the `synchronous` of its writing connection."""
    # Imported here so that the `start` workload does not pay for it.
    from rabbet.store import open_store

    with closing(open_store(database)) as store:
        [(synchronous,)] = await store.writer.submit(lambda db: db.execute("PRAGMA synchronous"))
        yield synchronous


@asynccontextmanager
async def durable_flows(database: Path) -> AsyncIterator[Flows]:
    names = ("counting.md", "counting-idempotent.md", "fanning.md")
    counting, idempotent, fanning = (rabbet.load_flow(FLOWS / name) for name in names)

    async def loop(flow: "rabbet.Flow", size: int) -> int:
        run = await flow.run({"start": {"count": 0, "note": ""}, "size": size}, store=database)
        return int(run.output["last"]["step"]["output"]["count"])

    async def fan_out(size: int) -> int:
        run = await fanning.run(list(range(size)), store=database)
        return sum(entry["output"] for entry in run.output)

    async with opened(database) as synchronous:
        yield Flows(partial(loop, counting), partial(loop, idempotent), fan_out, synchronous)


@asynccontextmanager
async def durable_agent(base_url: str, model: str, database: Path) -> AsyncIterator[Durable]:
    agent = adder(base_url, model)

    async def run() -> int:
        return (await agent.run(PROMPT, store=database)).output.total

    async with opened(database) as synchronous:
        yield Durable(run, synchronous)


@asynccontextmanager
async def durable_workflow(database: Path) -> AsyncIterator[Durable]:
    @rabbet.workflow
    async def counting(steps: int) -> int:
        count = 0
        while count < steps:
            count = (await rabbet.step(increment, count))["count"]
        return count

    async def run(steps: int) -> int:
        return (await counting.run(steps, store=database)).output

    async with opened(database) as synchronous:
        yield Durable(run, synchronous)
