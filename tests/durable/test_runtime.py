"""`Runtime`: runs that outlive their reader and their process, and their streams."""

import asyncio
import random
import sqlite3
from contextlib import closing

import pytest

import rabbet
from rabbet import Agent, Approve, Context, Refused, Runtime, ScriptedModel, load_flow, tool
from rabbet.models import ModelError, call
from rabbet.store import UnknownRun, open_store
from tests.support.journals import python
from tests.support.scripts import calling, until

WORDS = "one two three four five six seven eight"


class Slow(ScriptedModel):
    """Gives its words one at a time, as a server does."""

    async def stream(self, request):
        async for delta in super().stream(request):
            await asyncio.sleep(0.003)
            yield delta


def shown(chunks):
    """What a reader would have on its screen, by visit and agent."""
    screens = {}
    for chunk in chunks:
        parts = screens.setdefault((chunk.visit, chunk.agent), [""])
        if chunk.kind in ("text", "reset"):
            parts[-1] = parts[-1] + chunk.text if chunk.kind == "text" else ""
        else:
            parts += [f"[{chunk.kind} {chunk.name}]", ""]
    return {place: "".join(parts) for place, parts in screens.items()}


async def read(handle, after=None):
    return [chunk async for chunk in handle.stream(after=after)]


async def is_done(run):
    return (await open_store().summary(run)).status == "done"


async def test_a_stream_ends_where_the_run_waits_and_goes_on_after_the_answer(refund):
    agent = Agent("a", model=Slow([["Sure.", call("refund", cents=1)], WORDS]), tools=[refund])
    async with Runtime([agent]) as runtime:
        handle = await runtime.start(agent, "Refund")
        first = await read(handle)
        assert shown(first) == {("a", "a"): "Sure.[tool_call refund]"}
        assert (await handle.result()).waiting[0].tool == "refund"
        await handle.answer(Approve())
        rest = await read(handle, first[-1].cursor)
        assert shown(rest) == {("a", "a"): f"[tool_result refund]{WORDS}"}
        assert (await handle.result()).output == WORDS


async def test_text_comes_while_it_is_written_and_the_run_outlives_its_reader():
    seen = asyncio.Event()

    class Gated(ScriptedModel):
        async def stream(self, request):
            async for delta in super().stream(request):
                yield delta
                await seen.wait()

    agent = Agent("a", model=Gated([WORDS]))
    async with Runtime([agent]) as runtime:
        handle = await runtime.start("a", "Count")
        first = await anext(handle.stream())
        seen.set()
        await until(lambda: is_done(handle.id))
    async with Runtime([]) as other:
        rest = await read(await other.get(handle.id), first.cursor)
    assert (first.text, [chunk.text for chunk in rest]) == ("one ", [WORDS[4:]])


@pytest.mark.parametrize("seed", range(8))
async def test_a_reader_who_keeps_leaving_sees_each_word_of_a_flow_once(project, seed):
    project.flow(
        "- { id: each, map: [x, y, z], concurrency: 3, do: [{ id: say, agent: a, retry: 3 }] }"
    )
    rng, flow = random.Random(seed), load_flow("main")
    failures = [["some other words", ModelError("dropped")]] * 2
    model = Slow(lambda _: failures.pop() if failures else WORDS)
    async with Runtime([flow], model=model) as runtime:
        handle, chunks, is_over = await runtime.start(flow, "go"), [], False
        while not is_over:
            async for chunk in handle.stream(after=chunks[-1].cursor if chunks else None):
                chunks.append(chunk)
                if rng.random() < 0.5:
                    break
            else:
                is_over = True
            await asyncio.sleep(rng.choice([0, 0.001, 0.02]))
    assert shown(chunks) == {(f"each[{item}]/say", "a"): WORDS for item in (1, 2, 3)}


async def test_a_reply_that_is_written_anew_by_the_next_runtime_is_reset():
    class Hanging(ScriptedModel):
        async def stream(self, request):
            async for delta in super().stream(request):
                yield delta
                await asyncio.sleep(60)

    async with Runtime([agent := Agent("a", model=Hanging(["Wrong words"]))]) as runtime:
        handle = await runtime.start(agent, "Count")
        first = await anext(handle.stream())
    async with Runtime([Agent("a", model=Slow([WORDS]))]) as runtime:
        rest = await read(runtime.get(handle.id), first.cursor)
    assert (rest[0].kind, shown([first, *rest])) == ("reset", {("a", "a"): WORDS})


async def test_it_takes_up_a_run_that_was_answered_elsewhere_with_its_deps():
    @tool(needs_approval=True)
    def whoami(context: Context) -> str:
        """Who."""
        return context.deps

    agent = Agent("a", model=calling(call("whoami")), tools=[whoami])
    async with Runtime([agent], deps=lambda tags: tags["user"].upper()) as runtime:
        handle = await runtime.start(agent, "Go", tags={"user": "u1"})
        await handle.result()
        await open_store().answer(handle.id, (await handle.result()).waiting[0].id, True)
        await until(lambda: is_done(handle.id))
        assert (await handle.result()).output == "U1"


async def test_it_takes_up_its_own_runs_whose_holder_died_and_no_others():
    body = """
        from rabbet import Agent, ScriptedModel
        await Agent(args[0], model=ScriptedModel(lambda _: os._exit(1))).run("Go", run_id=args[0])
    """
    for name in ("ours", "theirs"):
        python(body, name).communicate()
    async with Runtime([Agent("ours", model=ScriptedModel(["Done."]))]) as runtime:
        await until(lambda: is_done("ours"))
        assert (await runtime.get("theirs").result()).status == "interrupted"


async def test_it_wakes_a_run_whose_question_has_timed_out(project):
    project.flow("- { id: q, ask: Sure?, confirm: true, default: true, timeout: 0.5s }")
    async with Runtime([flow := load_flow("main")]) as runtime:
        handle = await runtime.start(flow, "go")
        await until(lambda: is_done(handle.id))
        assert (await handle.result()).output == {"yes": True}


async def test_two_runtimes_share_a_store(refund, paid):
    agent = Agent("a", model=calling(call("refund", cents=1)), tools=[refund])
    async with Runtime([agent]) as one, Runtime([agent]) as other:
        handles = [await one.start(agent, "Go") for _ in range(10)]
        for handle in handles:
            await handle.result()
            await other.get(handle.id).answer(True)
        assert [(await handle.result()).output for handle in handles] == ["paid 1"] * 10
    assert len(paid) == 10


async def test_a_stopped_run_is_left_alone():
    agent = Agent("a", model=ScriptedModel(lambda _: asyncio.sleep(60)))
    async with Runtime([agent]) as runtime:
        handle = await runtime.start(agent, "Go")
        await handle.stop()
        assert ((await handle.result()).status, await read(handle)) == ("stopped", [])
        assert await open_store().due_runs() == []


async def test_a_run_that_cannot_go_on_here_says_why(refund):
    agent = Agent("a", model=calling(call("refund", cents=1)), tools=[refund])
    run = await agent.run("Go", ask="park", deps=object())
    async with Runtime([agent]) as runtime:
        await runtime.get(run.id).answer(True)
        with pytest.raises(Refused, match="deps"):
            await runtime.get(run.id).result()
    assert (await rabbet.resume(run.id, deps=object())).ok


async def test_mistakes_are_refused_with_their_cure():
    agent = Agent("a", model=ScriptedModel(["Hi."]))
    with pytest.raises(Refused, match="async with"):
        await Runtime([agent]).start(agent, "Go")
    async with Runtime([agent]) as runtime:
        with pytest.raises(Refused, match="add it to the list"):
            await runtime.start(Agent("b"), "Go")
        with pytest.raises(TypeError, match="give a string"):
            await runtime.start(agent, 7)
        with pytest.raises(UnknownRun):
            await runtime.get("none")
        with pytest.raises(ValueError, match="cursor"):
            await read(await runtime.start(agent, "Go"), "yesterday")


async def test_a_handle_resumes_a_run_that_spent_its_budget(refund, paid):
    agent = Agent("a", model=calling(call("refund", cents=1)), tools=[refund])
    async with Runtime([agent], approver=lambda call: True) as runtime:
        handle = await runtime.start(agent, "Refund", max_tokens=1)
        assert (await handle.result()).error.kind == "budget"
        assert ((await handle.resume(max_tokens=999)).output, len(paid)) == ("paid 1", 1)
        with pytest.raises(ValueError, match="cursor"):
            handle.stream(after="nonsense")


async def test_deps_that_can_be_called_are_not_taken_for_a_factory():
    def rows(context: Context) -> int:
        """Count."""
        return context.deps.total_changes

    agent = Agent("a", model=calling(call("rows")), tools=[rows], deps_type=sqlite3.Connection)
    with closing(sqlite3.connect(":memory:", check_same_thread=False)) as db:
        async with Runtime([agent], deps=db) as runtime:
            assert (await (await runtime.start(agent, "Go")).result()).output == "0"
    with pytest.raises(Refused, match="was given no `deps`"):
        await agent.run("Go")
