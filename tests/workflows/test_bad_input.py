"""Each mistake gives a named failure with the user's line and the cure, and runs nothing more."""

import asyncio
import logging
import random
import socket
import sqlite3
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

import rabbet
from rabbet import Agent, Diverged, Refused, ScriptedModel, ask, step, tool, workflow
from rabbet.store import open_store


def line_of(function, offset=0):
    return f"{__file__}:{function.__code__.co_firstlineno + offset}"


MISTAKES = {
    "a thread": lambda: asyncio.to_thread(print),
    "its own thread": lambda: threading.Thread(target=print).start(),
    "a connection": lambda: asyncio.open_connection("127.0.0.1", 9),
    "a blocking connection": lambda: socket.create_connection(("127.0.0.1", 9)),
    "a process": lambda: subprocess.run(["true"]),
    "an async process": lambda: asyncio.create_subprocess_exec("true"),
    "a read": lambda: Path(__file__).read_text(),
    "a listing": lambda: list(Path().glob("*")),
    "a write": lambda: Path("written").write_text("x"),
    "a database": lambda: sqlite3.connect("written"),
    "a tool": lambda: tool(Path("written").touch, name="touch")(),
    "a blocking prompt": lambda: Agent("a", model=ScriptedModel(["x"])).prompt_sync("x"),
}


@pytest.mark.parametrize("mistake", MISTAKES)
async def test_io_outside_a_step(project, double, made, mistake):
    @workflow
    async def main():
        await step(double, 1)
        with suppress(BaseException):
            await MISTAKES[mistake]()
        await step(double, 2)

    run = await main.run()
    assert (run.error.kind, made) == ("outside-step", [1])
    assert run.error.message.startswith(f"{__file__}:") and "await step(" in run.error.message
    assert not Path("written").exists()


async def test_logging_printing_and_importing_are_no_mistake(project, capsys):
    logger = logging.getLogger("a workflow")
    logger.addHandler(handler := logging.FileHandler("log", delay=True))
    project.write("late_module.py", "VALUE = 3\n")

    @workflow
    async def main() -> str:
        import colorsys

        logger.warning("begun")
        rabbet.now().astimezone(ZoneInfo("Asia/Kathmandu"))
        print("begun")
        return colorsys.__name__

    assert (await main.run()).output == "colorsys"
    handler.close()
    assert project.read("log") == "begun\n"


async def test_an_argument_with_no_json_form(made):
    def use(client) -> None:
        made.append(client)

    @workflow
    async def main():
        with suppress(Exception):
            await step(use, threading.Lock())
        await step(use, 1)

    run = await main.run()
    assert (run.error.kind, made) == ("schema", [])
    assert run.error.message.startswith(f"{line_of(main._function, 3)}: the argument `client`")
    assert "`deps`" in run.error.message


@pytest.mark.parametrize(
    "result, annotation", [(object(), object), ("7", int), (float("nan"), float)]
)
async def test_a_result_that_cannot_be_stored_is_not_made_twice(made, result, annotation):
    def make() -> annotation:
        made.append(1)
        return result

    @workflow
    async def main():
        with suppress(Exception):
            await step(make)
        await step(make)

    run = await main.run()
    assert (run.error.kind, made) == ("schema", [1])
    assert run.error.message.startswith(f"{line_of(main._function, 3)}: make returned")
    assert ((await rabbet.resume(run.id)).waiting[0].kind, made) == ("doubt", [1])


async def test_an_output_that_does_not_fit():
    @workflow
    async def main() -> int:
        return "seven"

    run = await main.run()
    assert run.error.kind == "schema" and run.error.message.startswith(line_of(main._function))


@pytest.mark.parametrize("source", [random.random, time.time])
async def test_chance_and_the_clock_diverge_and_a_rerun_is_the_cure(made, double, source):
    def note(value: float) -> None:
        made.append(value)

    @workflow
    async def main() -> bool:
        await step(double, 1)
        await step(note, source())
        return await ask("Go on?", bool)

    parked = await main.run(ask="park")
    with pytest.raises(Diverged) as refusal:
        await rabbet.answer(parked.id, True)
    message = str(refusal.value)
    assert refusal.value.kind == "diverged" and len(made) == 2
    assert f"journal has note(value={made[1]})" in message and "now asks for note(value=" in message
    assert line_of(main._function, 3) in message and f"rabbet rerun {parked.id}" in message
    assert await open_store().waits(parked.id) == []
    again = await rabbet.rerun(parked.id, ask=lambda question: True)
    assert (again.output, len(again.reused), len(made)) == (True, 1, 3)


async def test_calls_from_the_wrong_place(double):
    @workflow
    async def inner():
        pass

    @workflow
    async def awaited():
        await step(double(1))

    with pytest.raises(Refused, match="only in the code of a `@workflow`"):
        await step(double, 1)
    with pytest.raises(Refused, match=r"await inner.run\("):
        await inner()
    with pytest.raises(TypeError, match="async def"):
        workflow(lambda: None)
    assert "step(fetch, url)" in (await awaited.run()).error.message


async def test_polling_is_a_failure_and_no_hang(double):
    @workflow
    async def main():
        task = asyncio.create_task(step(double, 1))
        while not task.done():
            await asyncio.sleep(0)

    message = (await main.run()).error.message
    assert message.startswith(line_of(main._function, 4)) and "polls" in message


async def test_the_notes_name_what_was_left_undone(double):
    async def hang() -> None:
        await asyncio.sleep(60)

    async def fail():
        raise ValueError("unseen")

    @workflow
    async def main():
        tasks = [asyncio.create_task(fail())]
        with suppress(TimeoutError):
            await asyncio.wait_for(step(hang), 0.1)
        tasks.append(asyncio.create_task(step(double, 1)))

    cut_off, not_called, failed = (await main.run()).notes
    assert cut_off.startswith("hang.") and "may have taken effect" in cut_off
    assert "double was not called" in not_called and "ValueError: unseen" in failed


@tool(needs_approval=True)
def wire() -> None:
    """Send money."""
    Path("written").touch()


async def test_a_step_cannot_get_round_a_tools_approval(project):
    @workflow
    async def main():
        await step(lambda: wire())

    assert "await step(wire, " in (await main.run()).error.message
    assert not Path("written").exists()
