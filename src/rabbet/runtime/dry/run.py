"""The dry run: the real walker, with a script or made-up values where the world would answer."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

from msgspec import Struct

from rabbet.durable.questions import labels
from rabbet.durable.report import RunReporter
from rabbet.durable.result import Run, concluded
from rabbet.events import new_run_id
from rabbet.flow.nodes import CheckedFlow, LoopNode, Node
from rabbet.flow.walk import Entered, Failed, Left, Ok, Visit, Walk
from rabbet.flow.walk.ledger import VERDICT
from rabbet.flow.walk.questions import answered
from rabbet.flow.walk.visits import AgentVisit, AskVisit, DiffVisit, LandVisit, OpenVisit, WaitVisit
from rabbet.runtime.dry.export import as_answer
from rabbet.runtime.dry.script import answer_type, read_script
from rabbet.values import example


class Rehearsed(Struct, frozen=True):
    """One attempt at a leaf, and what stood in for it."""

    path: str
    kind: str
    prompt: str | None
    """An agent's user message, as it would be sent."""
    outcome: Ok | Failed

    def to_dict(self) -> dict[str, Any]:
        prompt = {"prompt": self.prompt} if self.prompt else {}
        return {"visit": self.path, "kind": self.kind, **prompt, "answer": as_answer(self.outcome)}


class DryRun(Run[Any], frozen=True, kw_only=True):
    """What `dry_run` gives: a `Run`, and the visits that it made.

    Attributes:
        visits: Each attempt at a leaf, with its answer.
    """

    visits: tuple[Rehearsed, ...]
    unscripted: str | None = None
    """The path of the visit that the script had no answer for."""

    def to_dict(self) -> dict[str, Any]:
        unscripted = {"unscripted": self.unscripted} if self.unscripted else {}
        return super().to_dict() | unscripted | {"visits": [v.to_dict() for v in self.visits]}


def dry_run(
    flow: CheckedFlow, input: Any, written: Mapping[str, Any] | str | Path | None
) -> DryRun:
    script = None if written is None else read_script(flow, written)
    walk = Walk(
        flow, input, pass_unconverged=not script, answered_whole=script.covers if script else None
    )
    run_id = new_run_id()
    report = RunReporter(flow.name, (run_id,))
    report.started(input, resumed=False)
    nodes: dict[str, Node] = {}
    visits: list[Rehearsed] = []
    notes: list[str] = []

    def step() -> bool:
        """Answer the first visit that has an answer. The others may yet be cancelled."""
        for visit in walk.pending.values():
            node = nodes.get(visit.path)
            if not (outcome := _unscripted(visit, "" if script else "some changes")):
                assert node is not None
                if not (outcome := script.take(visit.path) if script else _made_up(visit, node)):
                    continue
                prompt = visit.prompt if isinstance(visit, AgentVisit) else None
                visits.append(Rehearsed(visit.path, node.kind, prompt, outcome))
            walk.feed(visit.key, outcome)
            return True
        return False

    while True:
        for change in walk.take_changes():
            report.tell(change)
            if isinstance(change, Entered):
                nodes[change.path] = cast(Node, change.node)
            elif isinstance(change, Left) and not script and _unconverged(change):
                notes.append(f"{change.path}: the loop ends unconverged on made-up answers; passed")
        if walk.result or not step():
            break

    stuck = {"status": "failed", "unscripted": next((v.path for v in walk.pending.values()), None)}
    fields = concluded(walk.result) if walk.result else stuck
    run = DryRun(id=run_id, visits=tuple(visits), notes=tuple(notes), **fields)
    report.ended(run)
    return run


def _unconverged(left: Left) -> bool:
    output = left.ending.output
    return isinstance(left.node, LoopNode) and output is not None and not output["converged"]


def _unscripted(visit: Visit, diff: str) -> Ok | Failed | None:
    """The outcome of a visit that needs only git, or time."""
    match visit:
        case WaitVisit():
            return Ok({})
        case DiffVisit():
            return Ok(diff)
        case OpenVisit():
            return Ok()
        case LandVisit():
            return Ok([{"landed": True} for _ in visit.names])
        case _:
            return None


def _made_up(visit: Visit, node: Node) -> Ok | Failed:
    if isinstance(visit, AskVisit):
        question = visit.question
        return answered(question, question.confirm or [*labels(question), "an answer"][0])
    if (type := answer_type(node)) is VERDICT:
        return Ok({"approved": True, "remarks": "some remarks"})
    return Ok(type and example(type))
