"""examples/support.py, with a real kill and a resume after every write to its journal."""

import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

from rabbet import Memory
from rabbet.store import open_store
from tests.support.pages import ROOT
from tests.support.server import call, calls

CARD = "4111 1111 1111 1111"
STORY = "The lamp flickers whenever the door shuts. " * 330
MESSAGES = ["I prefer short answers.", f"Refund order 17 to {CARD}. {STORY}", f"Thanks. {STORY}"]


def reply(body):
    instructions, last = body["messages"][0]["content"], body["messages"][-1]["content"]
    if instructions.startswith("You write the summary"):
        return "Order 17 was refunded."
    if instructions.startswith("You greet"):
        if last.startswith("I prefer"):
            return call("remember", text="Prefers short answers.")
        return call("transfer_to_billing") if last.startswith("Refund") else "Noted."
    if last.startswith("Transferred"):
        return calls(("find_order", {"order": 17}), ("recall", {"query": "answers"}))
    if "Prefers short answers." in last:
        return call("refund", order=17)
    return f"Refunded to {CARD}." if last.startswith("Refunded") else "Bye."


async def test_a_kill_at_every_fact_loses_nothing_and_repeats_nothing(serve, folder):
    server, store = serve(reply), open_store()
    Path("messages.json").write_text(json.dumps(MESSAGES))
    command = [sys.executable, "-m", "tests.docs.killed_support", ROOT / "examples/support.py"]
    paths = os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")])
    subprocess.run(command, env={**os.environ, "PYTHONPATH": paths}, check=True)

    kills = [json.loads(line) for line in Path("kills.txt").read_text().splitlines()]
    killed_at = {(run, kind) for run, _, written in kills for kind, _ in written}
    for run in ("turn-0", "turn-1", "turn-2"):
        kinds = {type(entry.fact).__name__ for entry in await store.read(run)}
        assert {(run, kind) for kind in kinds - {"Answered"}} <= killed_at
    assert {"HandedOff", "Compacted", "Parked", "ToolStarted"} <= {kind for _, kind in killed_at}

    assert Path("refunds.txt").read_text() == "order 17 to u1\n"
    assert [each.text for each in await Memory(scope="user").list("u1")] == [
        "Prefers short answers."
    ]
    assert set(Counter(server.payloads).values()) == {1}
    assert "Order 17 was refunded." in str(server.requests[-1])
    history = await store.conversations.load("c")
    assert [each.text for each in history if type(each).__name__ == "UserMessage"] == [
        text.replace(CARD, "[card]") for text in MESSAGES
    ]
    assert [history[-3].text, history[-1].text] == ["Refunded to [card].", "Bye."]
    stored = b"".join(file.read_bytes() for file in Path(store.target).parent.glob("runs.db*"))
    assert CARD.encode() not in stored + b"".join(server.payloads)
