"""A scripted model that works through the planned turns, and notes each reply that it bills."""

import asyncio
import json
import re
from contextlib import aclosing

from msgspec.structs import replace

from rabbet import ScriptedModel
from rabbet.events import Tokens
from rabbet.models import AssistantMessage, ModelError, Reply, Usage, UserMessage, call
from tests.simulation.plans import CENTS, DELEGATING_TOOLS

LARGEST_BILL = 2**40
"""In tokens. It is so large that no two random bills are alike."""
SMALLEST_COIN = 2**-16
"""In dollars. It is a power of two, so that sums are exact in any order."""

_WORTH_REPEATING = re.compile("took longer|timed out|got no reply|no result|interrupted")


class BillingModel(ScriptedModel):
    def __init__(self, world):
        super().__init__(self._reply_to, "simulated/model")
        self._world = world

    async def stream(self, request):
        async with aclosing(super().stream(request)) as deltas:
            async for delta in deltas:
                is_reply = isinstance(delta, Reply)
                yield replace(delta, usage=self._bill(turn_of(request))) if is_reply else delta

    def _bill(self, turn):
        """The count of prompt tokens is the bill's number, by which the journal's copy is found."""
        tokens = Tokens(self._world.rng.randrange(1, LARGEST_BILL), 1)
        self._world.note("bill", turn, number=tokens.prompt)
        return Usage("simulated", "model", tokens, billed=(tokens.prompt % 97 + 1) * SMALLEST_COIN)

    async def _reply_to(self, request):
        world, turn = self._world, turn_of(request)
        world.note("request", turn, messages=len(request.messages))
        mishap = world.mishap("fails", "fails and bills", "hangs")
        try:
            await (world.hang(turn) if mishap == "hangs" else world.take_time())
        except asyncio.CancelledError:
            world.note("given up", turn)
            raise
        if mishap in ("fails", "fails and bills"):
            world.note("fault", turn, what=f"model: {mishap}")
            return ModelError("made to fail", usage=None if mishap == "fails" else self._bill(turn))
        settled = settled_calls(request.messages)
        for calls in world.plan.turns[turn].rounds:
            if left := [each for each in calls if each.label not in settled]:
                return [call(each.tool, label=each.label, cents=CENTS) for each in left]
        return f"{turn} is over"


def turn_of(request):
    texts = (each.text for each in request.messages if isinstance(each, UserMessage))
    return re.findall(r"\bt\d+\b", " ".join(texts))[-1]


def settled_calls(messages):
    """Like a real model, this one pays again if it is told only that a payment timed out."""
    labels, settled = {}, set()
    for message in messages:
        if isinstance(message, AssistantMessage):
            labels = {each.id: json.loads(each.arguments)["label"] for each in message.calls}
        elif not isinstance(message, UserMessage):
            pays = message.name in ("pay", "refund", *DELEGATING_TOOLS)
            if not (pays and message.is_error and _WORTH_REPEATING.search(message.text)):
                settled.add(labels[message.call_id])
    return settled
