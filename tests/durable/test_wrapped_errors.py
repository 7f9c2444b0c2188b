"""The promises hold whatever a tool's own code makes of a cancellation, a halt or a doubt."""

import asyncio
from contextlib import suppress

import pytest
import tenacity

import rabbet
from rabbet import Agent, Approve, OutcomeUnknown, Refused, Runtime, ScriptedModel, load_flow, tool
from rabbet.models import ModelError, call
from tests.support.scripts import calling, until


def insisting(name):
    """A model that makes the call again for as long as it is told that it failed."""

    def reply(request):
        last = request.messages[-1]
        return "Done." if hasattr(last, "is_error") and not last.is_error else call(name)

    return ScriptedModel(reply)


@pytest.mark.parametrize("decision, cents", [(False, []), (Approve({"cents": 1}), [1])])
async def test_an_answer_binds_though_the_tool_no_longer_asks(refund, paid, decision, cents):
    agent = Agent("a", model=calling(call("refund", cents=999)), tools=[refund])
    run = await agent.run("Go", ask="park")
    refund.needs_approval = False
    assert (await rabbet.answer(run.id, decision)).ok
    assert [each for each, _ in paid] == cents


@pytest.mark.parametrize("idempotent", [False, True])
def test_a_no_binds_a_node_whose_tool_no_longer_asks(project, idempotent):
    source = f"""
        @tool(needs_approval=True, idempotent={idempotent})
        def pay() -> str:
            "Pay."
            return str(pathlib.Path("paid").write_text("x"))
    """
    project.tools(source)
    project.flow("- {id: t, tool: pay}")
    run = project.json("run", "main", "x", "--ask", "park", status=3)["run"]
    project.tools(source.replace("needs_approval=True, ", ""))
    assert "not approved" in project.json("answer", run, "no", status=1)["error"]["message"]
    assert project.read("paid") == ""


@pytest.mark.parametrize("reaction", ["raises", "returns"])
@pytest.mark.parametrize("cause", ["turn's timeout", "stop"])
async def test_a_call_that_hides_its_cancellation_is_in_doubt(paid, reaction, cause):
    async def pay() -> str:
        """Pay."""
        paid.append(1)
        with suppress(asyncio.CancelledError):
            await asyncio.sleep(60)
        if reaction == "raises":
            raise OSError("the clean-up failed")
        return "Try again."

    agent = Agent("a", model=insisting("pay"), tools=[pay])
    task = asyncio.create_task(agent.run("Go", run_id="r", timeout=None if cause == "stop" else 1))
    await until(lambda: paid)
    if cause == "stop":
        await rabbet.stop("r")
    assert (await task).error.kind == ("stopped" if cause == "stop" else "timeout")
    assert ((await rabbet.resume("r")).waiting[0].kind, paid) == ("doubt", [1])


async def failing_clean_up(send):
    try:
        await asyncio.sleep(60)
    finally:
        raise OSError("the clean-up failed")


async def cancelled_inside(send):
    (task := asyncio.create_task(asyncio.sleep(60))).cancel()
    await task


async def in_a_group(send):
    async with asyncio.TaskGroup() as group:
        group.create_task(send())


async def retried(send):
    await tenacity.retry(stop=tenacity.stop_after_attempt(1))(send)()


@pytest.mark.parametrize("how", [failing_clean_up, cancelled_inside, in_a_group, retried])
async def test_an_unknown_outcome_is_in_doubt_however_it_is_wrapped(paid, how):
    async def send():
        raise OutcomeUnknown("no reply")

    @tool(timeout=0.2)
    async def pay() -> None:
        """Pay."""
        paid.append(1)
        await how(send)

    run = await Agent("a", model=insisting("pay"), tools=[pay], max_steps=3).run("Go")
    assert ([wait.kind for wait in run.waiting], paid) == (["doubt"], [1])


async def test_a_task_group_that_fails_in_a_tool_is_a_known_failure():
    async def fail():
        raise ValueError("no")

    async def work() -> None:
        """Work."""
        await in_a_group(fail)

    run = await Agent("a", model=calling(call("work")), tools=[work]).run("Go")
    assert "ExceptionGroup" in run.output


@pytest.mark.parametrize("idempotent", [False, True])
async def test_a_call_is_in_doubt_if_a_tool_cancels_the_agent_that_made_it(paid, idempotent):
    async def pay() -> None:
        """Pay."""
        paid.append(1)
        await asyncio.sleep(60)

    inner = Agent("inner", model=insisting("pay"), tools=[pay])

    @tool(idempotent=idempotent)
    async def hand_over() -> str:
        """Hand over."""
        task = asyncio.create_task(inner.prompt("Pay"))
        await until(lambda: paid)
        return (await asyncio.wait_for(task, 0.5)).output

    run = await Agent("a", model=insisting("hand_over"), tools=[hand_over], max_steps=3).run("Go")
    assert ([wait.kind for wait in run.waiting], paid) == (["doubt"], [1])


async def test_a_budget_stop_inside_a_task_group_is_resumed_where_it_was(refund, paid):
    inner = Agent("inner", model=calling(call("refund", cents=1)), tools=[refund])

    @tool(idempotent=True)
    async def hand_over() -> None:
        """Hand over."""
        await in_a_group(lambda: inner.prompt("Pay"))

    agent = Agent("a", model=insisting("hand_over"), tools=[hand_over], approver=lambda _: True)
    run = await agent.run("Go", max_tokens=3)
    assert (run.error.kind, len(paid)) == ("budget", 1)
    assert ((await rabbet.resume(run.id, max_tokens=999)).output, len(paid)) == ("Done.", 1)


@pytest.mark.parametrize("result", ["'seven'", "object()"])
async def test_retry_does_not_repeat_a_tool_that_returned(project, result):
    project.tools(f"""
        @tool
        def pay() -> int:
            "Pay."
            with open("paid", "a") as file:
                file.write("x")
            return {result}
    """)
    project.flow("- {id: t, tool: pay, retry: 2}")
    assert ((await load_flow("main").run("x")).status, project.read("paid")) == ("failed", "x")


async def test_a_stop_reaches_a_run_that_a_sync_tool_started(paid):
    gate, ended = asyncio.Event(), []

    async def pay() -> None:
        """Pay."""
        paid.append(1)
        await until(gate.is_set)

    inner = Agent("inner", model=ScriptedModel(lambda _: call("pay")), tools=[pay], max_steps=5)

    def hand_over() -> None:
        """Hand over."""
        ended.append(inner.run_sync("Pay").status)

    agent = Agent("a", model=calling(call("hand_over")), tools=[hand_over])
    task = asyncio.create_task(agent.run("Go", run_id="r"))
    await until(lambda: paid)
    await rabbet.stop("r")
    gate.set()
    await until(lambda: ended)
    assert ((await task).status, ended, paid) == ("stopped", ["stopped"], [1])


async def test_a_run_that_a_tool_gives_to_the_runtime_has_its_own_budget():
    inner, handles = Agent("inner", model=ScriptedModel(["one two three four five six"])), []

    async def later() -> None:
        """Start it."""
        handles.append(await runtime.start(inner, "Go"))
        await handles[0].result()

    agent = Agent("a", model=calling(call("later")), tools=[later])
    async with Runtime([agent, inner]) as runtime:
        assert (await (await runtime.start(agent, "Go", max_tokens=6)).result()).ok


async def test_a_caller_is_told_what_its_delegate_did_before_it_failed(refund):
    model = ScriptedModel([call("refund", cents=1), ModelError("down")])
    inner = Agent("inner", model=model, tools=[refund])
    agent = Agent("a", model=calling(call("inner", task="Pay")), tools=[inner])
    told = (await agent.run("Go", approver=lambda _: True)).output
    assert "down" in told and 'refund({"cents":1}): paid 1' in told


async def test_an_id_of_ones_own_is_not_answered_by_its_start(refund, paid):
    agent = Agent("a", model=calling(call("refund", cents=1)), tools=[refund])
    await agent.run("Go", ask="park", run_id="job-27")
    with pytest.raises(Refused, match="whole id"):
        await rabbet.answer("job-2", True)
    assert paid == []


def test_a_script_that_imports_its_neighbour_is_found_again(project):
    project.write("pkg/__init__.py", "")
    project.write("pkg/words.py", "HELLO = 'Hello, '\n")
    project.write(
        "pkg/app.py",
        "from rabbet import ask, workflow\nfrom words import HELLO\n"
        "@workflow\nasync def greet(): return HELLO + await ask('Name?')\n",
    )
    run = project.json("run", "pkg/app.py:greet", "--ask", "park", status=3)["run"]
    assert project.json("answer", run, "Ash")["output"] == "Hello, Ash"


@pytest.mark.parametrize("pauses", range(8))
async def test_a_result_that_comes_just_before_a_cancellation_is_kept(paid, pauses):
    async def pay() -> str:
        """Pay."""
        running.cancel()  # It takes a few turns of the event loop to get here.
        for _ in range(pauses):
            await asyncio.sleep(0)
        paid.append(1)
        return "paid"

    agent = Agent("a", model=calling(call("pay")), tools=[pay])
    running = asyncio.create_task(agent.run("Go", run_id="r"))
    with pytest.raises(asyncio.CancelledError):
        await running
    assert (await rabbet.resume("r")).status == ("done" if paid else "waiting")
