"""Short ways to write a run's facts, and to do so from another process."""

import subprocess
import sys
from textwrap import dedent

from rabbet.agent.facts import Prompted, Replied
from rabbet.events import Tokens
from rabbet.flow.snapshot import Snapshot
from rabbet.flow.walk.visits import Ok
from rabbet.models.messages import AssistantMessage, UserMessage
from rabbet.models.model import Usage
from rabbet.store.facts import Ended, Launched, Options, Parked, VisitDone, Wait
from tests.support.needs import PROJECT


def launched(name="triage", input="a ticket", rerun_of=None, **options):
    return Launched("", Snapshot(name, {}), input, Options(tree=".", **options), 1, rerun_of)


def prompted(key, agent="clerk", model="p/small", text="Sort it."):
    return Prompted(key, agent, model, UserMessage(text))


def usage(model="p/small"):
    return Usage(*model.split("/"), Tokens(10, 5))


def replied(key, model="p/small", cost=0.25, text="Sorted.", calls=()):
    return Replied(key, AssistantMessage(text, calls), usage(model), "stop", 1.0, 2.0, cost)


def done(key, value=None):
    return VisitDone(key, Ok(value))


def parked(key, id=None):
    return Parked(key, Wait(id=id or key, visit=key.partition("@")[0], kind="approval"))


async def whole_run(store, run, *facts, ending="done", **launch):
    """Launch, write `facts` and let go; with no `ending`, as if the process had crashed."""
    lease = await store.create(run, launched(**launch))
    ended = [Ended("", ending)] if isinstance(ending, str) else [ending] if ending else []
    await store.append(run, [*facts, *ended], lease)
    await store.release(lease)


async def facts_of(store, run):
    return [entry.fact for entry in await store.read(run)]


def python(body, *arguments):
    """Start a process that runs `body` as a coroutine, with `args` and these helpers at hand."""
    lines = "".join(f"    {line}\n" for line in dedent(body).splitlines())
    source = (
        "import asyncio, os, sys\nfrom rabbet.store import *\nfrom rabbet.store.facts import *\n"
        f"from tests.support.journals import *\nargs = sys.argv[1:]\nasync def main():\n{lines}"
        "asyncio.run(main())"
    )
    return subprocess.Popen(
        [sys.executable, "-c", source, *map(str, arguments)],
        cwd=PROJECT,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )
