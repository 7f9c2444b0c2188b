"""Ordinary Python in a workflow: each program gives the same first time and on a replay."""

import asyncio
import contextvars
import sys
from contextlib import asynccontextmanager, suppress

import pytest

import rabbet
from rabbet import Context, ask, new_id, now, step, tool, workflow


async def replayed(body, made):
    """Run `body`, park, and resume, so that it runs twice. Gives its result."""
    results = []

    @workflow
    async def main():
        results.append(await body())
        await ask("Go on?", bool)

    parked = await main.run(ask="park")
    assert parked.status == "waiting", parked.error
    before = list(made)
    assert (await rabbet.answer(parked.id, True)).ok
    assert made == before
    assert results[0] == results[-1] and len(results) > 1
    return results[0]


async def test_loops_and_gather(double, made):
    async def body():
        total = 0
        for n in range(3):
            total += sum(await asyncio.gather(step(double, n), step(double, n=n)))
        return total

    assert await replayed(body, made) == 12
    assert made == [0, 0, 1, 1, 2, 2]


async def test_gathered_steps_run_at_once_and_a_semaphore_limits_them(made):
    inside = []

    async def work(n: int) -> None:
        inside.append(n)
        made.append(len(inside))
        await asyncio.sleep(0.05)
        inside.remove(n)

    async def body():
        room = asyncio.Semaphore(2)

        async def one(n):
            async with room:
                await step(work, n)

        await asyncio.gather(*map(one, range(6)))

    await replayed(body, made)
    assert (len(made), max(made)) == (6, 2)


async def test_a_task_group_cancels_the_other_steps(made):
    async def slow() -> None:
        try:
            await asyncio.sleep(60)
        finally:
            made.append("cancelled")

    async def fail() -> None:
        await asyncio.sleep(0.05)
        raise KeyError("k")

    async def body():
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(step(slow))
                group.create_task(step(fail))
        except* KeyError as errors:
            caught = errors.exceptions[0].args
        return caught

    assert await replayed(body, made) == ("k",)
    assert made == ["cancelled"]


async def test_timeouts_queues_events_and_generators(double, made):
    async def slow() -> None:
        await asyncio.sleep(60)

    @asynccontextmanager
    async def bracket():
        try:
            yield await step(double, 1)
        finally:
            await step(double, 2)

    async def numbers():
        for n in (3, 4):
            yield await step(double, n)

    async def body():
        seen, queue = [], asyncio.Queue()
        with suppress(TimeoutError):
            await asyncio.wait_for(step(slow), 0.02)
            seen.append("in time")
        async with asyncio.timeout(3600), bracket() as first:
            async for each in numbers():
                await queue.put(each)
        await asyncio.sleep(0)
        return [*seen, first, await queue.get(), await queue.get()]

    assert await replayed(body, made) == [2, 6, 8]
    assert made == [1, 3, 4, 2]


async def test_any_callable_is_a_step(made):
    class Shop:
        def price(self, item: str) -> int:
            made.append(item)
            return len(item)

        async def __call__(self, n: int) -> int:
            return n + 1

    async def body():
        shop, got = Shop(), []
        for item in ("a", "bb"):
            got.append(await step(lambda: shop.price(item)))  # noqa: B023
        return [*got, await step(shop.price, "ccc"), await step(shop, 1), await step(max, 1, 5)]

    assert await replayed(body, made) == [1, 2, 3, 2, 5]


async def test_a_step_cannot_change_the_workflows_own_values(made):
    def spoil(items: list[int]) -> int:
        items.append(9)
        return len(items)

    async def body():
        items = [1]
        return await step(spoil, items), items

    assert await replayed(body, made) == (2, [1])


async def test_the_clock_and_ids_are_the_same_on_a_replay(made):
    async def body():
        started = now()
        await asyncio.sleep(0.02)
        return (now() - started).total_seconds(), new_id(), new_id()

    slept, one, other = await replayed(body, made)
    assert slept >= 0.019 and one != other
    assert (await replayed(body, made))[1] != one


async def test_a_step_retries_with_back_off(made):
    def flaky(context: Context) -> str:
        made.append(context.idempotency_key)
        if len(made) < 3:
            raise ConnectionError("down")
        return "up"

    async def body():
        started = now()
        return await step.retrying(2, backoff=0.01)(flaky), (now() - started).total_seconds()

    result, waited = await replayed(body, made)
    assert (result, len(made)) == ("up", 3) and waited >= 0.029
    assert len(set(made)) == 1


@pytest.mark.parametrize("on, attempts", [(ValueError, 3), (KeyError, 1)])
async def test_retries_run_out_or_do_not_apply(made, on, attempts):
    def fail() -> None:
        made.append(1)
        raise ValueError("no")

    @workflow
    async def main():
        await step.retrying(2, backoff=0, on=on)(fail)

    run = await main.run()
    assert (run.error.kind, len(made)) == ("raised", attempts)
    assert "ValueError: no" in run.error.message and run.path.startswith("fail.")


async def test_a_resume_tries_the_failed_step_again_and_no_other(double, made):
    broken = [True]

    def fragile() -> str:
        if broken:
            raise OSError("disk full")
        return "written"

    @workflow
    async def main() -> str:
        await step(double, 1)
        return await step(fragile)

    failed = await main.run()
    assert (await rabbet.resume(failed.id)).error.kind == "raised"
    broken.clear()
    assert ((await rabbet.resume(failed.id)).output, made) == ("written", [1])


@pytest.mark.parametrize("how", ["exit", "cancel", "deadlock", "raise"])
async def test_however_the_function_ends_the_run_ends(how):
    @workflow
    async def main():
        if how == "exit":
            sys.exit(3)
        if how == "deadlock":
            await asyncio.Event().wait()
        raise asyncio.CancelledError if how == "cancel" else ZeroDivisionError

    run = await main.run()
    assert (run.status, run.error.kind) == ("failed", "raised")
    with pytest.raises(rabbet.Refused, match="would fail the same way"):
        await rabbet.resume(run.id)


async def test_a_steps_timeout_comes_from_its_tool_options():
    @tool(timeout=0.02, idempotent=True)
    async def slow() -> None:
        """Wait."""
        await asyncio.sleep(60)

    @workflow
    async def main() -> str:
        try:
            await step(slow)
        except TimeoutError as error:
            return str(error)

    assert (await main.run()).output == "slow took longer than 0.02 s"


def test_run_sync(double):
    @workflow(name="twice")
    async def main(n: int, times: int = 2) -> int:
        return await step(double, n) * times

    assert [main.run_sync(*args).output for args in [(1,), (1, 3), ({"n": 2},)]] == [4, 6, 8]


async def test_a_step_sees_the_context_variables_that_the_workflow_set():
    tenant = contextvars.ContextVar("tenant", default="public")

    async def body():
        tenant.set("acme")
        return await step(lambda: tenant.get())

    assert await replayed(body, []) == "acme"
