"""A turn's state, as a fold over its facts, so that it can be taken up at any point."""

from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from rabbet.agent.facts import (
    AttemptLost,
    Decided,
    Prompted,
    Replied,
    ToolEnded,
    ToolStarted,
    TurnFact,
)
from rabbet.events import Step, ToolCall
from rabbet.models.messages import Call, Message, ToolMessage
from rabbet.models.model import Usage
from rabbet.values import load_json

MAX_REFUSALS = 5


def result_text(result: Any) -> str:
    return result if isinstance(result, str) else msgspec.json.encode(result).decode()


def shown_arguments(call: Call) -> Any:
    try:
        return load_json(call.arguments)
    except ValueError:
        return call.arguments


class Exchange:
    """One reply, and what has become of each of its calls."""

    __slots__ = ("calls", "decided", "ended", "failovers", "replied", "started")

    def __init__(self, replied: Replied, failovers: int) -> None:
        self.replied = replied
        self.failovers = failovers
        self.calls = replied.message.calls
        self.decided: dict[int, Decided] = {}
        self.started: dict[int, list[float]] = {}
        """When each call was started: more than once, if a crash cut it off."""
        self.ended: dict[int, ToolEnded] = {}

    def ending(self, index: int) -> ToolEnded:
        """A call's result. One that was cut off gets one too, or no server would go on."""
        if ended := self.ended.get(index):
            return ended
        if not (starts := self.started.get(index)):
            return ToolEnded(self.replied.key, index, "Not run: the turn ended first.", True)
        why = "The call was cut off before it returned. It may or may not have taken effect."
        return ToolEnded(self.replied.key, index, why, True, started=starts[-1])

    def results(self) -> list[Message]:
        endings = ((call, self.ending(index)) for index, call in enumerate(self.calls))
        return [
            ToolMessage(call.id, call.name, result_text(ended.result), ended.is_error)
            for call, ended in endings
        ]

    def tool_call(self, index: int) -> ToolCall:
        call, ended = self.calls[index], self.ending(index)
        return ToolCall(
            id=call.id,
            name=call.name,
            args=shown_arguments(call),
            result=ended.result,
            duration=ended.duration,
            needs_approval=ended.needs_approval,
            is_error=ended.is_error,
            started=ended.started,
        )


class Turn:
    """`price` is for replies that were not priced when they came: prices are slow to load."""

    def __init__(
        self, facts: Iterable[TurnFact] = (), price: Callable[[Usage], float | None] | None = None
    ) -> None:
        self._price = price
        self._messages: list[Message] = []
        self._failovers_before = 0
        self.prompts: list[Prompted] = []
        self.exchanges: list[Exchange] = []
        self.failovers = 0
        self._begin_attempt()
        for fact in facts:
            self.apply(fact)

    def _begin_attempt(self) -> None:
        self.latest: Exchange | None = None
        self.steps_taken = 0
        self.refusals: list[str] = []
        self.accepted: Call | None = None

    def apply(self, fact: TurnFact) -> None:
        latest = self.latest
        match fact:
            case Replied():
                self.latest = Exchange(fact, self.failovers - self._failovers_before)
                self._failovers_before = self.failovers
                self.exchanges.append(self.latest)
                self._messages.append(fact.message)
                self.steps_taken += 1
            case ToolEnded() if latest and fact.call not in latest.ended:
                latest.ended[fact.call] = fact
                if fact.answers and fact.is_error:
                    self.refusals.append(fact.result)
                elif fact.answers:
                    self.accepted = latest.calls[fact.call]
                if not self.has_open_calls:
                    self._messages += latest.results()
            case ToolStarted() if latest:
                latest.started.setdefault(fact.call, []).append(fact.started)
            case Decided() if latest:
                latest.decided[fact.call] = fact
            case Prompted():
                self._messages = [*self.messages, fact.message]
                self.prompts.append(fact)
                self._begin_attempt()
            case AttemptLost():
                self.failovers += fact.failover

    @property
    def has_open_calls(self) -> bool:
        return self.latest is not None and len(self.latest.ended) < len(self.latest.calls)

    @property
    def is_settled(self) -> bool:
        """Whether its answer was accepted or refused for good, so that no further call runs."""
        return self.accepted is not None or len(self.refusals) >= MAX_REFUSALS

    @property
    def messages(self) -> list[Message]:
        """What it has added to the conversation, with a result for every call."""
        if self.latest and self.has_open_calls:
            return self._messages + self.latest.results()
        return self._messages

    @property
    def text(self) -> str:
        return self.latest.replied.message.text if self.latest else ""

    @property
    def steps(self) -> tuple[Step, ...]:
        return tuple(self.step(number) for number in range(1, len(self.exchanges) + 1))

    def step(self, iteration: int) -> Step:
        exchange = self.exchanges[iteration - 1]
        replied, usage = exchange.replied, exchange.replied.usage
        return Step(
            iteration=iteration,
            model=f"{usage.provider}/{usage.model}",
            provider=usage.provider,
            tokens=usage.tokens,
            cost=self._price(usage) if self._price else replied.cost,
            finish_reason=replied.finish_reason,
            tool_calls=tuple(map(exchange.tool_call, range(len(exchange.calls)))),
            text=replied.message.text,
            started=replied.started,
            duration=replied.duration,
            failovers=exchange.failovers,
        )
