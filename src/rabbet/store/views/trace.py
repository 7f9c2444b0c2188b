"""A run as people read it: a pure fold of its journal into a tree of visits."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal

from msgspec import Struct

from rabbet.agent.facts import TurnFact
from rabbet.durable.facts import (
    Answered,
    BlockEntered,
    Decided,
    Ended,
    NodeLeft,
    Options,
    Parked,
    Resumed,
    Reused,
    VisitBegun,
    VisitDone,
    Wait,
)
from rabbet.durable.journal import Entry
from rabbet.durable.keys import VisitKey, VisitPath
from rabbet.durable.walk import Failed, Ok
from rabbet.events import Failure, Spend
from rabbet.store.facts import AgentBegun, Branched, Launched, StepHeard
from rabbet.store.journal.summary import RunSummary
from rabbet.store.journal.waits import OpenWait
from rabbet.store.views.turns import Turns, TurnTrace

VisitStatus = Literal["running", "waiting", "done", "failed", "cancelled", "interrupted", "skipped"]

_OF_TURNS = TurnFact | AgentBegun | StepHeard


class Attempt(Struct):
    """One try at a node that holds no others.

    Attributes:
        key: The visit's key in the journal.
        started: When it began, in Unix seconds.
        detail: What it was to do, such as its `agent`, or its `tool` and `args`.
        ended: When it ended, if it has.
        outcome: Its value or its failure, if it has ended.
        turns: An agent's one turn, or those of the agents that a tool ran.
        decided: For a tool node or a step that needed approval, the decision and any edit.
    """

    key: str
    started: float
    detail: dict[str, Any]
    ended: float | None = None
    outcome: Ok | Failed | None = None
    turns: list[TurnTrace] = []
    decided: Decided | None = None

    @property
    def blocked(self) -> str | None:
        """What a middleware blocked, if an agent's attempt failed so. See `TurnTrace.blocked`."""
        is_blocked = isinstance(self.outcome, Failed) and self.outcome.kind == "blocked"
        if not (is_blocked and "agent" in self.detail):
            return None
        return self.turns[-1].blocked if self.turns else "input"


class VisitTrace(Struct):
    """A node as it was run: a leaf with its attempts, or a block with its children.

    Attributes:
        path: The visit's path, such as `deliver#2/code`.
        kind: The node's kind, such as `agent` or `loop`.
        name: The node's id; for the runtime's own visits, one that ends `:diff`, `:open` or
            `:land`.
        branch: Which of its block's iterations, items or branches it is in: `#2`, `[1]`, `left`, or
            none.
        started: When it began, in Unix seconds.
        ended: When it ended, if it has.
        status: `running`, `waiting`, `done`, `failed`, `cancelled`, `interrupted` or `skipped`.
        error: Why it failed.
        spend: Its tokens and dollars, with its children's.
        reused: Set if a rerun took its outcome from another run.
        attempts: A leaf's tries, in order.
        children: The visits inside a block.
        waits: What it asked of a person, by the wait's id.
        answers: The answers, by the wait's id.
        computed: The output of a `value` node, which has no attempts.
    """

    path: str
    kind: str
    name: str
    branch: str
    started: float
    ended: float | None = None
    status: VisitStatus = "running"
    error: Failure | None = None
    spend: Spend = Spend()
    reused: Reused | None = None
    attempts: list[Attempt] = []
    children: list["VisitTrace"] = []
    waits: dict[str, Wait] = {}
    answers: dict[str, str | bool] = {}
    computed: Any = None

    @property
    def detail(self) -> dict[str, Any]:
        return self.attempts[-1].detail if self.attempts else {}

    @property
    def outcome(self) -> Ok | Failed | None:
        if self.computed is not None:
            return Ok(self.computed)
        return self.attempts[-1].outcome if self.attempts else None

    @property
    def turns(self) -> list[TurnTrace]:
        return [turn for attempt in self.attempts for turn in attempt.turns]

    def answer_in_words(self, wait: str) -> str | bool:
        """An answer as it was given, but for an approval "approved" or "denied", with any reason.

        Args:
            wait: The id of a wait that has an answer.
        """
        answer = self.answers[wait]
        if self.waits[wait].kind != "approval":
            return answer
        return "approved" if answer is True else f"denied: {answer}" if answer else "denied"

    def walk(self) -> Iterator["VisitTrace"]:
        yield self
        for child in self.children:
            yield from child.walk()


class Trace(Struct):
    """A run as a tree of visits.

    Attributes:
        summary: Its status, error, path and spend.
        waits: What it needs a person to answer.
        seq: The number of the last fact that it covers.
        launched: The run's first fact.
        options: Those in force, which a resume may have changed.
        turn: A recorded agent has this, in place of `launched`, `options` and visits.
        input: The run's input.
        output: Its output, once it is done.
        failed_visits: How many visits failed in a run that is done all the same.
        branch: The git branch that it commits on, if any.
        visits: The outermost visits, in the order begun.
        by_path: Every visit, by its path.
        marks: The entries at which a process took the run up or let go of it.
    """

    summary: RunSummary
    waits: list[OpenWait]
    seq: int = 0
    launched: Launched | None = None
    options: Options | None = None
    turn: TurnTrace | None = None
    input: Any = None
    output: Any = None
    branch: str | None = None
    visits: list[VisitTrace] = []
    by_path: dict[str, VisitTrace] = {}
    failed_visits: int = 0
    marks: list[Entry] = []


def fold(summary: RunSummary, waits: list[OpenWait], entries: Iterable[Entry]) -> Trace:
    folder = _Folder(Trace(summary, waits))
    for entry in entries:
        folder.apply(entry)
    trace = folder.trace
    waiting = {each.wait.visit for each in waits}
    unended: VisitStatus = "running" if summary.status == "running" else "interrupted"
    for visit in trace.visits:
        _settle(visit, waiting, "cancelled" if summary.status == "stopped" else unended)
    return trace


class _Folder:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self._blocks: dict[str, VisitTrace] = {}
        self._attempts: dict[str, tuple[VisitTrace, Attempt]] = {}
        self._parked: dict[str, VisitTrace] = {}
        self._turns = Turns()

    def apply(self, entry: Entry) -> None:
        trace, time = self.trace, entry.time
        trace.seq = entry.seq
        if isinstance(entry.fact, _OF_TURNS):  # Most facts are, and each `case` takes time.
            self._add_to_turn(entry)
            return
        match fact := entry.fact:
            case VisitBegun():
                self._begin(fact, time)
            case VisitDone():
                self._finish(fact, time)
            case BlockEntered():
                self._blocks[fact.key] = self._open(fact.key, fact.kind, time)
            case NodeLeft():
                visit = trace.by_path.get(fact.key) or self._open(fact.key, fact.kind, time)
                _end(visit, time, fact.error)
                visit.status = "skipped" if fact.skipped else visit.status
                visit.computed = fact.output
            case Parked() if parked := trace.by_path.get(fact.wait.visit):
                parked.waits[fact.wait.id] = fact.wait
                self._parked[fact.wait.id] = parked
            case Answered() if fact.wait in self._parked:
                self._parked[fact.wait].answers[fact.wait] = fact.value
            case Reused() if fact.key in self._attempts:
                self._attempts[fact.key][0].reused = fact
            case Launched(key=""):
                trace.launched, trace.options, trace.input = fact, fact.options, fact.input
                trace.marks.append(entry)
            case Resumed():
                trace.options = fact.options
                trace.marks.append(entry)
            case Branched():
                trace.branch = fact.branch
            case Ended():
                trace.output = trace.output if fact.key else fact.output
                trace.marks += [] if fact.key else [entry]
                trace.failed_visits = fact.failed_visits
                self._add_to_turn(entry)

    def _open(self, path: str, kind: str, time: float) -> VisitTrace:
        if visit := self.trace.by_path.get(path):
            visit.status, visit.ended, visit.error = "running", None, None
            return visit
        around, prefix = VisitPath(path).enclosing, VisitPath(path).prefix
        if prefix:  # The visit that it runs inside holds it as a block does.
            host = prefix.rpartition(":")[0]
            if host in self.trace.by_path:
                self._blocks[prefix.rstrip("/")] = self.trace.by_path[host]
        start = next((at for at in around if at in self._blocks), "")
        block = self._blocks.get(start)
        branch, _, name = path[len(start) :].rpartition("/")
        visit = self.trace.by_path[path] = VisitTrace(path, kind, name, branch.lstrip("/"), time)
        (block.children if block else self.trace.visits).append(visit)
        return visit

    def _begin(self, fact: VisitBegun, time: float) -> None:
        visit = self._open(str(VisitKey.parse(fact.key).path), fact.kind, time)
        if fact.key not in self._attempts:
            visit.attempts.append(Attempt(fact.key, time, fact.detail))
            self._attempts[fact.key] = visit, visit.attempts[-1]
        attempt = self._attempts[fact.key][1]
        attempt.detail, attempt.ended, attempt.outcome = fact.detail, None, None

    def _finish(self, fact: VisitDone, time: float) -> None:
        if fact.key not in self._attempts:
            return
        visit, attempt = self._attempts[fact.key]
        if (early := self._turns.take_early_spend(fact.key)) != Spend():
            visit.spend += early
        attempt.ended, attempt.outcome = time, fact.outcome
        # An unanswered question may have a default: if not, `NodeLeft` follows and says so.
        if isinstance(fact.outcome, Failed) and visit.kind != "ask":
            _end(visit, time, Failure(fact.outcome.kind, fact.outcome.message))
        else:
            _end(visit, time, None)

    def _add_to_turn(self, entry: Entry) -> None:
        if isinstance(fact := entry.fact, Decided) and fact.key in self._attempts:
            attempt = self._attempts[fact.key][1]
            attempt.decided = None if "agent" in attempt.detail else fact
        if not (turn := self._turns.add(entry)):
            return
        if not turn.key:
            self.trace.turn, self.trace.input = turn, turn.prompts[0]
        elif (key := VisitKey.parse(turn.key).visit) in self._attempts:
            self._attempts[key][1].turns.append(turn)


def _end(visit: VisitTrace, time: float, error: Failure | None) -> None:
    visit.ended, visit.error = time, error
    if error is None:
        visit.status = "done"
    else:
        visit.status = "cancelled" if error.kind in ("cancelled", "stopped") else "failed"


def _settle(visit: VisitTrace, waiting: set[str], unended: VisitStatus) -> None:
    """Add up the spend, and say what became of a visit that has no end in the journal."""
    for child in visit.children:
        _settle(child, waiting, unended if visit.ended is None else "cancelled")
        visit.spend += child.spend
    for turn in visit.turns:
        visit.spend += turn.spend
    if visit.ended is None:
        inside = {child.status for child in visit.children}
        waits = visit.path in waiting or ("waiting" in inside and "running" not in inside)
        visit.status = "waiting" if waits else unended
