"""A user's program, for type checkers. Each `type: ignore` marks an error that they must find."""

from dataclasses import dataclass
from typing import Any, assert_type

from rabbet import Agent, Context, Result, Run, RunHandle, Runtime, load_flow, tool


@dataclass
class Order:
    id: int


@dataclass
class Deps:
    user: str


@dataclass
class Refusal:
    id: int


def greeting(deps: Deps) -> str:
    return f"Help {deps.user}."


async def later_greeting(deps: Deps) -> str:
    return f"Help {deps.user}."


Answer = Order | Refusal | int
one: Agent[Order] = Agent("a", output=Order)
both: Agent[Order, Deps] = Agent("a", output=Order, deps_type=Deps)
finished: Run[Order] = Run[Order](id="r", status="done", output=Order(1))
handles: list[RunHandle[Order]] = []
results: list[Result[Order]] = []


def outputs() -> None:
    assert_type(Agent("a").prompt_sync("x").output, str)
    assert_type(Agent("a").run_sync("x").output, str)
    assert_type(Agent("a", output=Order).prompt_sync("x").output, Order)
    assert_type(Agent("a", output=Order).run_sync("x").output, Order)
    assert_type(Agent("a", output=list[Order]).run_sync("x").output, list[Order])
    assert_type(Agent("a", output={"type": "object"}).prompt_sync("x").output, Any)
    assert_type(Agent("a", greeting, tools=[one, both]).prompt_sync("x").output, str)
    assert_type(both.run_sync("x").output, Order)
    assert_type(Agent("a", output=Order | Refusal).prompt_sync("x").output, Order | Refusal)
    assert_type(Agent("a", output=Answer).prompt_sync("x").output, Order | Refusal | int)
    assert_type(Agent("a", output=Order | None).prompt_sync("x").output, Order | None)
    _wrong: Agent[Order] = Agent("a")  # type: ignore


def deps() -> None:
    Agent("a").prompt_sync("x", deps=1)
    one.prompt_sync("x", deps=1)
    both.prompt_sync("x", deps=Deps("u"))
    Agent("a", greeting).run_sync("x", deps=Deps("u"))
    both.prompt_sync("x", deps=1)  # type: ignore
    Agent("a", deps_type=Deps).run_sync("x", deps=1)  # type: ignore
    Agent("a", greeting).prompt_sync("x", deps=1)  # type: ignore
    Agent("a", later_greeting, output=Order).stream("x", deps=1)  # type: ignore
    Agent("a", output=Order | Refusal, deps_type=Deps).prompt_sync("x", deps=1)  # type: ignore
    both.prompt_sync("x", converstion="c")  # type: ignore


@tool(needs_approval=True)
def refund(cents: int, context: Context[Deps]) -> str:
    assert_type(context.deps, Deps)
    return f"{cents} to {context.deps.user}"


async def tools(context: Context[Deps]) -> None:
    agent = Agent("a", tools=[refund, greeting], deps_type=Deps)
    assert_type(refund(1, context), str)
    assert_type((await agent.prompt("x", deps=Deps("u"))).output, str)
    refund("1", context)  # type: ignore
    await agent.prompt("x", deps=Order(1))  # type: ignore
    await agent.run("x", deps=Order(1))  # type: ignore


async def streams() -> None:
    async for chunk in one.stream("x"):
        if chunk.kind == "result":
            assert_type(chunk.result.output, Order)


async def background() -> None:
    flow = load_flow("triage")
    async with Runtime([both, flow]) as runtime:
        handle = await runtime.start(both, "x", tags={"user": "u"})
        assert_type((await handle.result()).output, Order)
        assert_type(await runtime.start(flow, "x"), RunHandle[Any])
