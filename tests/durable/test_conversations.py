"""A conversation has one turn at a time, and keeps each message once."""

import asyncio

import pytest

import rabbet
from rabbet import Agent, Refused, ScriptedModel
from rabbet.agent import MemoryConversations
from rabbet.models import ModelError, ToolMessage, call, endpoint_model
from rabbet.store import open_store
from tests.support.journals import python
from tests.support.scripts import calling, cancel, texts, until
from tests.support.server import error


async def stored(id="c"):
    return texts(await open_store().conversations.load(id))


async def counting(request):
    await asyncio.sleep(0.005)
    return str(len(request.messages))


async def test_two_streams_take_turns(refund, paid):
    def once(request):
        is_paid = any(isinstance(message, ToolMessage) for message in request.messages)
        return "It is paid." if is_paid else ["One moment.", call("refund", cents=1)]

    agent = Agent("a", model=ScriptedModel(once), tools=[refund], approver=lambda _: True)

    async def read():
        return [chunk async for chunk in agent.stream("Refund me", conversation="c")]

    await asyncio.gather(read(), read())
    assert len(paid) == 1


async def test_a_slow_reader_holds_up_no_other_turn_and_loses_nothing():
    agent = Agent("a", model=ScriptedModel(["One two three.", counting]))
    stream = agent.stream("First", conversation="c")
    chunks = [await anext(stream)]
    assert (await agent.prompt("Second", conversation="c")).output == "3"
    *words, last = chunks + [chunk async for chunk in stream]
    assert "".join(texts(words)) == last.result.output == "One two three."


@pytest.mark.parametrize(
    "how", ["agent.run('x', conversation='c')", "agent.prompt('x', conversation='c')"]
)
async def test_processes_take_turns(how):
    body = f"""
        from rabbet import Agent, ScriptedModel
        from tests.durable.test_conversations import counting
        agent = Agent("a", model=ScriptedModel(counting))
        record()
        print(flush=True)
        sys.stdin.readline()
        for _ in range(5):
            await asyncio.gather({how}, {how})
    """
    processes = [python(body) for _ in "ab"]
    for process in processes:
        process.stdout.readline()
    await asyncio.gather(*(asyncio.to_thread(process.communicate, "\n") for process in processes))
    assert (await stored())[1::2] == [str(count) for count in range(1, 40, 2)]


async def test_a_reader_who_leaves_keeps_the_message_and_the_cost_is_partial():
    events, agent = [], Agent("a", model=ScriptedModel(["Many words here."]))
    with rabbet.record():
        stream = agent.stream("Hello", conversation="c", observer=events.append)
        await anext(stream)
        await stream.aclose()
    [run] = await open_store().runs()
    assert (await stored(), events[-1].cost, run.spend.partial) == (["Hello"], None, True)


@pytest.mark.parametrize("by", ["run", "prompt"])
@pytest.mark.parametrize("in_delegate", [False, True])
async def test_a_new_message_denies_the_approval_that_waits(refund, paid, by, in_delegate):
    inner = Agent("inner", model=calling(call("refund", cents=1)), tools=[refund])
    first = call("inner", task="Refund") if in_delegate else call("refund", cents=1)
    model = ScriptedModel([first, "Very well."])
    agent = Agent("a", model=model, tools=[refund, inner])
    run = await agent.run("Refund me", conversation="c", ask="park")
    with rabbet.record():
        assert (await getattr(agent, by)("Never mind", conversation="c")).output == "Very well."
    told = "refund was not approved and did not run. "
    told += "The user sent a new message instead of approving it."
    assert texts(model.requests[1].messages) == ["Refund me", "", told, "Never mind"]
    assert ((await open_store().summary(run.id)).status, await open_store().waits()) == (
        "stopped",
        [],
    )
    with pytest.raises(Refused, match="later message"):
        await rabbet.resume(run.id)
    assert paid == []


@pytest.mark.parametrize("own", [False, True])
async def test_a_turn_that_parks_and_fails_is_there_once(refund, own):
    kept = MemoryConversations() if own else open_store().conversations
    model = ScriptedModel([call("refund", cents=1), ModelError("down"), "Paid.", counting])
    agent = Agent("a", model=model, tools=[refund], conversations=kept if own else None)
    run = await agent.run("Refund me", conversation="c", ask="park")
    assert texts(await kept.load("c")) == ["Refund me"]
    assert (await rabbet.answer(run.id, True)).status == "failed"
    assert (await rabbet.resume(run.id)).ok
    assert (await agent.run("Thanks", conversation="c")).output == "6"
    assert [text[:6] for text in texts(await kept.load("c"))] == [
        "Refund",
        "",
        "paid 1",
        "Your l",
        "Paid.",
        "Thanks",
        "6",
    ]


async def test_a_turn_that_is_cut_off_keeps_its_message():
    model = ScriptedModel([lambda _: asyncio.sleep(60), counting])
    agent = Agent("a", model=model)
    task = asyncio.create_task(agent.run("First", conversation="c"))
    await until(lambda: model.requests)
    await cancel(task)
    await agent.run("Second", conversation="c")
    assert await stored() == ["First", "Second", "2"]


async def test_an_approved_call_is_made_while_the_next_one_waits(refund, paid):
    model = ScriptedModel([[call("refund", cents=1), call("refund", cents=2)], "Noted."])
    agent = Agent("a", model=model, tools=[refund])
    run = await rabbet.answer((await agent.run("Go", conversation="c", ask="park")).id, True)
    assert (run.waiting[0].args, [cents for cents, _ in paid]) == ({"cents": 2}, [1])
    await agent.run("Never mind", conversation="c")
    one, two = model.requests[-1].messages[2:4]
    assert (one.is_error, two.is_error, len(paid)) == (False, True, 1)


@pytest.mark.parametrize("ending", ["stop", "message"])
async def test_the_end_of_a_run_names_the_call_that_it_leaves_in_doubt(ending):
    def wire(cents: int) -> None:
        """Send money."""
        raise rabbet.OutcomeUnknown("no reply")

    agent = Agent("a", model=ScriptedModel([call("wire", cents=5), "Noted."]), tools=[wire])
    run = await agent.run("Go", conversation="c")
    await (rabbet.stop(run.id) if ending == "stop" else agent.run("Well?", conversation="c"))
    error = (await open_store().summary(run.id)).error
    assert 'wire with {"cents":5} was left in doubt' in error.message


@pytest.mark.parametrize(("status", "kept"), [(400, []), (503, ["Second."])])
async def test_a_message_that_the_provider_refuses_does_not_break_the_next(serve, status, kept):
    serve(["One.", error(status), "Three."])
    clerk = Agent("clerk", model=endpoint_model("openai-chat/test", retries=0))
    runs = [await clerk.run(text, conversation="c") for text in ("First.", "Second.", "Third.")]
    history = [each.text for each in await open_store().conversations.load("c")]
    assert (runs[1].status, history) == ("failed", ["First.", "One.", *kept, "Third.", "Three."])
