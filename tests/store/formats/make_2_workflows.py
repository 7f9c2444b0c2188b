"""Made 2-workflows.db, with the code of format 2:

    python -m tests.store.formats.make_2_workflows

Its runs have yet to finish. A resume finds each call by a digest of its function and arguments,
so `APP` has a call of every form, and must stay as it is.
"""

import os
import tempfile
from pathlib import Path

from tests.store.formats.make_2 import run_python
from tests.store.formats.scrub import save_fixture
from tests.support.project import Project

APP = '''
import asyncio, enum, functools
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Literal

from rabbet import Agent, ask, load_flow, new_id, now, step, tool, workflow

class Size(enum.Enum):
    SMALL = "small"
    LARGE = "large"

@dataclass
class Order:
    id: int
    size: Size
    due: date

class Shop:
    def price(self, order: Order, *, tax: float = 0.0) -> int:
        return note("price", order.id * 100)

def note(name, result):
    with open("calls", "a") as file:
        print(name, file=file)
    return result

def find(id: int) -> Order:
    return note("find", Order(id, Size.LARGE, date(2026, 1, 2)))

async def join(*words: str, **more: str) -> str:
    return note("join", " ".join([*words, *more.values()]))

def refuse() -> None:
    raise KeyError(note("refuse", "gone"))

def flaky() -> str:
    if not Path("tried").exists():
        Path("tried").touch()
        raise OSError("not yet")
    return note("flaky", "worked")

@tool(needs_approval=True)
def pay(cents: int) -> str:
    """Pay."""
    return note("pay", f"paid {cents}")

clerk = Agent("clerk", "Be brief.")

@workflow
async def lookup(id: int) -> Order:
    return await step(find, id)

@workflow
async def every_call(id: int, word: str = "café") -> list[str]:
    order, again = await asyncio.gather(lookup(id), step(find, id))
    cents = await step(Shop().price, order, tax=0.5)
    said = [
        again.size.name,
        await step(join, word, "b", last="c"),
        await step(functools.partial(join, "bound"), word),
        await step(lambda: note("lambda", word.upper())),
        (await clerk.prompt("Greet.")).output,
        (await load_flow("main").run("go")).output,
    ]
    try:
        await step(refuse)
    except KeyError as error:
        said.append(error.args[0])
    await step(join, str(new_id()), now().isoformat())
    await asyncio.sleep(0.01)
    said.append((await ask("Size?", Size, about=order)).name)
    said.append(await ask("Colour?", Literal["red", "blue"], default="red", timeout=0.01))
    if await ask("Pay?", bool):
        said.append(await step(pay, cents))
    return said

@workflow
async def sleeper() -> str:
    first = await step(join, "before")
    await asyncio.sleep(86400)
    return await step(join, first, "after")

@workflow
async def unsteady() -> list[str]:
    """Fail once."""
    return [await step(join, "once"), await step(flaky), await ask("Name?")]

@workflow
async def retrier() -> list[str]:
    return await step.retrying(1, backoff=0)(unsteady)
'''
NODES = "- { id: one, agent: a }"
START = """
import time

# The runs begin years ago, so that their timers are due whenever the tests run.
clock, shift = time.time, time.time() - 1_700_000_000
time.time = lambda: clock() - shift

import rabbet
from app import every_call, retrier, sleeper

every_call.run_sync(7, run_id="every-call", ask="park", tags={"user": "u1"})
rabbet.answer_sync("every-call", "small")
time.sleep(0.1)
rabbet.resume_sync("every-call")
assert rabbet.answer_sync("every-call", True).waiting[0].kind == "approval"
assert sleeper.run_sync(run_id="sleeping", ask="park").waiting[0].kind == "timer"
assert retrier.run_sync(run_id="retried", ask="park").waiting[0].kind == "question"
"""


def main(folder):
    project = Project(folder / "project")
    project.write("app.py", APP)
    project.flow(NODES)
    os.environ["XDG_CONFIG_HOME"] = str(folder / "config")
    store = os.environ["RABBET_STORE"] = str(folder / "runs.db")
    run_python(project, START, lambda request: "Hello.")
    save_fixture(store, project.path, "2-workflows.db")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary).resolve())
