"""A few hundred schedules of the simulation. `make simulate` plays 20,000."""

import re

from tests.simulation.campaign import Campaign, explain
from tests.simulation.programs import KINDS

FAULTS = {
    "kill",
    "cancellation",
    "timeout",
    "stall",
    "suspension",
    "lease expiry",
    "lost lease",
    "store error",
    "store error after the commit",
    "budget spent",
    "stop",
    "stop racing an answer",
    "answer to a run that is going",
    "model: fails",
    "model: fails and bills",
    "approver: raises",
    "approver: raises CancelledError",
    "tool: declined",
    "tool: odd error",
    "tool: outcome unknown",
    "tool: catches a park or a stop",
    "tool: a park or a stop in a TaskGroup",
}
ANSWERS = {
    *(f"approval: {answer}" for answer in ("yes", "no", "edited")),
    *(f"doubt: {answer}" for answer in ("retry", "fail", "done")),
}


def test_what_must_always_hold_does():
    campaign = Campaign()
    for _ in campaign.play(range(300)):
        pass

    assert not campaign.failures, "\n".join(explain(*each) for each in campaign.failures.items())
    assert set(campaign.counts["programs"]) == {*KINDS, *(f"{k} in a Runtime" for k in KINDS)}
    assert set(campaign.counts["faults"]) >= FAULTS
    assert set(campaign.counts["answers"]) == ANSWERS
    assert set(campaign.counts["endings"]) == {"done", "failed", "stopped"}


def test_a_seed_plays_alone_as_it_does_among_others():
    def ledgers(seeds):
        """A digest of code is left out, since it depends on the scratch folder's name."""
        texts = (str(schedule.ledger.lines) for schedule in Campaign().play(seeds))
        return [re.sub(r"'code': '\w+'", "", text) for text in texts]

    assert ledgers(range(15)) == [ledgers([seed])[0] for seed in range(15)]
