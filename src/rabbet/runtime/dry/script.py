"""A dry run's script: the answers that stand in for models, tools, scripts and people."""

import re
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

from msgspec import Struct

from rabbet.durable.keys import VisitPath
from rabbet.events import FailureKind
from rabbet.flow.faults import Fault, FlowFaults, Place
from rabbet.flow.nodes import (
    AgentNode,
    AskNode,
    CallNode,
    CheckedFlow,
    Leaf,
    LoopNode,
    MapNode,
    Node,
    ParallelNode,
    ToolNode,
    ValueNode,
    WaitNode,
    sequences,
)
from rabbet.flow.read.document import read_yaml
from rabbet.flow.read.report import Report
from rabbet.flow.walk import Failed, Ok
from rabbet.flow.walk.ledger import VERDICT, unexplained
from rabbet.runtime.catalogue.roots import read_source
from rabbet.values import as_json, mismatch, nearest, normalised
from rabbet.values.examples import filled_in
from rabbet.values.types import ValueType

_SEGMENT = re.compile(r"(?P<id>.*?)(?:#(?P<iteration>\d{1,9})|\[(?P<item>\d{1,9})\])?", re.S)
_NOT_OF_FLOWS = ("cancelled", "raised", "outside-step")
_FAILURES: dict[str, tuple[str, ...]] = {
    "agent": ("provider", "timeout", "schema", "no-tool", "budget"),
    "tool": ("unavailable", "timeout", "schema"),
    "ask": ("nobody", "timeout", "stopped", "unavailable"),
    "check": ("timeout", "unavailable"),
    "value": ("condition",),
    "commit": ("unavailable", "empty-message"),
    "flow": tuple(kind for kind in get_args(FailureKind) if kind not in _NOT_OF_FLOWS),
}


class ScriptProblem(Exception):
    def __init__(self, code: str, message: str) -> None:
        self.code = code
        self.message = message


class _Target(Struct):
    key: str
    """The key in full, with the names of branches."""
    node: Leaf | ValueNode | CallNode
    attempts: int
    """The most that one series can be asked for."""


class Script:
    def __init__(
        self,
        flow: CheckedFlow,
        written: Mapping[str, Any],
        report: Callable[[str, ScriptProblem], None],
    ) -> None:
        """Check what is `written`, telling `report` of each key that has a problem."""
        self._answers: dict[str, Ok | Failed | list[Ok | Failed]] = {}
        self._taken: Counter[str] = Counter()
        for key, answer in written.items():
            try:
                target = _target(flow, key)
                if target.key in self._answers:
                    message = (
                        f"`{target.key}` is answered twice, with and without its branch; keep one"
                    )
                    raise ScriptProblem("answer-flow-overlap", message)
                self._answers[target.key] = _checked(key, answer, target)
            except ScriptProblem as problem:
                report(key, problem)
        for key, whole in _overlaps(list(self._answers)):
            cure = "answer the flow whole or its nodes, not both"
            report(key, ScriptProblem("answer-flow-overlap", f"`{whole}` is answered too: {cure}"))

    def covers(self, path: str) -> bool:
        return path in self._answers or VisitPath(path).address in self._answers

    def take(self, path: str) -> Ok | Failed | None:
        """The answer for this visit's next attempt, if the script has one."""
        exact = path in self._answers
        answers = self._answers.get(path if exact else VisitPath(path).address)
        if not isinstance(answers, list):
            return answers
        # Each map item has a series of its own, and a loop's iterations share one.
        series = path if exact else "*" + re.sub(r"#\d+", "", path)
        if self._taken[series] == len(answers):
            return None
        self._taken[series] += 1
        return answers[self._taken[series] - 1]


def read_script(flow: CheckedFlow, given: Mapping[str, Any] | str | Path) -> Script:
    """From answers, or the path of their YAML or JSON file. Raises `FlowFaults`."""
    answers, places = read_answers(given)
    faults: list[Fault] = []

    def report(key: str, problem: ScriptProblem) -> None:
        place = places.get(key) or Place("script", at=key)
        faults.append(place.fault(problem.code, problem.message))

    script = Script(flow, answers, report)
    if faults:
        raise FlowFaults(sorted(faults, key=lambda fault: fault.line))
    return script


def read_answers(given: Mapping[str, Any] | str | Path) -> tuple[dict[str, Any], dict[str, Place]]:
    """A script's answers, and where each is written."""
    return (as_json(given), {}) if isinstance(given, Mapping) else _read_file(given)


def _read_file(path: str | Path) -> tuple[dict[str, Any], dict[str, Place]]:
    report = Report(read_source(Path(path), "yaml-syntax"))
    written = read_yaml(report)
    if not isinstance(written.value, dict | None):
        message = "a script maps nodes to their answers; write lines such as `sort: an answer`"
        raise report.refusal("yaml-syntax", written, message)
    return written.plain() or {}, {key: report.place(at, key) for key, at in written.keys.items()}


def _target(flow: CheckedFlow, key: str) -> _Target:
    exact, nodes, visits = key != VisitPath(key).address, flow.nodes, 1
    segments, full = deque(key.split("/")), []
    while segments:
        full.append(segment := segments.popleft())
        written = _SEGMENT.fullmatch(segment)
        assert written is not None
        by_id = {each.id: each for each in nodes}
        if (node := by_id.get(written["id"])) is None:
            raise _unknown(f"there is no node `{written['id']}` there", written["id"], list(by_id))
        _check_count(node, written["iteration"], written["item"], exact)
        if isinstance(node, LoopNode) and not exact:
            visits *= node.max
        inner = sequences(node)
        if isinstance(node, ParallelNode) and segments:
            full.append(branch := _take_branch(node, segments))
            inner = {branch: inner[branch]}
        nodes = tuple(each for sequence in inner.values() for each in sequence)
    assert node is not None
    if isinstance(node, WaitNode):
        cure = "a dry run passes it at once, so remove this"
        raise ScriptProblem("answer-unknown-node", f"`{node.id}` is a wait: {cure}")
    if not isinstance(node, Leaf | ValueNode | CallNode):
        cure = "answer the nodes inside it"
        raise ScriptProblem("answer-unknown-node", f"`{node.id}` is a {node.kind}: {cure}")
    retry = node.retry if isinstance(node, AgentNode | ToolNode) else 0
    return _Target("/".join(full), node, visits * (1 + retry))


def _take_branch(node: ParallelNode, segments: deque[str]) -> str:
    """The branch that a key goes on in. Ids are unique, so the key may leave its name out."""
    first, second = (re.split(r"[#\[]", each)[0] for each in [*segments, ""][:2])
    branch_of = {inner.id: name for name, nodes in node.branches.items() for inner in nodes}
    if segments[0] in node.branches and (
        branch_of.get(second) == segments[0] or first not in branch_of
    ):
        return segments.popleft()
    if first in branch_of:
        return branch_of[first]
    raise _unknown(
        f"`{node.id}` has no branch `{segments[0]}`", first, [*node.branches, *branch_of]
    )


def _unknown(what: str, name: str, names: Sequence[str]) -> ScriptProblem:
    close = nearest(name, names)
    cure = f"did you mean `{close}`?" if close else f"there is {', '.join(names) or 'nothing'}"
    return ScriptProblem("answer-unknown-node", f"{what}; {cure}")


def _check_count(node: Node, iteration: str | None, item: str | None, exact: bool) -> None:
    form = {"loop": f"{node.id}#1", "map": f"{node.id}[1]"}.get(node.kind, node.id)
    written = (iteration is not None, item is not None)
    if exact and written != (node.kind == "loop", node.kind == "map"):
        cure = f"in an exact path write it as `{form}`, or leave out every count"
        raise ScriptProblem("answer-unknown-node", f"`{node.id}` is a {node.kind}: {cure}")
    count = iteration or item
    if count and isinstance(node, LoopNode | MapNode) and not 1 <= int(count) <= node.max:
        message = f"`{node.id}` counts from 1 to {node.max}, so it never reaches {count}"
        raise ScriptProblem("answer-past-max", message)


def _checked(key: str, answer: Any, target: _Target) -> Ok | Failed | list[Ok | Failed]:
    if not isinstance(answer, list):
        return _outcome(answer, target.node)
    try:
        series = [_outcome(each, target.node) for each in answer]
    except ScriptProblem as problem:
        if (type := answer_type(target.node)) and not mismatch(answer, type):
            problem.message += ". A list is a series of answers, so put this one inside another"
        raise
    if len(series) > target.attempts:
        message = f"`{key}` is tried at most {target.attempts} times, and has {len(series)} answers"
        raise ScriptProblem("answer-past-max", message)
    return series


def answer_type(node: Node) -> ValueType | None:
    return VERDICT if isinstance(node, AgentNode) and node.verdict else node.type


def _outcome(answer: Any, node: Leaf | ValueNode | CallNode) -> Ok | Failed:
    type = answer_type(node)
    wrong = mismatch(answer, type) if type else None
    if isinstance(answer, dict) and list(answer) == ["fail"] and (wrong or not type):
        if (kind := answer["fail"]) not in (kinds := _FAILURES[node.kind]):
            message = f"`{node.id}` cannot fail with {kind!r}: use one of {', '.join(kinds)}"
            raise ScriptProblem("answer-fail-kind", message)
        return Failed(kind, "the script says so")
    if not wrong and isinstance(node, AskNode) and isinstance(answer, dict) and not node.confirm:
        wrong = _impossible(answer, node)
    if wrong := wrong or (unexplained(answer) if type is VERDICT else None):
        raise ScriptProblem("answer-off-schema", f"this is no answer for `{node.id}`: {wrong}")
    return Ok(filled_in(normalised(answer, type), type) if type else answer)


def _impossible(output: dict[str, Any], node: AskNode) -> str | None:
    """Why no person could have answered so, although the output has the right type."""
    has_answer = output.get("answer") is not None
    if output["answered"] != has_answer:
        return "`answered: true` and `answer` go together; write both, or `answered: false` alone"
    if not has_answer and node.enough is None:
        return (
            "it has no `enough`, so it cannot go unanswered; write `{ fail: nobody }` or an answer"
        )
    if output.get("custom") and (isinstance(node.question, str) or not has_answer):
        return "only an answer to `ask-from` can be `custom`; leave that out"
    return None


def _overlaps(keys: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each key inside a called flow, with the key that answers that flow whole."""
    by_address: dict[str, list[str]] = {}
    for key in keys:
        by_address.setdefault(VisitPath(key).address, []).append(key)
    for key in keys:
        outers = [key[: slash.start()] for slash in re.finditer("/", key)]
        wholes = (
            whole
            for outer in outers
            for whole in by_address.get(VisitPath(outer).address, ())
            if whole in (outer, VisitPath(outer).address) or key == VisitPath(key).address
        )
        if whole := next(wholes, None):
            yield key, whole
