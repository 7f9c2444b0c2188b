"""`ChatReader`: a run's journal as the events of a chat.

It shows the program's own agents, one reply at a time. Delegates, steps and `tool` nodes show only
where the user is asked about one of their calls. A call is shown when it starts, ends or waits,
since a client sends a decision only once no other call that it knows of is unsettled.
"""

from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from rabbet.agent.facts import OutputChecked, Prompted, Replied
from rabbet.agent.turn import shown_arguments
from rabbet.durable.facts import (
    Answered,
    Decided,
    Ended,
    Parked,
    Resumed,
    ToolEnded,
    ToolProposed,
    ToolStarted,
    VisitDone,
    Wait,
)
from rabbet.durable.journal import Entry, Fact
from rabbet.durable.keys import VisitKey
from rabbet.durable.live import LiveText
from rabbet.durable.walk import Failed
from rabbet.events import Failure
from rabbet.runtime.stream import RunChunk, StreamReader
from rabbet.server.chat.events import (
    Called,
    Event,
    Finished,
    Note,
    Output,
    Pending,
    ReplyEnded,
    Retracted,
    Returned,
    Words,
    call_id,
    call_of,
    decision_id,
    is_for_user,
    stable_id,
)
from rabbet.store.journal.usage import ANSWER_TOOLS

INTERRUPTED = Failure("unavailable", "the answer was interrupted: reconnect to get the rest")
IN_DOUBT = Failure("unavailable", "a tool call was cut off, and must be looked into first")
UNFINISHED = "The turn went on without this, or was stopped."


class ChatReader:
    """`only_turn` is the key of an agent's turn. The client has had the entries up to `after`."""

    def __init__(self, run: str, only_turn: str | None, after: int, *, partial: bool) -> None:
        self.partial = partial
        self.ended: Ended | None = None
        self._run = run
        self._only_turn = only_turn
        self._after = after
        self._chunks = StreamReader(None, partial)
        self._events: list[Event] = []
        self._speaker: str | None = None
        """The turn whose reply is being shown. Other turns' events wait in `_deferred`."""
        self._deferred: list[tuple[str, Event]] = []
        self._replies: dict[str, str] = {}
        """The id of each turn's reply in hand."""
        self._last_text = ""
        self._steps: Counter[str] = Counter()
        self._calls: dict[str, Called] = {}
        self._by_models_id: dict[tuple[str, str], str] = {}
        self._shown: set[str] = set()
        self._denied: set[str] = set()
        self._parked: set[str] = set()
        self._questions: dict[str, Wait] = {}

    @property
    def seq(self) -> int:
        return self._chunks.seq

    def read(self, entry: Entry) -> list[Event]:
        self._read_chunks(self._chunks.read(entry))
        self._read_reply(entry.fact)
        self._read_call(entry.fact)
        self._read_wait(entry.fact)
        events = self._take()
        return events if entry.seq > self._after else []

    def read_live(self, live: LiveText) -> list[Event]:
        def follows(turn: str) -> bool:
            return self._speaker in (None, turn) and self._is_own(turn)

        self._read_chunks(self._chunks.read_live(live, follows))
        return self._take()

    def finish(self, waits: Sequence[Wait]) -> list[Event]:
        """The last events, once the run has ended or has these `waits`."""
        while self._speaker is not None:
            self._end_reply(self._speaker)
        ended = self.ended
        if (
            ended is None
            or ended.status == "interrupted"
            or (ended.status == "waiting" and not waits)
        ):
            return [*self._take(), Finished("interrupted", error=INTERRUPTED)]
        self._settle_the_rest(ended, waits)
        if isinstance(ended.output, str) and ended.output != self._last_text:
            reply = stable_id(self._run, "output")
            self._events += [Words(reply, "text", ended.output), ReplyEnded(reply)]
        elif ended.output is not None and not isinstance(ended.output, str):
            self._events.append(Output(ended.output))
        pending = [self._pending(wait) for wait in waits if is_for_user(wait)]
        is_stuck = not pending and any(wait.kind == "doubt" for wait in waits)
        error = IN_DOUBT if is_stuck else ended.error
        return [*self._take(), Finished(ended.status, ended.output, error, pending)]

    def _settle_the_rest(self, ended: Ended, waits: Sequence[Wait]) -> None:
        """End what will get no result. A page would show it as under way, or keep answering it."""
        if ended.status == "failed":  # A retry goes on with its calls.
            return
        still_open = {wait.id for wait in waits}
        left = [
            call_of(self._run, it) for id, it in self._questions.items() if id not in still_open
        ]
        if ended.status != "waiting":
            left += [
                it for id, it in self._calls.items() if id in self._shown or id in self._parked
            ]
        for call in left:
            self._show("", call)
            self._send("", Returned(call.id, "error", UNFINISHED))

    def _pending(self, wait: Wait) -> Pending:
        call = replace(call_of(self._run, wait), by_client=wait.kind != "approval")
        return Pending(decision_id(self._run, wait), call, call.id in self._shown, wait)

    def _is_own(self, turn: str) -> bool:
        return turn == self._only_turn if self._only_turn else not VisitKey.parse(turn).calls

    def _read_chunks(self, chunks: Iterable[RunChunk]) -> None:
        for chunk in chunks:
            if not self._is_own(turn := chunk.turn):
                continue
            if chunk.kind == "text" or chunk.kind == "reasoning":
                self._send(turn, Words(self._reply_of(turn), chunk.kind, chunk.text))
            elif chunk.kind == "reset":
                self._send(turn, Retracted(self._reply_of(turn)))
            elif chunk.kind == "partial" and self._only_turn:
                self._send(turn, Output(chunk.value))
            elif chunk.kind == "handoff":
                self._send(turn, Note("handoff", {"agent": chunk.agent}))
            elif chunk.kind == "progress" and (id := self._by_models_id.get((turn, chunk.id))):
                self._send(turn, Note("progress", {"toolCallId": id, "message": chunk.message}))

    def _read_reply(self, fact: Fact) -> None:
        turn = fact.key
        if isinstance(fact, Replied):
            if self._is_own(turn):
                self._reply_of(turn)
                self._last_text = fact.message.text
            self._steps[turn] += 1
            if not self._is_own(turn):
                return
            for index, call in enumerate(fact.message.calls):
                if call.name not in ANSWER_TOOLS:
                    id = self._by_models_id[turn, call.id] = self._call_at(turn, index)
                    self._calls[id] = Called(id, call.name, shown_arguments(call))
            for url, title in {each.url: each.title for each in fact.message.citations}.items():
                self._send(turn, Note("source", {"url": url, "title": title}))
            if fact.message.calls or not fact.awaits_check:
                self._end_reply(turn)
        elif isinstance(fact, OutputChecked | Prompted | VisitDone):
            if isinstance(fact, OutputChecked) and fact.changed is not None:
                self._last_text = fact.changed
            if turn in self._replies and _is_blocked(fact):  # It was streamed before its check.
                self._send(turn, Retracted(self._replies[turn]))
            self._end_reply(turn)

    def _read_call(self, fact: Fact) -> None:
        if not isinstance(fact, ToolProposed | Decided | ToolStarted | ToolEnded):
            return
        if (id := self._call_at(fact.key, fact.call)) not in self._calls:
            return
        if isinstance(fact, ToolProposed | Decided):
            if fact.args is not None:
                self._calls[id] = replace(self._calls[id], args=fact.args)
            if isinstance(fact, Decided) and not fact.approved:
                self._denied.add(id)
            return
        self._show(fact.key, self._calls[id])
        if isinstance(fact, ToolEnded):
            # What a step or a node gives is for the program, and not for its user.
            result = (
                fact.result if fact.key in self._steps else "failed" if fact.is_error else "done"
            )
            if id in self._denied:
                self._send(fact.key, Returned(id, "denied", result))
            else:
                self._send(fact.key, Returned(id, "error" if fact.is_error else "ok", result))
            del self._calls[id]

    def _read_wait(self, fact: Fact) -> None:
        if isinstance(fact, Parked) and is_for_user(fact.wait):
            call = call_of(self._run, fact.wait)
            if fact.wait.question:
                self._questions[fact.wait.id] = fact.wait
            else:
                self._calls[call.id] = call
                self._parked.add(call.id)
            if self.seq <= self._after:
                self._shown.add(call.id)
        elif isinstance(fact, Answered) and (wait := self._questions.pop(fact.wait, None)):
            self._show(fact.key, call := call_of(self._run, wait))
            self._send(fact.key, Returned(call.id, "ok", fact.value))
        elif isinstance(fact, Ended | Resumed) and not fact.key:
            self.ended = fact if isinstance(fact, Ended) else None

    def _call_at(self, key: str, index: int) -> str:
        if key in self._steps:
            key = VisitKey.parse(key).in_call(self._steps[key], index + 1)
        return call_id(f"{self._run}:{key}")

    def _show(self, key: str, call: Called) -> None:
        if call.id not in self._shown:
            self._shown.add(call.id)
            self._send(key, call)

    def _reply_of(self, turn: str) -> str:
        if turn not in self._replies:
            self._replies[turn] = stable_id(self._run, turn, self._steps[turn])
        return self._replies[turn]

    def _end_reply(self, turn: str) -> None:
        if reply := self._replies.pop(turn, None):
            self._send(turn, ReplyEnded(reply))

    def _send(self, key: str, event: Event) -> None:
        if self._speaker not in (None, key):
            self._deferred.append((key, event))
            return
        self._events.append(event)
        if isinstance(event, Words):
            self._speaker = key
        elif isinstance(event, ReplyEnded | Retracted):
            deferred, self._deferred, self._speaker = self._deferred, [], None
            for each in deferred:
                self._send(*each)

    def _take(self) -> list[Event]:
        events, self._events = self._events, []
        return events


def _is_blocked(fact: Fact) -> bool:
    outcome = fact.outcome if isinstance(fact, VisitDone) else None
    return isinstance(outcome, Failed) and outcome.kind == "blocked"
