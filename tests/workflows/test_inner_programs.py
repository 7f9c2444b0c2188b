"""Agents, flows and workflows that call one another, in one run."""

import asyncio

import pytest
from pydantic import BaseModel

import rabbet
from rabbet import Agent, AgentError, Runtime, ScriptedModel, ask, load_flow, step, workflow
from rabbet.models import ModelError, call, submit
from rabbet.store import open_store
from tests.support.project import ByNode
from tests.support.scripts import calling
from tests.support.server import error
from tests.workflows.test_control_flow import replayed


class Plan(BaseModel):
    urls: list[str]


async def test_an_agents_result_is_whole_and_typed_on_a_replay():
    model = ScriptedModel([submit(Plan(urls=["a"])), "Two words"])
    planner, writer = Agent("planner", model=model, output=Plan), Agent("writer", model=model)

    async def body():
        plan = await planner.prompt("Plan")
        chunks = [chunk async for chunk in writer.stream("Write", history=plan.messages)]
        return plan.output, len(plan.messages), plan.tokens.total > 0, chunks[-1].result.output

    assert await replayed(body, model.requests) == (Plan(urls=["a"]), 3, True, "Two words")


async def test_an_agent_parks_in_mid_turn_and_goes_on(pay, made):
    model = calling(call("pay", cents=5))
    clerk = Agent("clerk", model=model, tools=[pay])

    @workflow
    async def main() -> str:
        return (await clerk.run("Pay")).output

    run = await main.run(ask="park")
    assert (run.waiting[0].agent, run.waiting[0].tool) == ("clerk", "pay")
    run = await rabbet.answer(run.id, True)
    assert (run.output, len(made), len(model.requests)) == ("paid 5", 1, 2)
    assert run.tokens == (await open_store().summary(run.id)).spend.tokens
    assert len(await open_store().runs()) == 1


async def test_an_agents_failure_can_be_caught():
    agent = Agent("a", model=ScriptedModel([ModelError("down"), "up"]))

    async def body():
        try:
            await agent.prompt("Go")
        except AgentError as error:
            return error.kind, (await agent.prompt("Go")).output

    assert await replayed(body, []) == ("provider", "up")


async def test_agents_count_in_the_budget_which_cannot_be_caught():
    model = ScriptedModel(lambda request: "one two three")
    agent = Agent("a", model=model)

    @workflow
    async def main() -> int:
        for n in range(10):
            try:
                await agent.prompt(f"Go {n}")
            except Exception:
                return -1
        return n

    run = await main.run(max_tokens=12)
    assert run.error.kind == "budget" and 0 < len(model.requests) < 10
    assert (await rabbet.resume(run.id, max_tokens=10_000)).output == 9
    assert len(model.requests) == 10


async def test_the_runs_model_and_deps_reach_everything():
    def who(context: rabbet.Context) -> str:
        """Say who."""
        return context.deps

    agent = Agent("a", tools=[who])

    @workflow
    async def main() -> list[str]:
        return [await step(who), (await agent.prompt("Who?")).output]

    assert (await main.run(model=calling(call("who")), deps="u1")).output == ["u1", "u1"]


async def test_a_conversation_gets_each_turn_once():
    model = ScriptedModel(lambda request: str(len(request.messages)))
    agent = Agent("a", model=model)

    async def body():
        return [(await agent.prompt("Hi", conversation="c")).output for _ in range(2)]

    assert await replayed(body, model.requests) == ["1", "3"]


async def test_a_runtime_streams_the_agents_of_a_workflow():
    agent = Agent("a", model=ScriptedModel(["one two"]))

    @workflow
    async def main(text: str) -> str:
        return (await agent.prompt(text)).output

    async with Runtime([main]) as runtime:
        handle = await runtime.start(main, "Go")
        assert "".join([c.text async for c in handle.stream() if c.kind == "text"]) == "one two"


async def test_a_workflow_calls_others(double, made):
    @workflow
    async def inner(n: int) -> int:
        return await step(double, n)

    async def body():
        return [await inner(1), (await inner.run(1)).output]

    assert (await replayed(body, made), made) == ([2, 2], [1, 1])


async def test_a_flow_inside_parks_and_goes_on_node_by_node(project, serve):
    serve(script := ByNode())
    project.flow(
        "- {id: one, agent: a}\n- {id: sure, ask: Sure?, confirm: true}\n- {id: two, agent: a}"
    )
    flow = load_flow("main")

    @workflow
    async def main() -> list[str]:
        return [run.output for run in await asyncio.gather(flow.run("x"), flow.run("y"))]

    run = await main.run(ask="park")
    for wait in run.waiting:
        run = await rabbet.answer(run.id, True, visit=wait.visit)
    assert (run.output, script.asked) == (["two", "two"], {"one": 2, "two": 2})


async def test_a_flow_calls_a_workflow_as_a_tool(project):
    project.tools("""
        from rabbet import ask, step, workflow

        def note(text: str) -> None:
            with open("notes", "a") as file:
                file.write(text)

        @workflow
        async def confirm(text: str) -> str:
            "Note it, and ask."
            await step(note, text)
            return await ask("Name?")
    """)
    project.flow("- {id: t, tool: confirm, args: {text: input}}")
    run = await load_flow("main").run("x", ask="park")
    assert ((await rabbet.answer(run.id, "Ash")).output, project.read("notes")) == ("Ash", "x")


async def test_an_agent_calls_a_workflow_as_a_tool(pay, made, double):
    @workflow
    async def refund(cents: int) -> str:
        """Refund."""
        return await step(pay, await step(double, cents))

    agent = Agent("a", model=calling(call("refund", cents=2)), tools=[refund])
    run = await agent.run("Go", ask="park")
    assert ((await rabbet.answer(run.id, True)).output, len(made)) == ("paid 4", 2)


async def test_a_workflow_that_fails_as_a_tool_tells_the_model():
    @workflow
    async def refund(cents: int) -> str:
        """Refund."""
        raise ValueError("too much")

    agent = Agent("a", model=calling(call("refund", cents=2)), tools=[refund])
    assert "too much" in (await agent.run("Go")).output


async def test_options_of_a_run_are_refused_inside_a_workflow():
    @workflow
    async def main():
        await Agent("a").run("Go", max_usd=1)
        await ask("Never")

    assert "give `max_usd` to the workflow's own `run`" in (await main.run()).error.message


@pytest.mark.parametrize("model", ["nowhere/model", "openai/gpt-5"])
async def test_a_model_that_cannot_be_used_is_reported_at_launch(model):
    @workflow
    async def main():
        pass

    with pytest.raises(rabbet.Refused, match=model.partition("/")[0]):
        await main.run(model=model)


@pytest.mark.parametrize("kind", ["workflow", "flow"])
async def test_an_inner_program_that_was_retried_parks_and_goes_on(kind, made, project, serve):
    def flaky() -> None:
        made.append(len(made))
        if made == [0]:
            raise OSError("not yet")

    @workflow
    async def inner() -> bool:
        await step(flaky)
        return await ask("Sure?", bool)

    serve(script := ByNode(one=[error(400), "one"]))
    project.flow("- {id: one, agent: a}\n- {id: sure, ask: Sure?, confirm: true}")
    flow = load_flow("main")

    @workflow
    async def around_flow() -> bool:
        if not (run := await flow.run("x")).ok:
            raise OSError(run.error.message)
        return True

    @workflow
    async def main() -> bool:
        return await step.retrying(1, backoff=0)(inner if kind == "workflow" else around_flow)

    run = await main.run(ask="park")
    run = await rabbet.answer(run.id, True)
    assert (run.output, len(made) + script.asked["one"]) == (True, 2)
