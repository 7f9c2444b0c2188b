"""Builds the outline on a run's page: nested rows for its visits and the nodes still to come.

A run may have thousands of visits. So a long list shows only the page of rows that has the chosen
visit, and the rows that need attention.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from msgspec import Struct

from rabbet.dashboard.calls import call_status
from rabbet.durable.keys import VisitPath
from rabbet.events import Spend
from rabbet.flow.nodes import ChoiceNode, LoopNode, MapNode, Node, ParallelNode, sequences
from rabbet.flow.render.labels import detail
from rabbet.flow.walk.visits import Ok
from rabbet.store import TurnTrace, VisitTrace
from rabbet.store.views.timeline import Bar, Timeline
from rabbet.values.display import as_text, brief

PAGE = 50
ROWS = 600
"""After this many rows, blocks are drawn collapsed, unless they hold the chosen visit."""

_URGENT = ("running", "waiting", "failed", "interrupted")
_RUNTIME_VISITS = {
    "open": "copy the tree for {}",
    "land": "land the copies",
    "diff": "read the diff for {}",
}
"""Labels for the visits that the runtime makes by itself, which have no node."""


class Row(Struct, kw_only=True):
    """One line of the outline, with the lines nested under it."""

    path: str
    label: str
    kind: str
    status: str
    """The visit's status, or `pending` or `skipped` for a node that has no visit."""
    branch: str = ""
    note: str = ""
    bar: Bar | None = None
    spend: Spend = Spend()
    children: Sequence["Row | Gap"] = ()
    in_turn: bool = False
    """True for a part of an agent's turn. Its `path` is then an anchor in the page."""


class Gap(Struct, frozen=True):
    """Stands for `count` rows that are left out. Choosing `path` brings them into view."""

    path: str
    count: int


class _Member(Struct, frozen=True):
    """A row that is not built yet, so that building it costs nothing if it is left out."""

    path: str
    status: str
    draw: Callable[[], Row]


class Outline:
    """Builds the rows of one page. `chosen` is the path of the visit that the reader selected."""

    def __init__(self, timeline: Timeline, chosen: str | None) -> None:
        self._timeline = timeline
        self._chosen = VisitPath(chosen or "")
        self._drawn = 0

    def sequence(
        self, nodes: Sequence[Node], visits: Sequence[VisitTrace], prefix: str = ""
    ) -> list[Row | Gap]:
        """The rows for a sequence: its visits so far, and then the nodes that have not begun."""
        by_id, begun = {node.id: node for node in nodes}, {visit.name for visit in visits}
        members = [self._visited(visit, by_id.get(visit.name)) for visit in visits]
        members += (
            _Member(prefix + node.id, "pending", partial(self._node, prefix + node.id, node, None))
            for node in nodes
            if node.id not in begun
        )
        return self._shown(members)

    def turn(self, turn: TurnTrace) -> list[Row]:
        """The rows for a turn's model calls and tool calls, with each delegate under its call."""
        rows = []
        for step in turn.steps:
            place = f"turn-{turn.key}-{step.iteration}"
            row = self._timed(place, f"step {step.iteration}", "model", step.started, step.duration)
            row.note, row.spend = step.model, Spend.of(step.tokens, step.cost)
            if (agent := turn.agent_of(step)) != turn.agent:
                row.note = f"{agent} on {step.model}"
            rows.append(row)
            for number, call in enumerate(step.tool_calls, 1):
                row = self._timed(
                    f"{place}-{number}", call.name, "call", call.started, call.duration
                )
                row.status = call_status(turn, step, number - 1)
                inside = (d for d in turn.delegates if d.called_by == (step.iteration, number))
                row.children = [self._delegate(delegate, row.status) for delegate in inside]
                rows.append(row)
        unplaced = (each for each in turn.delegates if not each.called_by)
        return rows + [self._delegate(delegate, "pending") for delegate in unplaced]

    def _delegate(self, turn: TurnTrace, status: str) -> Row:
        """The row for a delegate's turn. An unfinished turn takes its call's `status`."""
        took = (turn.last_active - turn.started) * 1000
        row = self._timed(f"turn-{turn.key}", turn.agent, "agent", turn.started, took)
        row.spend, row.children = turn.spend, self.turn(turn)
        row.status = turn.ending.status if turn.ending else status
        return row

    def _timed(self, place: str, label: str, kind: str, started: float, duration: float) -> Row:
        bar = self._timeline.bar(started, started + duration / 1000) if started else None
        return Row(path=place, label=label, kind=kind, status="done", bar=bar, in_turn=True)

    def _visited(self, visit: VisitTrace, node: Node | None) -> _Member:
        return _Member(visit.path, visit.status, partial(self._node, visit.path, node, visit))

    def _node(self, path: str, node: Node | None, visit: VisitTrace | None) -> Row:
        """One node's row. A runtime visit has no `node`, and a future node has no `visit`."""
        if visit:
            row = self._spanning(path, VisitPath(visit.name).address, visit.kind, [visit])
            if label := _RUNTIME_VISITS.get(visit.kind):
                row.label, row.kind = label.format(visit.name.partition(":")[0]), ""
        else:
            assert node is not None
            row = Row(path=path, label=node.id, kind=node.kind, status="pending")
        row.note = detail(node) if node else _arguments(visit)
        if visit and visit.kind == "check" and isinstance(visit.outcome, Ok):
            row.note = (
                f"{'passed' if visit.outcome.value['passed'] else 'did not pass'}: {row.note}"
            )
        if visit and path == self._chosen and visit.turns:
            row.children = [each for turn in visit.turns for each in self.turn(turn)]
        elif self._has_room(path) and row.status != "skipped":
            row.children = self._inside(path, node, visit)
        return row

    def _inside(self, path: str, node: Node | None, visit: VisitTrace | None) -> list[Row | Gap]:
        visits = visit.children if visit else []
        if isinstance(node, ChoiceNode):
            return self._shown(list(self._cases(path, node, visit)))
        bodies = sequences(node) if node else {}
        body = next(iter(bodies.values()), ())
        if not isinstance(node, ParallelNode) and not any(child.branch for child in visits):
            is_empty_map = isinstance(node, MapNode) and visit and visit.status == "done"
            return self.sequence(() if is_empty_map else body, visits, f"{path}/")
        branches: dict[str, list[VisitTrace]] = {}
        if isinstance(node, ParallelNode):
            branches = {name: [] for name in bodies}
        own: list[VisitTrace] = []
        for child in visits:
            (branches.setdefault(child.branch, []) if child.branch else own).append(child)
        members = [
            self._branch(path, node, name, bodies.get(name, body), inside)
            for name, inside in branches.items()
        ]
        opens = [self._visited(each, None) for each in own if each.kind == "open"]
        rest = [self._visited(each, None) for each in own if each.kind != "open"]
        return self._shown([*opens, *members, *rest])

    def _branch(
        self,
        block: str,
        node: Node | None,
        name: str,
        nodes: Sequence[Node],
        visits: Sequence[VisitTrace],
    ) -> _Member:
        repeats = isinstance(node, MapNode | LoopNode) or name[0] in "#["
        path = f"{block}{name}" if repeats else f"{block}/{name}"

        def draw() -> Row:
            if len(nodes) == len(visits) == 1 and visits[0].name == nodes[0].id:
                row = self._node(visits[0].path, nodes[0], visits[0])
                row.branch = name
                return row
            row = self._spanning(path, _branch_label(node, name), "", visits)
            if self._has_room(path):
                row.children = self.sequence(nodes, visits, f"{path}/")
            return row

        return _Member(path, _status_of(visits), draw)

    def _cases(self, path: str, node: ChoiceNode, visit: VisitTrace | None) -> Iterator[_Member]:
        visits = visit.children if visit else []
        cases = [(f"when {case.when.source}", case.do) for case in node.cases]
        begun = {child.name.removesuffix(":diff") for child in visits}

        def draw(label: str, nodes: Sequence[Node], taken: bool) -> Row:
            row = self._spanning(f"{path}/{label}", label, "", visits if taken else [])
            if taken or not visit:
                row.children = self.sequence(nodes, visits, f"{path}/")
            else:
                row.status, row.note = "skipped", "not taken" if nodes else "nothing to do"
            row.path = path if taken else row.path
            return row

        for label, nodes in [*cases, *([("otherwise", node.default)] if node.default else [])]:
            taken = any(inside.id in begun for inside in nodes)
            yield _Member(path if taken else "-", "done", partial(draw, label, nodes, taken))

    def _spanning(self, path: str, label: str, kind: str, visits: Sequence[VisitTrace]) -> Row:
        """A row whose time bar and cost cover all of these visits."""
        row = Row(path=path, label=label, kind=kind, status=_status_of(visits))
        if visits:
            row.bar = self._timeline.bar(visits[0].started, visits[-1].ended)
            row.spend = sum((visit.spend for visit in visits), Spend())
        return row

    def _has_room(self, path: str) -> bool:
        return self._drawn < ROWS or self._chosen.is_within(path)

    def _shown(self, members: Sequence[_Member]) -> list[Row | Gap]:
        """Build the chosen page of rows and the urgent ones, with a `Gap` for those left out."""
        places = range(len(members))
        chosen = next((i for i in places if self._chosen.is_within(members[i].path)), 0)
        first = chosen - chosen % PAGE
        urgent = itertools.islice((i for i in places if members[i].status in _URGENT), PAGE)
        shown = {*range(first, first + PAGE), *urgent}
        rows: list[Row | Gap] = []
        for is_shown, group in itertools.groupby(places, shown.__contains__):
            stretch = list(group)
            if is_shown:
                self._drawn += len(stretch)
                rows += (members[place].draw() for place in stretch)
            else:
                nearest = stretch[-1] if stretch[0] < first else stretch[0]
                rows.append(Gap(members[nearest].path, len(stretch)))
        return rows


def _status_of(visits: Sequence[VisitTrace]) -> str:
    ran = [visit for visit in visits if visit.status != "skipped"] or visits
    return ran[-1].status if ran else "pending"


def _branch_label(node: Node | None, name: str) -> str:
    if isinstance(node, LoopNode):
        return f"iteration {name[1:]}"
    return f"item {name[1:-1]}" if isinstance(node, MapNode) else name


def _arguments(visit: VisitTrace | None) -> str:
    """What tells a workflow's call from the others of its name."""
    given = visit.detail if visit else {}
    if "seconds" in given:
        return f"{given['seconds']:g} s"
    values = given["args"].values() if "args" in given else [given.get("question", "")]
    return brief(", ".join(map(as_text, values)), 80)
