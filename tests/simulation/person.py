"""The simulated person, who answers approvals, questions and calls in doubt."""

import asyncio
import random

from rabbet import Approve, Deny
from tests.simulation.plans import DELEGATING_TOOLS
from tests.simulation.tools import receipt


class Person:
    """Whatever they allow is in the ledger before the run can hear of it."""

    def __init__(self, seed, ledger):
        self._seed = seed
        self._ledger = ledger
        self._rng = random.Random(f"{seed}/person")

    def answer(self, wait):
        """The keywords for `rabbet.answer`."""
        if wait.kind == "question":
            return {"value": self._rng.random() < 0.5, "visit": wait.id}
        if wait.kind == "approval":
            return {"value": self._decide(wait.args), "visit": wait.id}
        return {**self._rule(wait), "visit": wait.id}

    def approver(self, world):
        async def approve(call):
            await world.take_time()
            if mishap := world.mishap("raises", "raises CancelledError"):
                world.note("fault", what=f"approver: {mishap}")
                raise (ValueError if mishap == "raises" else asyncio.CancelledError)()
            return self._decide(call.args)

        return approve

    def _decide(self, args):
        """They never change their mind about a call, so only one sum is ever right for it."""
        label = args["label"]
        decision = random.Random(f"{self._seed}/{label}").choice(("yes", "yes", "edited", "no"))
        cents = {"yes": args["cents"], "edited": 7, "no": None}[decision]
        self._ledger.add("decision", "person", label, what=decision, cents=cents)
        if decision == "no":
            return Deny("Not today.")
        return Approve({"label": label, "cents": cents}) if decision == "edited" else Approve()

    def _rule(self, wait):
        """They look whether the call took effect, and repeat only one that has not."""
        label = wait.args["label"]
        if any(line.label == label for line in self._ledger.of("effect")):
            ruling = self._rng.choice(("done", "done", "fail"))
        else:
            is_delegation = wait.tool in DELEGATING_TOOLS
            ruling = "retry" if self._rng.random() < (0.9 if is_delegation else 0.7) else "fail"
        self._ledger.add("ruling", "person", label, what=ruling, wait=wait.id)
        return {"value": ruling, "result": receipt(label) if ruling == "done" else None}
