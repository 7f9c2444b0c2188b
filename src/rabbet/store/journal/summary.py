"""A run's row in `runs`: a fold of its facts, written in the same transaction as they are."""

from typing import Any, Literal

from msgspec import Struct, structs

from rabbet.agent.facts import AttemptLost, Consulted, HandedOff, Prompted, Replied, ToolEnded
from rabbet.durable.facts import Ended, Resumed, Status
from rabbet.durable.journal import Fact
from rabbet.events import Failure, Spend
from rabbet.store.backends.database import Connection, marks
from rabbet.store.codec import from_json, plain, preview, to_json
from rabbet.store.errors import no_such_run
from rabbet.store.facts import AgentBegun, Launched, StepHeard
from rabbet.store.journal.usage import usage_of

RunKind = Literal["flow", "agent", "workflow"]

PREVIEW = 200
"""Characters of the input that lists show."""

LAST_FACT = "(SELECT max(seq) FROM facts WHERE facts.run = runs.run)"
"""In a query of `runs`, where the run's journal ends."""

SUMMED = (
    Resumed,
    Ended,
    Prompted,
    HandedOff,
    Replied,
    AttemptLost,
    Consulted,
    ToolEnded,
    AgentBegun,
    StepHeard,
)
"""The facts that can change a row."""


class RunSummary(Struct, frozen=True, kw_only=True):
    """A run as lists show it. Times are Unix seconds.

    Attributes:
        run: The run's id.
        name: The name of its flow, agent or workflow.
        status: How it stands.
        kind: The kind of program that it runs.
        started: When it was launched.
        ended: When it ended, or None if it has not.
        spend: Its tokens and dollars so far.
        error: Why it failed, if it did.
        path: The visit at which it failed.
        failovers: How often a request went on to another model.
        rerun_of: The id of the run that it reruns, if it is a rerun.
        conversation: The id of the conversation that it is a turn of, if any.
        tags: The tags that it was launched with.
        models: The models that answered it, in the order in which each first did.
    """

    run: str
    name: str
    status: Status
    kind: RunKind
    model: str | None
    """The first model that it prompted; until then, the one it was launched with."""
    input: str
    """Its start, on one line."""
    started: float
    ended: float | None
    duration: float | None
    """Milliseconds spent running, without those parked. None until it ends."""
    spend: Spend
    error: Failure | None
    path: str | None
    refused: int
    """Answers that were sent back to the model."""
    failovers: int
    rerun_of: str | None
    resumable: bool = True
    """False for a turn that `record()` kept, which can only be read."""
    conversation: str | None = None
    tags: dict[str, str] = {}
    models: tuple[str, ...] = ()

    @property
    def cursor(self) -> str:
        """For `runs(before=...)`, which goes on after this run."""
        return f"{self.started!r}_{self.run}"

    def to_dict(self) -> dict[str, Any]:
        optional = {
            "costPartial": self.spend.partial or None,
            "error": self.error.to_dict() if self.error else None,
            "path": self.path,
            "rerunOf": self.rerun_of,
            "conversation": self.conversation,
            "tags": self.tags or None,
            "models": list(self.models) or None,
        }
        return {
            "run": self.run,
            "name": self.name,
            "status": self.status,
            "kind": self.kind,
            "model": self.model,
            "input": self.input,
            "started": self.started,
            "ended": self.ended,
            "duration": self.duration,
            "tokens": self.spend.tokens.to_dict(),
            "cost": self.spend.cost,
            "refused": self.refused,
            "failovers": self.failovers,
            **{key: value for key, value in optional.items() if value is not None},
        }


class Row(Struct):
    """The columns, as stored."""

    run: str
    kind: RunKind
    name: str
    status: Status
    started: float
    resumed: float
    """When a process last took it up."""
    input: str
    agents: str = ""
    """All that had a turn in it, each between line breaks."""
    remote: int = 0
    """On Temporal, where no process holds the run as a whole."""
    model: str | None = None
    models: str = ""
    """All that it used, each between line breaks."""
    ended: float | None = None
    duration: float = 0.0
    spend: str = "{}"
    error: str | None = None
    path: str | None = None
    refused: int = 0
    failovers: int = 0
    rerun_of: str | None = None
    resumable: int = 1
    conversation: str | None = None
    tags: str | None = None
    answered_by: str = ""
    """Those of `models` that gave a reply."""
    # `spend` again, in a form that SQL can sort and add.
    tokens: int = 0
    usd: float = 0.0
    unpriced: int = 0

    def summary(self, status: Status | None = None) -> RunSummary:
        return RunSummary(
            run=self.run,
            name=self.name,
            status=status or self.status,
            kind=self.kind,
            model=self.model,
            input=self.input,
            started=self.started,
            ended=self.ended,
            duration=None if self.ended is None else self.duration,
            spend=from_json(self.spend, Spend),
            error=from_json(self.error, Failure) if self.error else None,
            path=self.path,
            refused=self.refused,
            failovers=self.failovers,
            rerun_of=self.rerun_of,
            resumable=bool(self.resumable),
            conversation=self.conversation,
            tags=self.parsed_tags(),
            models=tuple(filter(None, self.answered_by.split("\n"))),
        )

    def apply(self, time: float, fact: Fact, previous: float) -> None:
        """`previous` is the time of the fact before, at which a run that crashed was last alive."""
        if isinstance(fact, Resumed):
            self._stop_clock(previous)
            self.status, self.resumed = "running", time
            self.ended = self.error = self.path = None
            self.remote = int(fact.options.temporal is not None)
        elif isinstance(fact, Ended) and not fact.key:
            self._stop_clock(time)
            self.status, self.ended, self.path = fact.status, time, fact.path
            self.error = to_json(fact.error) if fact.error else None
        elif isinstance(fact, Prompted | HandedOff | AgentBegun):
            self.agents = _with(self.agents, fact.agent)
            self._note_model(fact.model)
        elif usage := usage_of(fact):
            spend = from_json(self.spend, Spend) + usage.spend
            self.spend, self.tokens = to_json(spend), spend.tokens.total
            self.usd, self.unpriced = spend.usd, int(spend.partial)
            self.refused += usage.refused
            self.failovers += usage.failovers
            self._note_model(usage.model)
            if isinstance(fact, Replied | StepHeard):
                self.answered_by = _with(self.answered_by, usage.model)

    def parsed_tags(self) -> dict[str, str]:
        return from_json(self.tags, dict[str, str]) if self.tags else {}

    def _stop_clock(self, time: float) -> None:
        if self.status == "running":
            self.duration += max(0.0, time - self.resumed) * 1000

    def _note_model(self, model: str | None) -> None:
        if model and not self.models:
            self.model = plain(model)
        self.models = _with(self.models, model)


def _with(names: str, name: str | None) -> str:
    line = f"\n{plain(name)}\n" if name else ""
    return names if line in names else names + line


COLUMNS = ", ".join(Row.__struct_fields__)


def insert(db: Connection, run: str, time: float, first: Launched | Prompted) -> None:
    """A durable run begins with `Launched`, and a recorded one with `Prompted`."""
    if isinstance(first, Prompted):
        text = preview(first.message.text, PREVIEW)
        row = Row(run, "agent", plain(first.agent), "running", time, time, text, resumable=0)
        row.conversation = first.conversation and plain(first.conversation)
        row.apply(time, first, time)
    else:
        options, text = first.options, preview(first.input, PREVIEW)
        kind: RunKind = "agent" if first.agent else "workflow" if first.workflow else "flow"
        row = Row(run, kind, plain(first.name), "running", time, time, text)
        has_agents = first.agent or (first.snapshot and first.snapshot.agents)
        row.model = plain(options.model or (has_agents and options.default_model) or "") or None
        row.remote = int(options.temporal is not None)
        row.rerun_of = first.rerun_of
        row.conversation = first.agent.conversation if first.agent else None
    if own := first.tags if isinstance(first, Prompted) else first.options.tags:
        row.tags = to_json(own)
        sql = "INSERT INTO run_tags (run, name, value, started) VALUES (?, ?, ?, ?)"
        db.execute_many(sql, [(run, *tag, time) for tag in own.items()])
    values = structs.astuple(row)
    db.execute(f"INSERT INTO runs ({COLUMNS}) VALUES ({marks(values)})", values)


def load(db: Connection, run: str) -> Row:
    for columns in db.execute(f"SELECT {COLUMNS} FROM runs WHERE run = ?", (run,)):
        return Row(*columns)
    raise no_such_run(run)


def update(db: Connection, run: str, facts: list[tuple[float, Fact]], previous: float) -> Row:
    row = load(db, run)
    before = structs.asdict(row)
    for time, fact in facts:
        row.apply(time, fact, previous)
        previous = time
    # Only what changed, since naming an indexed column rewrites its indexes.
    if changed := {name: new for name, new in structs.asdict(row).items() if new != before[name]}:
        settings = ", ".join(f"{name} = ?" for name in changed)
        db.execute(f"UPDATE runs SET {settings} WHERE run = ?", (*changed.values(), run))
    return row
