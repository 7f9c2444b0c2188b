"""What tells one call from another, on a resume and in a rerun."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pytest

import rabbet
from rabbet import Diverged, ask, step, workflow
from tests.workflows.test_control_flow import replayed


class Account:
    def __init__(self, name):
        self.name, self.calls = name, 0

    def owner(self) -> str:
        self.calls += 1
        return self.name

    __call__ = owner


@dataclass
class Yes:
    id: int


@dataclass
class No:
    id: int


ACCOUNTS = {"a": Account("a"), "b": Account("b")}


def closure(name):
    account = Account(name)
    return step(lambda: account.owner())


CALLS = {
    "a value's method": lambda name: step(Path(name).read_text),
    "a new object's method": lambda name: step(Account(name).owner),
    "a global's method": lambda name: step(ACCOUNTS[name].owner),
    "a callable object": lambda name: step(Account(name)),
    "a closure": closure,
    "an argument's class": lambda name: step(repr, [{"a": Yes, "b": No}[name](1)]),
}


@pytest.mark.parametrize("form", CALLS)
async def test_a_call_does_not_get_the_result_of_one_on_another_object(project, form):
    project.write("a", "a")
    names = ["a"]

    @workflow
    async def main():
        return [await CALLS[form](names[0]), await ask("One?"), await ask("Two?")]

    run = await main.run(ask="park")
    assert (await rabbet.answer(run.id, "x")).status == "waiting"
    names[0] = "b"
    with pytest.raises(Diverged):
        await rabbet.answer(run.id, "x")


async def test_steps_may_change_the_object_whose_methods_they_are():
    outer = Account("outer")

    async def body():
        accounts = Account("own"), outer, ACCOUNTS["a"]
        return [await step(account.owner) for account in accounts * 2]

    assert await replayed(body, []) == ["own", "outer", "a"] * 2


@pytest.mark.parametrize("trouble", ["raises", "hangs"])
async def test_a_rerun_does_not_repeat_a_call_that_worked_at_the_second_attempt(made, trouble):
    async def pay() -> int:
        made.append(1)
        if len(made) == 1 and trouble == "raises":
            raise ConnectionError
        await asyncio.sleep(60 if len(made) == 1 else 0)
        return 7

    @workflow
    async def main() -> int:
        while True:
            with suppress(TimeoutError):
                return await asyncio.wait_for(step.retrying(1, backoff=0.01)(pay), 1)

    run = await main.run()
    if run.waiting:
        run = await rabbet.answer(run.id, "retry")
    assert (run.output, (await rabbet.rerun(run.id)).output, len(made)) == (7, 7, 2)


async def test_a_rerun_says_that_the_earlier_run_still_waits():
    @workflow
    async def main():
        await ask("Name?")

    run = await main.run(ask="park")
    assert f"rabbet stop {run.id}" in (await rabbet.rerun(run.id)).notes[0]


async def test_a_failure_names_the_line_inside_the_step():
    def divide(n: int) -> float:
        return 1 / n

    @workflow
    async def main():
        await step(divide, 0)

    line = f"{__file__}:{divide.__code__.co_firstlineno + 1}"
    assert (await main.run()).error.message.endswith(f"(raised at {line})")
