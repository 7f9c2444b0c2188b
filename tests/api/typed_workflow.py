"""A user's workflows, for type checkers. Each `type: ignore` marks an error that they must find."""

import asyncio
import enum
import uuid
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal, assert_type

from rabbet import (
    Agent,
    Context,
    Run,
    RunHandle,
    Runtime,
    Workflow,
    ask,
    load_flow,
    new_id,
    now,
    step,
    tool,
    workflow,
)


@dataclass
class Page:
    text: str


@dataclass
class Deps:
    user: str


class Size(enum.Enum):
    SMALL = "small"
    LARGE = "large"


def count(text: str, *, at_least: int = 0) -> int:
    return max(len(text), at_least)


async def fetch(url: str) -> Page:
    return Page(url)


@tool
def store(page: Page) -> bool:
    return bool(page.text)


@tool(idempotent=True)
async def search(query: str, limit: int = 3) -> list[Page]:
    return [Page(query)] * limit


def whose(context: Context[Deps], page: Page) -> str:
    return context.deps.user


@tool(needs_approval=True)
async def publish(context: Context[Deps], page: Page) -> Size:
    return Size.SMALL


async def steps() -> None:
    assert_type(await step(count, "x", at_least=1), int)
    assert_type(await step(fetch, "x"), Page)
    assert_type(await step(fetch, url="x"), Page)
    assert_type(await step(store, Page("x")), bool)
    assert_type(await step(search, "x", limit=1), list[Page])
    assert_type(await step(whose, Page("x")), str)
    assert_type(await step(publish, Page("x")), Size)
    assert_type(await step.retrying(3)(fetch, "x"), Page)
    assert_type(await step.retrying(3, backoff=0.1, on=(OSError, KeyError))(store, Page("")), bool)
    assert_type(await asyncio.gather(step(fetch, "x"), step(count, "x")), tuple[Page, int])
    assert_type(await asyncio.gather(*(step(fetch, url) for url in "xy")), list[Page])
    assert_type(await asyncio.create_task(step(fetch, "x")), Page)
    assert_type(now(), datetime)
    assert_type(new_id(), uuid.UUID)


async def wrong_steps() -> None:
    await step(count, 1)  # type: ignore
    await step(count, "x", at_most=1)  # type: ignore
    await step(fetch)  # type: ignore
    await step(fetch, "x", "y")  # type: ignore
    await step(fetch("x"))  # type: ignore
    await step(store, "x")  # type: ignore
    await step(search, "x", limit="1")  # type: ignore
    await step(whose, "x")  # type: ignore
    await step(publish, "x")  # type: ignore
    await step.retrying(3)(fetch, 1)  # type: ignore
    step.retrying("3")  # type: ignore


async def questions() -> None:
    assert_type(await ask("Why?"), str)
    assert_type(await ask("Why?", default="no reason", timeout=60), str)
    assert_type(await ask("Why?", str), str)
    assert_type(await ask("Sure?", bool), bool)
    assert_type(await ask("Sure?", bool, default=False, timeout=timedelta(days=1)), bool)
    assert_type(await ask("Which?", Literal["a", "b"]), Literal["a", "b"])
    assert_type(await ask("Which?", Literal["a", "b"], default="a"), Literal["a", "b"])
    assert_type(await ask("How many?", Literal[1, 2], default=1), Literal[1, 2])
    assert_type(await ask("Size?", Size), Size)
    assert_type(await ask("Size?", Size, default=Size.SMALL, about=Page("x")), Size)
    assert_type(await ask("Sure?", bool, default=None), bool | None)
    assert_type(await ask("Why?", default=None), str | None)


async def wrong_questions() -> None:
    await ask("Why?", default=1)  # type: ignore
    await ask("Sure?", bool, default="yes")  # type: ignore
    await ask("Size?", Size, default="small")  # type: ignore
    await ask("Which?", Literal["a", "b"], default=1)  # type: ignore
    await ask("Sure?", bool, timeout="1d")  # type: ignore


@workflow
async def research(topic: str) -> Page:
    return await step(fetch, topic)


@workflow(name="both")
async def pair(topic: str, times: int = 1) -> list[Page]:
    assert_type(await research(topic), Page)
    assert_type(await research(topic=topic), Page)
    return [await research(topic)] * times


@workflow
async def nightly() -> None:
    assert_type(await pair("x"), list[Page])
    assert_type(await pair("x", times=2), list[Page])


@workflow
async def wide(topic: str, times: int, size: Size, is_urgent: bool = False) -> int:
    return times


one_argument: Workflow[Page, [str]] = research
any_arguments: Workflow[list[Page], ...] = pair


async def runs() -> None:
    assert_type(await research.run("x", ask="park", tags={"user": "u"}), Run[Page])
    assert_type(research.run_sync("x"), Run[Page])
    assert_type(research.run_sync("x").output, Page)
    assert_type(pair.run_sync("x", 2), Run[list[Page]])
    assert_type(pair.run_sync("x"), Run[list[Page]])
    assert_type(pair.run_sync({"topic": "x", "times": 2}), Run[list[Page]])
    assert_type(await pair.run("x"), Run[list[Page]])
    assert_type(nightly.run_sync(), Run[None])
    assert_type(wide.run_sync("x", 1, Size.SMALL), Run[int])
    assert_type(await wide.run("x", 1, Size.SMALL, True), Run[int])
    async with Runtime([research, pair]) as runtime:
        assert_type(await runtime.start(research, "x"), RunHandle[Page])


async def wrong_runs() -> None:
    await research(1)  # type: ignore
    await research()  # type: ignore
    await research(subject="x")  # type: ignore
    await research.run(1)  # type: ignore
    research.run_sync()  # type: ignore
    research.run_sync("x", asks="park")  # type: ignore
    pair.run_sync("x", "2")  # type: ignore
    nightly.run_sync("x")  # type: ignore
    wide.run_sync("x", 1, "small")  # type: ignore
    wide.run_sync("x", 1)  # type: ignore
    workflow(count)  # type: ignore


async def optional_ids(id: str | None) -> None:
    agent, flow = Agent("a"), load_flow("triage")
    await research.run("x", run_id=id)
    await agent.run("x", run_id=id)
    await flow.run("x", run_id=id)
    research.run_sync("x", run_id=None)
    agent.run_sync("x", run_id=None)
    flow.run_sync("x", run_id=None)
    async with Runtime([research, agent, flow]) as runtime:
        await runtime.start(research, "x", run_id=id)
        await runtime.start(agent, "x", run_id=id)
        await runtime.start(flow, "x", run_id=id)
