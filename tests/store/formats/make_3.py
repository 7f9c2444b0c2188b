"""Made 3.db, 3-runs.db and 3-workflows.db, with the code of format 3:

    python -m tests.store.formats.make_3

Each is its namesake of format 2, migrated. 3.db also has a run that remembered something, and a
conversation with middleware, a hand-off and a summary.
"""

import os
import tempfile
from pathlib import Path

from rabbet import Agent, Compact, Memory, Middleware, ScriptedModel, tool
from rabbet.blocking import block_on
from rabbet.durable.facts import Delivered
from rabbet.models import call
from rabbet.store import open_store
from tests.store.formats.scrub import copy_fixture, save_fixture


@tool(needs_approval=True)
def note(text: str) -> str:
    return "noted"


class Edits(Middleware):
    def check_output(self, output, context):
        return output.upper()

    async def wrap_tool(self, call, context, proceed):
        if call.name == "note":
            call.args["text"] = "Edited."
        return await proceed(call)


def converse(**options):
    options |= {"tags": {"user": "u3"}, "conversation": "c-3", "approver": lambda call: True}
    calls = [call("transfer_to_host"), call("remember", text="Likes thé."), call("note", text="x")]
    model = ScriptedModel([*calls, "Noted.", "Bye."])
    compact = Compact(above=1000, model=ScriptedModel(lambda request: "They like tea."))
    host = Agent("host", tools=[Memory(), note], compact=compact)
    front = Agent("front", model=model, handoffs=[host], middleware=[Edits()])
    assert front.run_sync("Remember it. " * 400, run_id="remembered", **options).ok
    assert front.run_sync("Goodbye.", run_id="summarised", **options).ok


def main(folder):
    os.environ["XDG_CONFIG_HOME"] = str(folder / "config")
    for suffix in (".db", "-runs.db", "-workflows.db"):
        store = open_store(copy_fixture(f"2{suffix}", folder))
        if suffix == ".db":
            converse(store=store.place, tree=folder)
            block_on(store.append("summarised", [Delivered("")], None))
        store.close()
        save_fixture(store.place, folder, f"3{suffix}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary).resolve())
