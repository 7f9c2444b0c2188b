import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from rabbet.events import Failure
from rabbet.models.messages import AssistantMessage, Call, Media, ToolMessage, UserMessage
from rabbet.store import LeaseLost, NotWaiting, StoreError, UnknownRun, open_store
from rabbet.store.facts import Answered, Ended, NodeLeft, StopAsked
from tests.support.journals import (
    done,
    facts_of,
    launched,
    parked,
    prompted,
    python,
    replied,
    whole_run,
)


@pytest.fixture
async def lease(store):
    lease = await store.create("r", launched())
    yield lease
    await store.release(lease)


async def test_facts_come_back_as_written_and_in_order(store, lease):
    value = {"z": "nul \0, 100% ?, 'é' 🙂", "a": [1.5, None, 10**30], "big": "x" * 5_000_000}
    facts = [prompted("a@1"), replied("a@1"), done("a@1", value)]
    await store.append("r", facts, lease)

    assert await facts_of(store, "r") == [launched(), *facts]
    [last] = await store.read("r", after=3)
    assert (last.seq, list(last.fact.outcome.value)) == (4, ["z", "a", "big"])


async def test_text_that_no_database_takes_does_not_cost_the_run(store):
    ending = Ended("", "failed", None, Failure("provider", "\0 \udcff"), "a")
    await whole_run(store, "r", prompted("a@1", "\0", "p/\0"), ending=ending, input="a\0b \udcff")

    assert (await facts_of(store, "r"))[0].input == "a\0b ?"
    assert (await store.summary("r")).error.message == "\0 ?"
    assert [run.run for run in await store.runs(text="a\0b")] == ["r"]


async def test_a_batch_is_written_whole_or_not_at_all(store, lease):
    with pytest.raises(StoreError, match="only JSON"):
        await store.append("r", [done("a@1"), done("b@1", object())], lease)
    assert len(await store.read("r")) == 1


async def test_a_run_id_is_used_once(store, lease):
    with pytest.raises(StoreError, match="already a run r"):
        await store.create("r", launched())


async def test_cancelled_appends_keep_their_place(store, lease):
    tasks = [asyncio.create_task(store.append("r", [done(f"{n}")], lease)) for n in range(300)]
    await asyncio.sleep(0)
    for task in tasks[:-1:2]:
        task.cancel()
    await asyncio.wait(tasks)

    assert [fact.key for fact in await facts_of(store, "r")][1:] == [f"{n}" for n in range(300)]


async def test_a_refused_append_does_not_take_its_group_with_it(store, lease):
    fresh = await store.acquire("r", force=True)
    results = await asyncio.gather(
        *(store.append("r", [done(f"{n}")], fresh if n % 5 else lease) for n in range(20)),
        return_exceptions=True,
    )

    assert [isinstance(result, LeaseLost) for result in results] == [not n % 5 for n in range(20)]
    assert [f.key for f in await facts_of(store, "r")][1:] == [f"{n}" for n in range(20) if n % 5]
    await store.release(fresh)


def test_one_store_serves_many_loops_and_threads(store):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: asyncio.run(whole_run(store, f"r{n}", done("a@1"))), range(24)))
    assert len(asyncio.run(store.runs(status="done"))) == 24


async def test_processes_create_and_share_one_store(target):
    body = """
        print(flush=True), input()
        store = open_store(args[0])
        try:
            await store.release(await store.create("shared", launched()))
        except StoreError as error:
            assert "already" in str(error), error
        lease = await store.acquire("shared", args[1])
        for n in range(20):
            await store.append("shared", [done(args[1], n)], lease)
            await whole_run(store, f"{args[1]}{n}")
    """
    processes = [python(body, target, name) for name in "abcd"]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    for process in processes:
        process.communicate()
    assert [process.returncode for process in processes] == [0] * 4

    store = open_store(target)
    entries = await store.read("shared")
    assert [entry.seq for entry in entries] == list(range(1, 82))
    assert [e.fact.outcome.value for e in entries if e.fact.key == "c"] == list(range(20))
    assert (await store.overview()).total.ended == 80
    store.close()


async def test_a_turn_is_read_with_its_delegates_and_nothing_else(store, lease):
    keys = ["a@1>2.1", "a@1", "a@10", "a@1~1", "A@1", "a@1>1.1>1.1", "a@1", "b@1"]
    await store.append("r", [prompted(key) for key in keys], lease)

    found = [entry.fact.key for entry in await store.read_turns("r", "a@1")]
    assert found == ["a@1>2.1", "a@1", "a@1>1.1>1.1", "a@1"]


async def test_only_answers_and_stops_need_no_lease(store, lease):
    await store.append("r", [parked("a@1"), done("b@1")], lease)
    await store.answer("r", "a@1", True)
    await store.append("r", [StopAsked("")], None)

    signals = await store.signals("r")
    assert [entry.fact for entry in signals] == [Answered("a@1", "a@1", True), StopAsked("")]
    assert await store.signals("r", signals[0].seq) == signals[1:]
    with pytest.raises(ValueError, match="without a lease"):
        await store.append("r", [done("c@1")], None)
    with pytest.raises(UnknownRun):
        await store.append("nobody", [StopAsked("")], None)


async def test_each_answer_is_taken_once(store, lease):
    await store.append("r", [parked("a@1"), parked("a@1")], lease)
    assert [(w.run, w.name, w.wait.id) for w in await store.waits()] == [("r", "triage", "a@1")]

    answers = (store.answer("r", "a@1", f"{n}") for n in range(5))
    results = await asyncio.gather(*answers, return_exceptions=True)
    assert [type(result) for result in results] == [type(None), *[NotWaiting] * 4]
    await store.append("r", [parked("a@1")], lease)
    assert await store.waits("r") == []
    assert len(await store.signals("r")) == 1


async def test_a_wait_closes_with_its_visit_or_its_run_and_can_reopen(store, lease):
    async def is_open_after(fact):
        await store.append("r", [parked("m[1]/a@1", "w"), fact], lease)
        return bool(await store.waits("r"))

    for fact in [done("m[1]/a@1"), NodeLeft("m[1]/a", "ask"), NodeLeft("m", "map")]:
        assert not await is_open_after(fact), fact
    for fact in [done("m[1]/b@1"), NodeLeft("m[1]/ab", "ask"), Ended("", "waiting")]:
        assert await is_open_after(fact), fact
    assert await is_open_after(Ended("", "interrupted"))
    for status in ["done", "failed", "stopped"]:
        assert not await is_open_after(Ended("", status))
    with pytest.raises(NotWaiting, match="not waiting"):
        await store.answer("r", "w", True)


async def test_a_run_is_found_by_a_unique_prefix(store):
    for run in ["ab", "ab12", "ab34", "c%d"]:
        await whole_run(store, run)

    found = [await store.find(prefix) for prefix in ["ab", "ab1", " ab3\n", "c%"]]
    assert found == ["ab", "ab12", "ab34", "c%d"]
    with pytest.raises(UnknownRun, match="ab, ab12, ab34"):
        await store.find("a")
    for prefix in ["", "%", "_b1", "*", "' OR 1=1 --", "\0", "\udcff"]:
        with pytest.raises(UnknownRun, match="no run"):
            await store.find(prefix)


async def test_conversations_are_kept_apart_and_in_order(store):
    first = [
        UserMessage("look\0", (Media("image/png", b"\x89\0"),)),
        AssistantMessage("", (Call("1", "see", "{}"),)),
    ]
    await store.conversations.extend("c", first)
    await store.conversations.extend("d", [UserMessage("other")])
    await store.conversations.extend("c", [ToolMessage("1", "see", "a cat")])
    assert await store.conversations.load("c") == [*first, ToolMessage("1", "see", "a cat")]

    await store.conversations.forget("c")
    assert [len(await store.conversations.load(id)) for id in "cd"] == [0, 1]


async def test_parcels_keep_their_order_and_go_with_their_run(store):
    await whole_run(store, "r")
    await asyncio.gather(*(store.parcels.add("r", "series", f"{n}") for n in range(4)))
    for run, body in [("r", "1"), ("r", "2"), ("other", "3")]:
        await store.parcels.keep(run, "once", body)
    assert await store.parcels.read("r", "series", after=2) == ["2", "3"]
    assert await store.parcels.read("r", "once") == ["1"]

    await store.prune(keep=0)
    assert [await store.parcels.read(run, "once") for run in ["r", "other"]] == [[], ["3"]]
    await store.parcels.clear("other")
    assert await store.parcels.read("other", "once") == []
