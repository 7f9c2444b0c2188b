"""What tells one call from another, on a resume and in a rerun."""

import asyncio
import sys
import types
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pytest
from pydantic import SecretStr

import rabbet
from rabbet import Agent, Diverged, Refused, ScriptedModel, ask, step, workflow
from tests.support.scripts import cancel, until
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


def teller(name):
    def tell() -> str:
        return name

    return tell


async def later(function):
    return await step(function)


AGENTS = {name: Agent("translator", model=ScriptedModel(lambda _: "Hi.")) for name in "ab"}
CALLS = {
    "a value's method": lambda name: step(Path(name).read_text),
    "a new object's method": lambda name: step(Account(name).owner),
    "a global's method": lambda name: step(ACCOUNTS[name].owner),
    "a callable object": lambda name: step(Account(name)),
    "a closure": closure,
    "a factory's closure": lambda name: step(teller(name)),
    "a closure in a task": lambda name: asyncio.create_task(later(lambda: name)),
    "a secret": lambda name: step(len, [SecretStr(name)]),
    "a lambda's operator": lambda name: step(
        (lambda x: x + 2) if name == "a" else lambda x: x * 2, 5
    ),
    "an agent's deps": lambda name: AGENTS["a"].prompt("Hi", deps={"user": name}),
    "an agent's namesake": lambda name: AGENTS[name].prompt("Hi"),
    "an argument's class": lambda name: step(repr, [{"a": Yes, "b": No}[name](1)]),
}


@pytest.mark.parametrize("form", CALLS)
async def test_a_call_does_not_get_the_result_of_one_on_another_object(project, form):
    project.write("a", "a")
    names = ["a"]

    @workflow
    async def main():
        await CALLS[form](names[0])
        return [await ask("One?"), await ask("Two?")]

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


PAYER = """
import asyncio
from pydantic import BaseModel
from rabbet import ask, step, workflow

class Tags(BaseModel):
    all: set[str]

class Payer:
    __slots__ = ("_name",)

    def __init__(self, name):
        self._name = name

    def pay(self, tags: Tags) -> str:
        with open("paid", "a") as file:
            file.write(self._name)
        return self._name

async def pay(payer):
    return payer._name + await step(payer.pay, Tags(all={*"abcdef"}))

@workflow
async def pay_all():
    paid = [await each for each in asyncio.as_completed([pay(Payer(n)) for n in "abcdef"])]
    await ask("Done?")
    return sorted(paid)
"""


def test_another_process_tells_the_calls_apart_alike(project, monkeypatch):
    project.write("payer.py", PAYER)
    monkeypatch.setenv("PYTHONHASHSEED", "1")
    run = project.json("run", "payer.py:pay_all", "--ask", "park", status=3)["run"]
    monkeypatch.setenv("PYTHONHASHSEED", "6")
    assert project.json("answer", run, "yes")["output"] == [name * 2 for name in "abcdef"]
    assert sorted(project.read("paid")) == list("abcdef")


async def test_a_race_ends_in_a_rerun_as_it_did(made):
    async def quote(name: str, seconds: float) -> str:
        made.append(name)
        await asyncio.sleep(seconds)
        return name

    async def twice():
        return await step(quote, await step(quote, "b", 0), 0)

    @workflow
    async def main():
        works = [step(quote, "never", 60), step(quote, "slow", 0.5), twice()]
        ends = asyncio.as_completed(works)
        return [await next(ends), await next(ends)]

    run = await main.run()
    before = list(made)
    assert ((await rabbet.rerun(run.id)).output, made) == (run.output, before)


async def test_a_rerun_is_refused_while_a_call_is_in_doubt(made):
    async def pay() -> None:
        made.append(1)
        await asyncio.sleep(60)

    @workflow
    async def main():
        await step(pay)

    task = asyncio.create_task(main.run(run_id="r"))
    await until(lambda: made)
    await cancel(task)
    with pytest.raises(Refused, match=r"pay\..* may have taken effect"):
        await rabbet.rerun("r")


@pytest.mark.parametrize(
    "before, use",
    [
        ("RATE = Decimal('1')", "RATE"),
        ("WORD = re.compile('1')", "WORD.pattern"),
        ("class Rates:\n    tax = 1", "Rates.tax"),
        ("class Size(enum.Enum):\n    S = 1", "Size.S.value"),
        ("class A:\n    @staticmethod\n    def f(): return 1\nclass B(A): pass", "B.f()"),
        ("class S(BaseModel):\n    n: int\nSETTINGS = S(n=1)", "SETTINGS.n"),
        ("table = {'f': lambda: 1}", "table['f']()"),
    ],
)
def test_a_rerun_sees_an_edit_to_what_a_step_names(before, use):
    def version(number):
        head = "import enum, re\nfrom decimal import Decimal\nfrom pydantic import BaseModel\n"
        body = f"\ndef value(): return int({use})\nasync def main(): return await step(value)"
        module = sys.modules["edited"] = types.ModuleType("edited")
        vars(module).update(__file__="edited.py", step=step)
        exec(compile(head + before.replace("1", number) + body, "edited.py", "exec"), vars(module))
        return workflow(module.main)

    run = version("1").run_sync()
    assert len(rabbet.rerun_sync(run.id, program=version("1")).reused) == 1
    assert rabbet.rerun_sync(run.id, program=version("2")).output == 2
