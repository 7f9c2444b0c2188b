"""An agent's turn as people read it, from the facts of a durable run or of `record()`."""

from functools import cached_property

from msgspec.structs import replace

from rabbet.agent.facts import AttemptLost, Consulted, Prompted, spend_of
from rabbet.agent.turn import Exchange, Turn
from rabbet.durable.facts import Ended
from rabbet.durable.journal import Entry
from rabbet.durable.keys import VisitKey
from rabbet.events import Spend, Step
from rabbet.models.messages import Citation
from rabbet.store.facts import AgentBegun, StepHeard
from rabbet.store.journal.usage import usage_of
from rabbet.store.views.asides import Aside, asides_of, blocked_part


class TurnTrace:
    """One turn of an agent. Its steps are worked out on demand: a run may have thousands.

    Args:
        first: The turn's first entry in the journal.
        opening: That entry's fact.
    """

    def __init__(self, first: Entry, opening: Prompted | AgentBegun) -> None:
        self.key = opening.key
        self.agent = opening.agent
        """The one that was prompted. `agent_of` says who had the turn after a hand-off."""
        self.model = opening.model
        """The model that was asked for. Each step names the one that answered."""
        self.instructions = opening.instructions or None
        """A Python agent's. An agent file's are in the run's snapshot."""
        self.started = first.time
        self.entries = [first]
        self.delegates: list[TurnTrace] = []

    @property
    def prompts(self) -> list[str]:
        """The prompt, then what it was told at each retry within the turn."""
        return [
            fact.input if isinstance(fact, AgentBegun) else fact.message.text
            for fact in (entry.fact for entry in self.entries)
            if isinstance(fact, Prompted | AgentBegun)
        ]

    @property
    def prompted(self) -> list[str]:
        """The agent that each of `prompts` was for."""
        facts = (entry.fact for entry in self.entries)
        return [fact.agent for fact in facts if isinstance(fact, Prompted | AgentBegun)]

    def agent_of(self, step: Step) -> str:
        """The name of the agent that replied.

        Args:
            step: One of this turn's steps.
        """
        taken = (each for each in reversed(self.asides) if each.after < step.iteration)
        return next((each.agent for each in taken if each.kind == "handoff"), self.agent)

    @cached_property
    def asides(self) -> list[Aside]:
        """Its hand-offs, its compactions, and what its middleware asked of models and changed."""
        return asides_of(self.agent, (entry.fact for entry in self.entries))

    def asides_after(self, steps: int) -> list[Aside]:
        """Those that came between two steps.

        Args:
            steps: How many steps came before them.
        """
        return [each for each in self.asides if each.after == steps]

    @property
    def blocked(self) -> str:
        """If it failed as `blocked`, what was: `input`, `output`, `tool call` or `model call`."""
        return blocked_part(Turn(entry.fact for entry in self.entries))

    @cached_property
    def steps(self) -> tuple[Step, ...]:
        facts = [entry.fact for entry in self.entries]
        heard = tuple(fact.step for fact in facts if isinstance(fact, StepHeard))
        return heard or Turn(facts).steps

    @cached_property
    def exchanges(self) -> list[Exchange]:
        """Each reply, with the state of its calls. None in a recording of format 1."""
        return Turn(entry.fact for entry in self.entries).exchanges

    @property
    def citations(self) -> tuple[Citation, ...]:
        """The web pages that its replies draw on, as `Result.citations` gives them."""
        return Turn(entry.fact for entry in self.entries).citations

    @property
    def lost(self) -> list[AttemptLost]:
        return [entry.fact for entry in self.entries if isinstance(entry.fact, AttemptLost)]

    @property
    def ending(self) -> Ended | None:
        """Only under `record()`. In a durable run, the visit or the tool call has the outcome."""
        last = self.entries[-1].fact
        return last if isinstance(last, Ended) else None

    @property
    def last_active(self) -> float:
        return self.entries[-1].time

    @property
    def called_by(self) -> tuple[int, int] | None:
        """A delegate's step and call in its caller's turn, from 1, where the key says."""
        return VisitKey.parse(self.key).called_by

    @cached_property
    def spend(self) -> Spend:
        """With its delegates'."""
        own = (used.spend for entry in self.entries if (used := usage_of(entry.fact)))
        return sum((delegate.spend for delegate in self.delegates), sum(own, Spend()))


class Turns:
    """Sorts facts into turns, and delegates under their callers."""

    def __init__(self) -> None:
        self._by_key: dict[str, TurnTrace] = {}
        self._early: dict[str, list[Entry]] = {}
        """What the checks of an input cost, where no turn has begun."""

    def take_early_spend(self, key: str) -> Spend:
        """What was spent on an input that was blocked, and so began no turn."""
        early = self._early.pop(key, None)
        return spend_of(entry.fact for entry in early) if early else Spend()

    def add(self, entry: Entry) -> TurnTrace | None:
        """Gives the turn that `entry` begins, if that is no other turn's delegate."""
        fact = entry.fact
        if turn := self._by_key.get(fact.key):
            turn.entries.append(entry)
        elif isinstance(fact, Consulted):
            self._early.setdefault(fact.key, []).append(entry)
        elif isinstance(fact, Prompted | AgentBegun):
            turn = self._by_key[fact.key] = TurnTrace(entry, fact)
            if early := self._early.pop(fact.key, None):
                turn.entries += (replace(each, time=entry.time) for each in early)
            caller_key = VisitKey.parse(fact.key).caller
            if caller_key is None or not (caller := self._by_key.get(caller_key)):
                return turn
            caller.delegates.append(turn)
        return None
