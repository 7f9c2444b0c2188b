"""Nothing is lost and nothing is done twice: timeouts, cancellations, stops and lost leases."""

import asyncio
import os
import subprocess
import sys

import anyio
import pytest

import rabbet
from rabbet import Agent, Refused, ScriptedModel, load_flow
from rabbet.models import ModelError, ToolMessage, call
from rabbet.store import open_store
from tests.support.project import ByNode, user_texts
from tests.support.scripts import calling, cancel, texts, until
from tests.support.server import error

PAY = '''
    @tool(idempotent=%s)
    async def pay(context: Context) -> int:
        """Pay."""
        with open("paid", "a") as file:
            print(context.idempotency_key, file=file)
        if pathlib.Path("slow").exists():
            pathlib.Path("slow").unlink()
            await asyncio.sleep(60)
        return 5
'''


@pytest.fixture
def payments(project):
    project.tools(PAY % False)
    project.agent("a", "tools: [pay]")
    return lambda: project.read("paid").split()


def paying_unless_told(slow_reply=()):
    """Like a real model, it pays unless it has been shown that it did."""

    async def reply(request):
        if not any(
            isinstance(each, ToolMessage) and not each.is_error for each in request.messages
        ):
            return call("pay")
        await asyncio.sleep(slow_reply.pop() if slow_reply else 0)
        return "Paid."

    return ScriptedModel(reply)


@pytest.mark.parametrize("retry", [0, 1])
async def test_a_turn_that_times_out_after_paying_goes_on_in_its_conversation(
    project, payments, retry
):
    project.flow(f"- {{ id: one, agent: a, timeout: 1s, retry: {retry} }}")
    model = paying_unless_told([60])
    run = await load_flow("main").run("go", model=model)
    assert (run.ok, run.cost_partial) == (bool(retry), True)
    assert ((await rabbet.resume(run.id, model=model)).output, len(payments())) == ("Paid.", 1)


@pytest.mark.parametrize("retry", [0, 1])
@pytest.mark.parametrize("node", ["agent: a", "tool: pay"])
async def test_a_call_that_outlasts_its_node_is_in_doubt_under_one_key(
    project, payments, node, retry
):
    project.flow(f"- {{ id: one, {node}, timeout: 1s, retry: {retry} }}")
    project.write("slow", "")
    model = paying_unless_told()
    run = await load_flow("main").run("go", model=model)
    assert run.status == ("waiting" if retry else "failed")
    run = await rabbet.resume(run.id, model=model)
    assert ([wait.kind for wait in run.waiting], len(payments())) == (["doubt"], 1)
    assert (await rabbet.answer(run.id, "retry", model=model)).ok
    assert payments() == payments()[:1] * 2


async def test_an_idempotent_call_that_times_out_is_made_again_under_its_key(project, payments):
    project.tools(PAY % True)
    project.flow("- { id: one, tool: pay, timeout: 0.5s, retry: 1 }")
    project.write("slow", "")
    assert (await load_flow("main").run("go")).output == 5
    assert payments() == payments()[:1] * 2


async def test_a_node_that_was_counted_as_failed_asks_again(project, payments):
    project.flow("- { id: one, tool: pay, timeout: 0.5s, retry: 3 }")
    project.write("slow", "")
    run = await load_flow("main").run("go")
    assert (await rabbet.answer(run.id, "fail")).status == "failed"
    assert [wait.kind for wait in (await rabbet.resume(run.id)).waiting] == ["doubt"]
    for result in (None, "five"):
        with pytest.raises(Refused, match="result, of type integer"):
            await rabbet.answer(run.id, "done", result=result)
    assert ((await rabbet.answer(run.id, "done", result=7)).output, len(payments())) == (7, 1)


async def test_a_stop_that_races_an_answer_stops_the_run_or_refuses(refund, paid):
    agent = Agent("a", model=calling(call("refund", cents=1)), tools=[refund])

    async def stop(run, delay):
        await asyncio.sleep(delay)
        await rabbet.stop(run)
        return len(paid)

    for number in range(30):
        run = await agent.run("Go", ask="park")
        racing = stop(run.id, number / 3000), rabbet.answer(run.id, True)
        at_stop, _ = await asyncio.gather(*racing, return_exceptions=True)
        status = (await open_store().summary(run.id)).status
        if isinstance(at_stop, Refused):
            assert status == "done"
        else:
            assert (status, len(paid)) == ("stopped", at_stop)


async def test_a_run_that_an_anyio_scope_cancels_can_be_resumed_at_once():
    async def hang(_):
        scope.cancel()
        await asyncio.sleep(60)

    agent = Agent("a", model=ScriptedModel([hang, "Done."]))
    with anyio.CancelScope() as scope:
        await agent.run("Go", run_id="r")
    assert (await rabbet.resume("r")).output == "Done."


async def test_a_run_that_is_cancelled_at_any_moment_lets_go():
    agent = Agent("a", model=ScriptedModel(lambda _: "Done."))
    for number in range(60):
        task = asyncio.create_task(agent.run("Go", run_id=f"r{number}."))
        await asyncio.sleep(number / 10_000)
        await cancel(task)
        assert (await asyncio.wait_for(agent.run("Go", run_id=f"r{number}."), 20)).ok


@pytest.mark.parametrize("who", ["ask", "approver"])
async def test_a_person_who_raises_a_cancellation_ends_the_run(refund, who):
    async def giving_up(_):
        raise asyncio.CancelledError

    agent = Agent("a", model=calling(call("refund", cents=1)), tools=[refund])
    run = await agent.run("Go", **{who: giving_up})
    assert (run.status, "CancelledError" in run.error.message) == ("interrupted", True)
    assert (await rabbet.resume(run.id, approver=lambda _: True)).output == "paid 1"


async def swallowing(work):
    try:
        return await work
    except BaseException:
        return "swallowed"


async def in_group(work):
    async with asyncio.TaskGroup() as group:
        task = group.create_task(work)
    return task.result()


async def on_thread(work):
    return await asyncio.to_thread(asyncio.run, work)


@pytest.mark.parametrize("wrap", [swallowing, in_group, on_thread])
async def test_a_tool_cannot_swallow_the_park_of_an_agent_that_it_runs(refund, paid, wrap):
    inner = Agent("inner", model=calling(call("refund", cents=1)), tools=[refund])

    async def consult() -> str:
        """Consult."""
        return (await wrap(inner.prompt("Refund", conversation="c"))).text

    run = await Agent("a", model=calling(call("consult")), tools=[consult]).run("Go", ask="park")
    assert [wait.kind for wait in run.waiting] == ["approval"]
    assert ((await rabbet.answer(run.id, True)).output, len(paid)) == ("paid 1", 1)
    assert texts(await inner.conversations.load("c")) == ["Refund", "", "paid 1", "paid 1"]


async def test_agents_in_a_task_group_go_on_once_in_whatever_order(refund, paid):
    shipped, order = [], ["ship", "refund"]

    async def ship() -> str:
        """Ship."""
        await asyncio.sleep(0.1)
        shipped.append(1)
        return "shipped"

    agents = {
        "ship": Agent("ship", model=calling(call("ship")), tools=[ship]),
        "refund": Agent("refund", model=calling(call("refund", cents=1)), tools=[refund]),
    }

    async def both() -> str:
        """Do both."""
        order.reverse()
        async with asyncio.TaskGroup() as group:
            for name in order:
                group.create_task(agents[name].prompt("Go"))
        return "both"

    run = await Agent("a", model=calling(call("both")), tools=[both]).run("Go", ask="park")
    assert ((await rabbet.answer(run.id, True)).output, shipped, len(paid)) == ("both", [1], 1)


async def test_a_holder_that_lost_its_lease_leaves_the_worktrees(project):
    project.agent("a", "tools: [write]")
    project.flow("- { id: work, map: [x], copies: true, do: [{ id: code, agent: a }] }")
    for command in ("init -q", "commit -q --allow-empty -m Start"):
        subprocess.run(["git", *command.split()], check=True)
    reached, woken = asyncio.Event(), asyncio.Event()

    async def suspended(_):
        reached.set()
        await woken.wait()
        return "Done."

    model = ScriptedModel([call("write", path="kept", content="x"), suspended])
    task = asyncio.create_task(load_flow("main").run("go", model=model, run_id="r"))
    await reached.wait()
    store = open_store()
    lease = await store.acquire("r", force=True)
    woken.set()
    assert (await task).status == "interrupted"
    assert subprocess.check_output(["git", "worktree", "list"]).count(b"\n") == 2
    await store.release(lease)
    assert (await rabbet.resume("r", model=ScriptedModel(["Done."]))).ok
    assert project.read("kept") == "x"


async def test_a_cancelled_branchs_turn_is_in_the_conversation_after_a_resume(project, serve):
    project.flow("""
        - id: all
          parallel:
            inside:
              - id: fast
                fail-fast: true
                parallel:
                  l: [{ id: broken, agent: b }]
                  r: [{ id: cut, agent: a, memory: flow }]
            outside:
              - { id: first, agent: b }
              - { id: other, agent: a, memory: flow }
        - { id: last, agent: a, memory: flow }
    """)

    async def failing(_):
        await until(lambda: model.asked["cut"])
        return error(400)

    serve(model := ByNode(broken=[failing, "Mended."], cut=[lambda _: asyncio.sleep(60), "Cut."]))
    run = await load_flow("main").run("go")
    assert (run.ok, (await rabbet.resume(run.id)).ok) == (False, True)
    heard = [text.split()[1] for text in user_texts(model.requests["last"][0])]
    assert sorted(heard) == ["cut.", "last.", "other."]


async def test_a_run_goes_on_under_a_release_with_newer_rules(project, monkeypatch):
    project.flow("- { id: q, ask: Well? }")
    run = await load_flow("main").run("go", ask="park")
    monkeypatch.setattr("rabbet.flow.walk.SEMANTICS", 0)
    with pytest.raises(Refused, match="newer Rabbet"):
        await rabbet.resume(run.id)
    monkeypatch.setattr("rabbet.flow.walk.SEMANTICS", 99)
    assert (await rabbet.answer(run.id, "Fine.")).output == "Fine."


async def test_record_keeps_lost_attempts_and_replies_as_they_come():
    from rabbet.events import Tokens
    from rabbet.models import Usage

    billed = ModelError("down", usage=Usage("scripted", "first", Tokens(1500, 0)))
    store = open_store()

    async def slow() -> int:
        """Looks at the store in mid-call."""
        recorder.flush()
        [run] = await store.runs()
        return len((await store.trace(run.run)).turn.steps)

    models = {"model": ScriptedModel([billed], "first"), "failover": [calling(call("slow"))]}
    with rabbet.record() as recorder:
        result = await Agent("a", tools=[slow], **models).prompt("Go")
    assert (result.output, (await store.runs())[0].spend.tokens) == ("1", result.tokens)
    by_model = (await store.overview()).models
    assert {name: each.failovers for name, each in by_model.items()} == {
        "scripted/first": 1,
        "scripted/model": 0,
    }


LARGE_RESULTS = """
import os, tracemalloc, rabbet
from rabbet.models import ToolMessage, call

class Forgetful(rabbet.ScriptedModel):
    async def stream(self, request):
        async for delta in super().stream(request):
            yield delta
        self.requests.clear()

model = Forgetful(lambda r: "Seen." if isinstance(r.messages[-1], ToolMessage) else call("dump"))
flow = rabbet.load_flow("main")
tracemalloc.start()
run = flow.run_sync("go", model=model, ask="park")
run = rabbet.answer_sync(run.id, "Yes.", model=model)
print(run.status, tracemalloc.get_traced_memory()[1] // 2**20)
"""


def test_finished_turns_leave_memory(project):
    project.tools('@tool\ndef dump() -> str:\n    "Dump."\n    return "x" * 2**20')
    project.agent("a", "tools: [dump]")
    items = ", ".join(f"i{number}" for number in range(150))
    project.flow(f"""
        - {{ id: each, map: [{items}], concurrency: 2, do: [{{ id: one, agent: a }}] }}
        - {{ id: q, ask: Well? }}
    """)
    printed = subprocess.check_output(
        [sys.executable, "-c", LARGE_RESULTS], env=os.environ, text=True
    )
    status, megabytes = printed.split()
    assert status == "done" and int(megabytes) < 75, "the results are 150 MB in all"
