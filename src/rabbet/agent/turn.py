"""A turn's state, as a fold over its facts, so that it can be taken up at any point."""

from collections.abc import Callable, Container, Iterable, Iterator
from typing import Any

from msgspec.structs import replace

from rabbet.agent.facts import (
    AttemptLost,
    Compacted,
    Consulted,
    ConversationJoined,
    HandedOff,
    OutputChecked,
    Paid,
    Prompted,
    Replied,
    TurnFact,
)
from rabbet.durable.call_results import result_text
from rabbet.durable.calls import CallState
from rabbet.durable.facts import CallFact, ToolEnded
from rabbet.durable.journal import Fact
from rabbet.events import Step, ToolCall
from rabbet.models.messages import (
    AssistantMessage,
    Call,
    Citation,
    Compaction,
    Message,
    ToolMessage,
    without_positions,
)
from rabbet.models.model import Usage
from rabbet.values import load_json

MAX_REFUSALS = 5
WITHHELD = "(withheld)"
"""It stands in for a message that has not passed its check."""


def shown_arguments(call: Call) -> Any:
    try:
        return load_json(call.arguments)
    except ValueError:
        return call.arguments


class Exchange:
    """One reply, and what has become of each of its calls."""

    __slots__ = ("agent", "calls", "ends_turn", "failovers", "open_count", "replied", "states")

    def __init__(self, replied: Replied, failovers: int, agent: str) -> None:
        self.replied = replied
        self.agent = agent
        self.failovers = failovers
        self.calls = replied.message.calls
        self.states = [CallState() for _ in self.calls]
        self.open_count = len(self.calls)
        self.ends_turn: str | None = None

    @property
    def unended(self) -> list[int]:
        """The positions of the calls that have no result."""
        return [index for index, state in enumerate(self.states) if not state.ended]

    def ending(self, index: int) -> ToolEnded:
        """A call's result. One that was cut off gets one too, or no server would go on."""
        state = self.states[index]
        if state.ended:
            return state.ended
        if not state.starts:
            return ToolEnded(self.replied.key, index, "Not run: the turn ended first.", True)
        why = "The call was cut off before it returned. It may or may not have taken effect."
        return ToolEnded(self.replied.key, index, why, True, started=state.starts[-1])

    def approved_args(self, index: int) -> dict[str, Any] | None:
        """The arguments that an approver put in place of those that it was shown."""
        decided = self.states[index].decided
        return decided.args if decided else None

    def results(self) -> list[Message]:
        messages: list[Message] = []
        for index, call in enumerate(self.calls):
            ended = self.ending(index)
            text = result_text(ended.result)
            args = self.approved_args(index)
            if args is not None and args != shown_arguments(call):
                text += f"\n\n(The approver changed the arguments to {result_text(args)}.)"
            messages.append(ToolMessage(call.id, call.name, text, ended.is_error, ended.media))
        return messages

    def tool_call(self, index: int) -> ToolCall:
        call, ended, args = self.calls[index], self.ending(index), self.approved_args(index)
        return ToolCall(
            id=call.id,
            name=call.name,
            args=shown_arguments(call) if args is None else args,
            result=ended.result,
            duration=ended.duration,
            needs_approval=ended.needs_approval,
            is_error=ended.is_error,
            started=ended.started,
        )


class Turn:
    """One user's message to an agent, and all that the agent did about it.

    Of `facts`, those that are no turn's are passed over. `price` is for replies that were not
    priced when they came, since prices are slow to load.
    """

    def __init__(
        self, facts: Iterable[Fact] = (), price: Callable[[Usage], float | None] | None = None
    ) -> None:
        self._price = price
        self._messages: list[Message] = []
        self._failovers_before = 0
        self.facts: list[TurnFact] = []
        self.position: int | None = None
        """How many messages its conversation had before it."""
        self.prompts: list[Prompted] = []
        self.exchanges: list[Exchange] = []
        self.failovers = 0
        self.attempts = 0
        self.sent_back = 0
        """How many answers of this attempt a check has refused."""
        self.handoffs: list[HandedOff] = []
        self._compacted: tuple[Compaction, int] | None = None
        self._begin_attempt()
        for fact in facts:
            if isinstance(fact, TurnFact):
                self.apply(fact)

    def _begin_attempt(self) -> None:
        self.latest: Exchange | None = None
        self.steps_taken = 0
        self.refusals: list[str] = []
        self.accepted: Call | None = None
        self.checked: OutputChecked | None = None

    def apply(self, fact: TurnFact) -> None:
        self.facts.append(fact)
        match fact:
            case Replied():
                self.latest = Exchange(fact, self.failovers - self._failovers_before, self.agent)
                self._failovers_before = self.failovers
                self.exchanges.append(self.latest)
                compaction, self._compacted = self.compaction, None
                self._messages.append(
                    replace(fact.message, compaction=compaction) if compaction else fact.message
                )
                self.steps_taken += 1
            case Prompted():
                # A model that is to answer again must see what it said.
                before = self._messages if self._is_unchecked else self.messages
                self._messages = [*before, fact.message]
                self.prompts.append(fact)
                self.attempts += not fact.sent_back
                self.sent_back = self.sent_back + 1 if fact.sent_back else 0
                self._begin_attempt()
            case HandedOff():
                self.handoffs.append(fact)
                self.steps_taken = 0
            case Compacted(compaction=new):
                if not new.summary and (old := self.compaction):
                    new = replace(old, intact=new.intact)
                self._compacted = new, len(self._messages)
            case OutputChecked():
                self._apply_check(fact)
            case Consulted():
                pass
            case AttemptLost():
                self.failovers += fact.failover
            case ConversationJoined():
                self.position = fact.position
            case _ if self.latest and not self.latest.states[fact.call].ended:
                self._apply_to_call(self.latest, fact)

    def _apply_check(self, fact: OutputChecked) -> None:
        self.checked = fact
        if fact.changed is None or self.latest is None:
            return
        if self.accepted:
            self.accepted = replace(self.accepted, arguments=fact.changed)
        elif not self.latest.calls:
            self._messages[-1] = self._in_place_of_reply(fact.changed)

    def _in_place_of_reply(self, text: str) -> AssistantMessage:
        reply = self._messages[-1]
        assert isinstance(reply, AssistantMessage)
        cited = () if text == WITHHELD else without_positions(reply.citations)
        return replace(reply, text=text, calls=(), native=None, citations=cited)

    def _apply_to_call(self, latest: Exchange, fact: CallFact) -> None:
        latest.states[fact.call].apply(fact)
        if not isinstance(fact, ToolEnded):
            return
        if fact.answers and fact.is_error:
            self.refusals.append(fact.result)
        elif fact.answers:
            self.accepted = latest.calls[fact.call]
        if latest.ends_turn is None:
            latest.ends_turn = fact.ends_turn
        latest.open_count -= 1
        if not latest.open_count:
            self._messages += latest.results()

    @property
    def agent(self) -> str:
        """The name of the agent that has the turn."""
        if self.handoffs:
            return self.handoffs[-1].agent
        return self.prompts[0].agent if self.prompts else ""

    @property
    def compaction(self) -> Compaction | None:
        """The one since the latest reply, counted back from where the turn now stands."""
        if self._compacted is None:
            return None
        compaction, since = self._compacted[0], len(self._messages) - self._compacted[1]
        kept = compaction.kept + since if compaction.summary else 0
        return replace(compaction, intact=compaction.intact + since, kept=kept)

    def count_of_calls(self, index: int) -> int:
        """How often a tool has been asked for, up to and including this call of the last reply."""
        *earlier, latest = self.exchanges
        calls = [*(call for each in earlier for call in each.calls), *latest.calls[: index + 1]]
        return sum(call.name == calls[-1].name for call in calls)

    def count_of_refused(self, tool: str) -> int:
        """How many calls of a tool, before the last reply, failed without having been started."""
        return sum(
            call.name == tool and not state.starts and bool(state.ended and state.ended.is_error)
            for each in self.exchanges[:-1]
            for call, state in zip(each.calls, each.states, strict=True)
        )

    @property
    def _is_unchecked(self) -> bool:
        latest = self.latest
        return bool(latest and latest.replied.awaits_check and not (latest.calls or self.checked))

    @property
    def was_refused(self) -> bool:
        """Whether it ended because the provider would not take the user's message."""
        last = self.facts[-1] if self.facts else None
        return isinstance(last, AttemptLost) and last.is_refusal and not self.exchanges

    @property
    def has_open_calls(self) -> bool:
        return self.latest is not None and self.latest.open_count > 0

    @property
    def cut_off_calls(self) -> list[int]:
        """The positions of the latest reply's calls that were started and have no result."""
        latest = self.latest
        return [at for at in latest.unended if latest.states[at].starts] if latest else []

    @property
    def has_begun_calls(self) -> bool:
        """Whether any tool has been started, and so may have had an effect."""
        return any(state.starts for each in self.exchanges for state in each.states)

    def has_called(self, tools: Container[str]) -> bool:
        """Whether the model has asked for one of these tools, or has searched the web."""
        return any(
            each.replied.usage.searches or any(call.name in tools for call in each.calls)
            for each in self.exchanges
        )

    @property
    def is_settled(self) -> bool:
        """Whether its answer was accepted or refused for good, so that no further call runs."""
        return self.accepted is not None or len(self.refusals) >= MAX_REFUSALS

    @property
    def messages(self) -> list[Message]:
        """What it has added to the conversation, with a result for every call."""
        if self.latest and self.has_open_calls:
            return self._messages + self.latest.results()
        if self._is_unchecked:
            return [*self._messages[:-1], self._in_place_of_reply(WITHHELD)]
        return self._messages

    @property
    def sent_messages(self) -> list[Message]:
        """The same, as the agent that has the turn is to see them."""
        if self.handoffs and (text := self.handoffs[-1].text) is not None:
            return [replace(self.prompts[0].message, text=text), *self.messages[1:]]
        return self.messages

    @property
    def final_messages(self) -> list[Message]:
        """Those that a resume cannot change: all but a reply that is open or unchecked."""
        is_final = not (self.has_open_calls or self._is_unchecked)
        return self._messages if is_final else self._messages[:-1]

    @property
    def text(self) -> str:
        if self.checked and self.checked.changed is not None and not self.accepted:
            return self.checked.changed
        return self.latest.replied.message.text if self.latest else ""

    @property
    def citations(self) -> tuple[Citation, ...]:
        """Those of all its replies. Only the last reply's have positions, which are in `text`."""
        replies = [each for each in self.messages if isinstance(each, AssistantMessage)]
        last = replies[-1].citations if replies else ()
        earlier = without_positions(each for reply in replies[:-1] for each in reply.citations)
        repeated = without_positions(last)
        return (*(each for each in earlier if each not in repeated), *last)

    def priced_facts(self) -> Iterator[TurnFact]:
        """Its facts as a journal keeps them, for a turn that had none while it ran."""
        for fact in self.facts:
            if self._price and isinstance(fact, Paid) and fact.usage:
                fact = replace(fact, cost=self._price(fact.usage))
            yield fact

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
