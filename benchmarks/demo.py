"""A small support team with scripted replies, whose runs fill a store for the pictures."""

import asyncio
import random
import struct
import time
import zlib
from pathlib import Path
from unittest.mock import patch

from rabbet import Agent, Media, ScriptedModel, load_flow, tool
from rabbet.evals import Case, Suite
from rabbet.models import ModelError, call, set_price, submit

TICKET = "I was charged twice for order A-1042. Please refund one of the charges."
REPLY = "Hello,\n\nYou were charged twice for **A-1042**. We have refunded the second $49.00."
FLOW = """---
name: support
description: Sort a ticket, look into it, and write a reply that an editor has checked
input: { ticket: string, plan: free | paid = free }
nodes:
  - { id: sort, agent: clerk, reads: [input.ticket], output: { kind: bug | billing | other } }
  - id: research
    parallel:
      account: [{ id: orders, agent: clerk, reads: [input.ticket] }]
      sources:
        - id: search
          map: [refunds, payments, invoices]
          concurrency: 3
          do: [{ id: look, agent: clerk, reads: [item] }]
  - id: polish
    loop: review.output.approved
    max: 3
    do:
      - { id: draft, agent: writer, memory: polish, reads: [input.ticket] }
      - { id: review, agent: clerk, reads: [draft], output: { approved: boolean } }
  - id: gate
    choice:
      - when: sort.output.kind == "bug"
        do: [{ id: confirm, ask: "File this as a bug?", confirm: true, reads: [input.ticket] }]
    default: []
  - { id: send, agent: writer, reads: [input.ticket] }
---
## sort
Classify the ticket.
## orders
Check the customer's account.
## look
Find our policy on this.
## draft
Draft a reply.
## review
Review the draft.
## send
Write the final reply.
"""
_chance = random.Random(0)


def find_order(order: str) -> dict[str, object]:
    """An order, with its charges."""
    return {"order": order, "charges": [49.0, 49.0]}


@tool(needs_approval=True)
def refund(order: str, dollars: float, reason: str) -> str:
    """Refund a charge."""
    return "Refunded."


def _desk_reply(request):
    last = request.messages[-1].text
    if "twice" in last:
        reason = "The card was charged twice on 3 March."
        return [
            "One charge is a duplicate.",
            call("refund", order="A-1042", dollars=49, reason=reason),
        ]
    if "Where" in last:
        return call("find_order", order="A-1042")
    if "crash" in last:
        return ModelError("the server is overloaded")
    if "warm" in request.instructions:
        return "Good news! Order A-1042 left us on Monday, and should be with you by Thursday."
    return "Order A-1042 left us on Monday, and should arrive by Thursday."


def desk(manner: str = "Be brief and exact.") -> Agent:
    model = ScriptedModel(_desk_reply, "scripted/large")
    instructions = f"You answer the customers of a timber shop. {manner}"
    return Agent("desk", instructions=instructions, tools=[find_order, refund], model=model)


def _team(kinds: list[str], pause: float) -> ScriptedModel:
    verdicts = [False, True]

    async def reply(request):
        await asyncio.sleep(pause * _chance.uniform(1, 2))
        prompt = request.messages[0].text
        if prompt.startswith("Classify"):
            return submit({"kind": kinds.pop(0)})
        if prompt.startswith("Review"):
            return submit({"approved": verdicts.pop(0)})
        return REPLY if "reply" in prompt[:30] else "A duplicate charge is refunded in full."

    return ScriptedModel(reply, "scripted/small")


def _wood() -> bytes:
    """A PNG of something like wood's grain."""

    def chunk(kind: bytes, data: bytes) -> bytes:
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    shades = [_chance.randrange(36) for _ in range(90)]
    rows = b"".join(b"\0" + bytes([180 + s, 135 + s, 80 + s]) * 200 for s in shades)
    head = chunk(b"IHDR", struct.pack(">IIBBBBB", 200, 90, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + head + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


async def _chat() -> None:
    scout = Agent("scout", model=ScriptedModel(["Straight, open grain: it is oak."], "small"))
    sales = Agent("sales", model=ScriptedModel(["A 2 m oak board is **$49**."], "large"))
    script = [
        call("scout", task="Which wood has this grain?"),
        "It is **oak**, and it will take an oil finish well.",
        call("transfer_to_sales"),
    ]
    model = ScriptedModel(script, "small")
    front = Agent("front", tools=[scout.as_tool()], handoffs=[sales], model=model)
    picture = Media("image/png", _wood(), "board.png")
    await front.run("Which wood is this?", media=[picture], conversation="board")
    await front.run("How much is a board of it?", conversation="board")


async def _evaluate(wrong: int) -> None:
    topics = ["refund", "invoice", "delivery", "password", "discount", "damage", "address", "tax"]
    cases = [Case(name=each, input=f"A ticket about {each}", expect=each) for each in topics]

    def reply(request):
        topic = request.messages[-1].text.split()[-1]
        return "other" if topic in topics[-wrong:] else topic

    await Suite("triage", Agent("sorter"), cases).run(ScriptedModel(reply, "small"))


def _days_ago(days: float):
    now = time.time
    return patch("time.time", lambda: now() - days * 86400)


async def fill(project: Path) -> dict[str, str]:
    """Write the project, and make its runs in RABBET_STORE. Gives the ids of those to picture."""
    set_price("scripted/small", input=3, output=15)
    set_price("scripted/large", input=15, output=75)
    files = {"flows/support.md": FLOW} | {
        f"agents/{name}.md": f"---\nname: {name}\ndescription: The {name}\n---\n"
        f"You are the {name} of a small support team. Be brief and exact.\n"
        for name in ("clerk", "writer")
    }
    for name, text in files.items():
        (project / ".rabbet" / name).parent.mkdir(parents=True, exist_ok=True)
        (project / ".rabbet" / name).write_text(text)
    for day, wrong in zip(range(6, 0, -1), (4, 3, 3, 1, 2, 1), strict=True):
        with _days_ago(day):
            await _evaluate(wrong)
            for _ in range(_chance.randint(2, 6)):
                question = _chance.choice(["Where is my order?"] * 5 + ["Why did the app crash?"])
                await desk().run(question, tags={"user": f"u{_chance.randint(1, 4)}"})
    support, user = load_flow("support"), {"user": "u1"}
    await desk().run(TICKET, ask="park", tags=user)
    bug = {"ticket": "The basket empties itself when I sign in."}
    await support.run(bug, model=_team(["bug"], 0), ask="park", tags={"user": "u2"})
    await _chat()
    before = await desk().run("Where is my order?", tags=user)
    after = await desk("Be warm and exact.").run("Where is my order?", tags=user)
    run = await support.run(
        {"ticket": TICKET}, model=_team(["refund", "billing"], 0.2), ask="park", tags=user
    )
    return {"run": run.id, "before": before.id, "after": after.id}
