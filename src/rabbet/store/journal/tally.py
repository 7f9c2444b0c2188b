"""A run's share of the overview, in a form that can be added up and taken back."""

import math
from collections.abc import Iterable

from msgspec import Struct

from rabbet.agent.facts import Consulted, HandedOff, Prompted
from rabbet.durable.facts import Ended, Reused, VisitDone
from rabbet.durable.journal import Entry
from rabbet.durable.keys import VisitKey
from rabbet.durable.walk import Failed
from rabbet.events import Spend, Tokens
from rabbet.store.facts import AgentBegun
from rabbet.store.journal.summary import RunSummary
from rabbet.store.journal.usage import Used, usage_of

BIN_RATIO = 1.05
"""Durations are counted in bins this far apart, so a percentile is within 2.5%."""


class Stats(Struct, omit_defaults=True):
    """The totals of some runs, or of some agents' turns.

    Attributes:
        runs: How many runs or turns are counted.
        failed: How many of them failed.
        prompt: The tokens that were sent.
        completion: The tokens that the models wrote.
        usd: The cost in dollars, as far as prices are known.
        unpriced: Above 0 if some usage had no price, so that `usd` is too low.
        refused: How many answers were sent back to the model.
        failovers: How often a request went on to another model.
        bins: A histogram of latencies, which `percentile` reads.
    """

    runs: int = 0
    ended: int = 0
    """Those that are done or failed, which alone have a latency."""
    failed: int = 0
    prompt: int = 0
    completion: int = 0
    usd: float = 0.0
    unpriced: int = 0
    refused: int = 0
    failovers: int = 0
    bins: dict[int, int] = {}

    @property
    def failure_rate(self) -> float | None:
        return self.failed / self.ended if self.ended else None

    @property
    def spend(self) -> Spend:
        # Rounded, since taking runs back leaves a float's dust behind.
        return Spend(Tokens(self.prompt, self.completion), round(self.usd, 10), self.unpriced > 0)

    @property
    def p50(self) -> float | None:
        return self.percentile(0.5)

    @property
    def p95(self) -> float | None:
        return self.percentile(0.95)

    def percentile(self, share: float) -> float | None:
        """A latency in milliseconds, by nearest rank. None if nothing has ended.

        Args:
            share: The share that took no longer, from 0 to 1.
        """
        rank = math.ceil(share * self.ended)
        for number in sorted(self.bins):
            rank -= self.bins[number]
            if rank <= 0:
                return BIN_RATIO**number
        return None

    def add(self, other: "Stats", sign: int = 1) -> None:
        """Add other totals to these, in place.

        Args:
            other: The totals to add.
            sign: -1 to subtract them instead.
        """
        self.runs += sign * other.runs
        self.ended += sign * other.ended
        self.failed += sign * other.failed
        self.prompt += sign * other.prompt
        self.completion += sign * other.completion
        self.usd += sign * other.usd
        self.unpriced += sign * other.unpriced
        self.refused += sign * other.refused
        self.failovers += sign * other.failovers
        bins = self.bins
        for number, count in other.bins.items():
            bins[number] = bins.get(number, 0) + sign * count

    def use(self, used: Used) -> None:
        """Add what a run or a turn used.

        Args:
            used: Its spend, its refused answers and its failovers.
        """
        self.prompt += used.spend.tokens.prompt
        self.completion += used.spend.tokens.completion
        self.usd += used.spend.usd
        self.unpriced += used.spend.partial
        self.refused += used.refused
        self.failovers += used.failovers

    def end(self, duration: float, *, failed: bool) -> None:
        """Count one run or turn as ended.

        Args:
            duration: Its latency in milliseconds.
            failed: Whether it failed.
        """
        number = round(math.log(max(duration, 0.01), BIN_RATIO))
        self.add(Stats(ended=1, failed=int(failed), bins={number: 1}))


class Tally(Struct, omit_defaults=True):
    total: Stats
    agents: dict[str, Stats] = {}
    models: dict[str, Stats] = {}

    def add(self, other: "Tally", sign: int = 1) -> None:
        self.total.add(other.total, sign)
        for ours, theirs in ((self.agents, other.agents), (self.models, other.models)):
            for name, stats in theirs.items():
                sums = _entry(ours, name)
                sums.add(stats, sign)
                if not sums.runs:
                    del ours[name]


class _Turn(Struct):
    visit: str
    agent: str
    model: str
    """The one that answered last."""
    started: float
    last: float
    failed: bool | None
    """None while it is not known how it ended."""
    by_model: dict[str, Stats] = {}

    @property
    def used_anything(self) -> bool:
        return any(stats != Stats() for stats in self.by_model.values())


def tally(run: RunSummary, entries: Iterable[Entry]) -> Tally:
    """The total counts the run; agents and models count its turns, each with its own spend.

    A turn that was handed off counts once for each agent. What was spent outside any turn counts
    under the agent "", so that both tables add up to the total.
    """
    result = Tally(Stats(runs=1))
    result.total.use(Used(None, run.spend, run.refused, run.failovers))
    if run.status in ("done", "failed"):
        result.total.end(run.duration or 0.0, failed=run.status == "failed")
    for turn in _turns(entries):
        agent, last_model = _entry(result.agents, turn.agent), _entry(turn.by_model, turn.model)
        if turn.failed is not None:
            last_model.end((turn.last - turn.started) * 1000, failed=turn.failed)
        for model, stats in turn.by_model.items():
            agent.add(stats)
            stats.runs = 1
            _entry(result.models, model).add(stats)
        agent.runs += 1
    return result


def _turns(entries: Iterable[Entry]) -> list[_Turn]:
    turns: list[_Turn] = []
    current: dict[str, _Turn] = {}
    reused: set[str] = set()

    def begin(entry: Entry, visit: str, agent: str, model: str, failed: bool | None) -> _Turn:
        current[entry.fact.key] = turn = _Turn(visit, agent, model, entry.time, entry.time, failed)
        turns.append(turn)
        return turn

    for entry in entries:
        fact = entry.fact
        if isinstance(fact, Prompted | AgentBegun):
            earlier = current.get(fact.key)
            # In a durable run, nothing marks the end of a delegate that went well.
            key = VisitKey.parse(fact.key)
            failed = False if key.calls and key.visit else None
            turn = begin(entry, key.visit, fact.agent, fact.model, failed)
            if earlier and earlier.agent:
                earlier.failed = True
            elif earlier:  # Its input's checks were paid for before it began.
                turn.by_model, earlier.by_model = earlier.by_model, {}
        elif isinstance(fact, HandedOff) and (giver := current.get(fact.key)):
            begin(entry, giver.visit, fact.agent, fact.model, giver.failed)
            giver.last, giver.failed = entry.time, False
        elif isinstance(fact, Reused):
            reused.add(fact.key)
        elif fact.key in current:
            _apply(current[fact.key], entry)
        elif used := usage_of(fact):
            _apply(begin(entry, "", "", used.model or "", None), entry)
    return [t for t in turns if (t.agent and t.visit not in reused) or t.used_anything]


def _apply(turn: _Turn, entry: Entry) -> None:
    turn.last = entry.time
    match entry.fact:
        case VisitDone(outcome=Failed(kind="stopped" | "cancelled")):
            turn.failed = None
        case VisitDone(outcome=outcome):
            turn.failed = isinstance(outcome, Failed)
        case Ended(status=status):
            turn.failed = {"done": False, "failed": True}.get(status)
        case fact if used := usage_of(fact):
            model = used.model or turn.model
            _entry(turn.by_model, model).use(used)
            if not isinstance(fact, Consulted):
                turn.model = model


def _entry(table: dict[str, Stats], name: str) -> Stats:
    return table.get(name) or table.setdefault(name, Stats())
