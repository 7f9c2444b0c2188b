"""Takes examples/support.py through a chat in processes that each get SIGKILL after one write.

The messages come from messages.json, and kills.txt gets the write after which each process died.
"""

import asyncio
import json
import os
import runpy
import signal
import sys
import traceback
from pathlib import Path

import rabbet.runtime.launch
from rabbet.agent.facts import Replied
from rabbet.models import cost_of, resolve_model
from rabbet.store import Store, open_store
from tests.support.journals import usage

support = runpy.run_path(sys.argv[1])["support"]
MESSAGES = json.loads(Path("messages.json").read_text())
KILLS = Path("kills.txt")


def die_after(method):
    """A write that an earlier process died after is let through, or no call could ever be made."""
    write = getattr(Store, method)

    async def writing(store, first, facts, *rest):
        result = await write(store, first, facts, *rest)
        run, facts = getattr(first, "run", first), [facts] if method == "create" else facts
        replies = len(await store.read_kinds(run, [Replied]))
        written = [(type(fact).__name__, getattr(fact, "call", 0)) for fact in facts]
        if (line := json.dumps([run, replies, written])) not in (killed := KILLS.read_text()):
            KILLS.write_text(f"{killed}{line}\n")
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    setattr(Store, method, writing)


async def chat():
    done = {run.run for run in await open_store().runs(status="done")}
    for number, text in enumerate(MESSAGES):
        options = {"conversation": "c", "tags": {"user": "u1"}, "run_id": f"turn-{number}"}
        if options["run_id"] in done:
            continue
        run = await support.run(text, ask="park", **options)
        while run.waiting:
            settled = "done" if Path("refunds.txt").exists() else "retry"
            value = True if run.waiting[0].kind == "approval" else settled
            run = await rabbet.answer(run.id, value, program=support)
        assert run.ok, run


KILLS.write_text("")
for method in ("create", "append", "let_go"):
    die_after(method)
resolve_model(None), cost_of(usage("openai-chat/test"))  # Loaded once, and not by each process.
while True:
    if not (child := os.fork()):
        try:
            asyncio.run(chat())
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    if (status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) != -signal.SIGKILL:
        sys.exit(status)
