"""Putting a flow's questions to the person at the terminal."""

import asyncio
import os
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager

from rabbet.cli.render.output import say
from rabbet.durable.questions import checked_answer, labels
from rabbet.flow.walk.visits import Question
from rabbet.values.display import visible


class TerminalAsker:
    def __init__(self, quiet: Callable[[], AbstractContextManager[object]]) -> None:
        """`quiet` holds back the progress display while a question is open."""
        self._quiet = quiet
        self._typed = b""

    async def ask(self, question: Question) -> str | bool | None:
        with self._quiet():
            say(_wording(question))
            while (line := await self._line(_hint(question))) is not None:
                if not line and question.default is not None:
                    return question.default
                try:
                    return checked_answer(question, _by_number(question, line))
                except ValueError as error:
                    say(f"Please {error}.")
            return None

    async def _line(self, prompt: str) -> str | None:
        """None at the end of input. With no thread, a timeout leaves no reader behind."""
        print(visible(prompt), end="", file=sys.stderr, flush=True)
        while b"\n" not in self._typed:
            await _readable(sys.stdin.fileno())
            if not (more := os.read(sys.stdin.fileno(), 65536)):
                say("")
                if not self._typed:
                    return None
            self._typed += more or b"\n"
        line, _, self._typed = self._typed.partition(b"\n")
        return line.decode("utf-8-sig", errors="replace").strip()


async def _readable(descriptor: int) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    try:
        loop.add_reader(descriptor, ready.set)
    except OSError:
        return  # A file cannot be polled, and never blocks.
    try:
        await ready.wait()
    finally:
        loop.remove_reader(descriptor)


def _wording(question: Question) -> str:
    described = {option.label: option.description for option in question.options}
    choices = (
        f"  {number}. {label}" + (f": {described[label]}" if described.get(label) else "")
        for number, label in enumerate(labels(question), 1)
    )
    parts = (question.material and question.material + "\n", question.header, question.question)
    return "\n".join(["", *filter(None, parts), *choices])


def _hint(question: Question) -> str:
    if question.confirm:
        return "[y/n] " if question.default is None else "[Y/n] " if question.default else "[y/N] "
    own = "a number, or your own answer " if question.custom else ""
    default = "" if question.default is None else f"[{question.default}] "
    return f"{own}{default}> "


def _by_number(question: Question, line: str) -> str:
    choices = labels(question)
    numbered = {str(number): label for number, label in enumerate(choices, 1)}
    return line if line in choices else numbered.get(line, line)
