"""Questions, timers, approvals, calls in doubt and stops."""

import asyncio
import enum
import time
from contextlib import suppress
from datetime import timedelta
from typing import Literal

import pytest

import rabbet
from rabbet import Approve, Context, Deny, NotApproved, Refused, Runtime, ask, step, tool, workflow
from rabbet.durable import waits
from rabbet.store import open_store
from tests.support.scripts import cancel, until


class Size(enum.Enum):
    SMALL = 1
    LARGE = 2


@pytest.mark.parametrize(
    "type, said, value",
    [
        (bool, "yes", True),
        (str, "Hi", "Hi"),
        (Literal["a", "b"], "b", "b"),
        (Size, "LARGE", Size.LARGE),
    ],
)
async def test_an_answer_has_its_type(type, said, value):
    @workflow
    async def main() -> bool:
        return await ask("Which?", type, about={"order": 17}) == value

    parked = await main.run(ask="park")
    assert "17" in parked.waiting[0].question.material
    assert (await rabbet.answer(parked.id, said)).output is True
    assert (await main.run(ask=lambda question: said)).output is True


async def test_with_nobody_there_a_question_takes_its_default_or_fails():
    @workflow
    async def main() -> list[bool]:
        return [await ask("First?", bool, default=False), await ask("Second?", bool)]

    run = await main.run()
    assert run.error.kind == "nobody" and 'ask="park"' in run.error.message
    assert (await rabbet.resume(run.id, ask=lambda question: True)).output == [False, True]


async def test_a_question_holds_up_only_its_own_branch(double, made):
    @workflow
    async def main():
        return await asyncio.gather(ask("One?"), ask("Two?"), step(double, 4))

    run = await main.run(ask="park")
    one, two = sorted(run.waiting, key=lambda wait: wait.question.question)
    assert made == [4]
    await rabbet.answer(run.id, "b", visit=two.visit)
    assert (await rabbet.answer(run.id, "a", visit=one.id)).output == ["a", "b", 8]


async def test_a_long_sleep_parks_and_a_resume_goes_on_once_it_is_due(monkeypatch, double, made):
    @workflow
    async def main() -> int:
        await asyncio.sleep(2 * 86400)
        return await step(double, 1)

    run = await main.run()
    (wait,) = run.waiting
    assert wait.kind == "timer" and wait.deadline == pytest.approx(time.time() + 2 * 86400, abs=99)
    assert await open_store().waits() == []
    assert ((await rabbet.resume(run.id)).waiting, made) == ((wait,), [])
    with pytest.raises(Refused, match="not waiting for an answer"):
        await rabbet.answer(run.id, "yes")
    monkeypatch.setattr(time, "time", lambda: wait.deadline + 1)
    assert (await rabbet.resume(run.id)).output == 2


async def test_a_runtime_wakes_timers_and_questions_that_have_timed_out(monkeypatch):
    monkeypatch.setattr(waits, "LONGEST_SLEEP", 0)

    @workflow
    async def main(_: str) -> list[str]:
        await asyncio.sleep(0.5)
        got = [await ask("One?", default="nobody", timeout=timedelta(seconds=0.2))]
        try:
            await ask("Two?", timeout=0.2)
        except TimeoutError:
            got.append("late")
        with suppress(TimeoutError):
            async with asyncio.timeout(0.2):
                got.append(await ask("Three?"))
        return got

    run = await main.run("", ask="park")

    async def is_done():
        return (await open_store().summary(run.id)).status == "done"

    async with Runtime([main]) as runtime:
        await until(is_done)
        assert (await runtime.get(run.id).result()).output == ["nobody", "late"]


async def test_a_question_under_a_short_timeout_can_be_answered():
    @workflow
    async def main() -> str:
        async with asyncio.timeout(50):
            return await ask("Name?")

    run = await main.run(ask="park")
    assert (await rabbet.answer(run.id, "Ash")).output == "Ash"


@pytest.mark.parametrize(
    "decision, output",
    [(Approve(), "paid 5"), (Approve({"cents": 2}), "paid 2"), (Deny("No."), "")],
)
async def test_approvals(pay, made, decision, output):
    @workflow
    async def main() -> str:
        try:
            return await step.retrying(3, backoff=0)(pay, 5)
        except NotApproved as error:
            assert "No." in str(error)
            return ""

    run = await main.run(ask="park")
    assert (run.waiting[0].tool, run.waiting[0].args, made) == ("pay", {"cents": 5}, [])
    with pytest.raises(Refused, match="cents"):
        await rabbet.answer(run.id, Approve({"cents": "many"}))
    assert (await rabbet.answer(run.id, decision)).output == output
    assert len(made) == bool(output)


async def test_an_approval_by_predicate(made):
    @tool(needs_approval=lambda cents: cents > 100)
    def pay(cents: int) -> None:
        """Pay."""
        made.append(cents)

    @workflow
    async def main():
        await step(pay, 1)
        await step(pay, 500)

    assert ((await main.run(ask="park")).waiting[0].args, made) == ({"cents": 500}, [1])


@pytest.fixture
def hangs_once(made):
    async def charge(context: Context) -> int:
        made.append(context.idempotency_key)
        await asyncio.sleep(60 if len(made) == 1 else 0)
        return 7

    return charge


@pytest.mark.parametrize("said, output", [("retry", 7), ("done", 3), ("fail", -1)])
async def test_a_step_that_was_cut_off_is_in_doubt(hangs_once, made, said, output):
    @workflow
    async def main() -> int:
        try:
            return await step(hangs_once)
        except rabbet.OutcomeUnknown:
            return -1

    task = asyncio.create_task(main.run(run_id="r"))
    await until(lambda: made)
    await cancel(task)
    assert (await rabbet.resume("r")).waiting[0].kind == "doubt"
    with pytest.raises(Refused, match="needs charge's result"):
        await rabbet.answer("r", "done", result="three")
    run = await rabbet.answer("r", said, result=3 if said == "done" else None)
    assert (run.output, made) == (output, made[:1] * (2 if said == "retry" else 1))


async def test_a_loop_that_tries_again_after_a_timeout_does_not_pay_twice(hangs_once, made):
    @workflow
    async def main() -> int:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(1):
                    return await step(hangs_once)

    run = await main.run()
    assert ([wait.kind for wait in run.waiting][:1], len(made)) == (["doubt"], 1)
    assert (await rabbet.answer(run.id, "retry")).output == 7
    assert made == made[:1] * 2


async def test_a_stop_cannot_be_swallowed_and_a_resume_goes_on(double, made):
    @tool(idempotent=True)
    async def wait() -> None:
        """Wait."""
        made.append("wait")
        await asyncio.sleep(60 if len(made) == 1 else 0)

    @workflow
    async def main() -> int:
        try:
            with suppress(BaseException):
                await step(wait)
        finally:
            result = await step(double, 1)
        return result

    task = asyncio.create_task(main.run(run_id="r"))
    await until(lambda: made)
    await rabbet.stop("r")
    assert ((await task).status, made) == ("stopped", ["wait"])
    assert (await rabbet.resume("r")).output == 2
