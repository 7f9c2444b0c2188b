"""Rabbet on Chat Completions; the typed answer comes through `submit`. Flows are in `project/`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from pathlib import Path

from pydantic import BaseModel

import rabbet
from rabbet.models import Model, endpoint_model

from . import API_KEY, MAX_MODEL_CALLS, PROMPT, Flows, TextRun, TypedRun, add

FLOWS = Path(__file__).parent.parent / "project" / "flows"


class Answer(BaseModel):
    total: int
    note: str


def chat_model(base_url: str, model: str) -> Model:
    return endpoint_model(f"openai-chat/{model}", base_url=base_url, api_key=API_KEY)


@asynccontextmanager
async def typed_agent(base_url: str, model: str) -> AsyncIterator[TypedRun]:
    agent = rabbet.Agent(
        "adder",
        model=chat_model(base_url, model),
        tools=[add],
        output=Answer,
        max_steps=MAX_MODEL_CALLS,
    )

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
async def durable_flows(database: Path) -> AsyncIterator[Flows]:
    # Imported here so that the `start` workload does not pay for it.
    from rabbet.store import open_store

    counting, fanning = (rabbet.load_flow(FLOWS / name) for name in ("counting.md", "fanning.md"))

    async def loop(size: int) -> int:
        run = await counting.run({"count": 0, "size": size}, store=database)
        return int(run.output["last"]["step"]["output"])

    async def fan_out(size: int) -> int:
        run = await fanning.run(list(range(size)), store=database)
        return sum(entry["output"] for entry in run.output)

    with closing(open_store(database)) as store:
        [(synchronous,)] = await store.writer.submit(lambda db: db.execute("PRAGMA synchronous"))
        yield Flows(loop, fan_out, synchronous)
