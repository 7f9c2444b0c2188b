"""Sequences, and the nodes that hold them. Each block returns its ending."""

from collections import ChainMap
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from msgspec.structs import replace

from rabbet.durable.walk import Ending, Entered, Left, Origin
from rabbet.flow.nodes import (
    FLOW_SCOPE,
    CallNode,
    CheckedFlow,
    ChoiceNode,
    LoopNode,
    MapNode,
    Node,
    ParallelNode,
)
from rabbet.flow.walk import leaves
from rabbet.flow.walk.computed import is_absent
from rabbet.flow.walk.endings import CANCELLED, NodeFailed, climbed
from rabbet.flow.walk.frame import Frame
from rabbet.flow.walk.machine import Fork, Steps
from rabbet.flow.walk.visits import LandVisit, OpenVisit, ToolVisit
from rabbet.values import Mismatch, narrowed, normalised
from rabbet.values.display import as_text
from rabbet.values.nones import hides_none, with_unset
from rabbet.values.types import StringType

_SKIPPED = Ending()


def whole_flow(flow: CheckedFlow, input: Any, caller: Frame) -> Steps[Ending]:
    frame = replace(
        caller,
        names=ChainMap({"input": input}),
        memories={FLOW_SCOPE: {}},
        ledgers={},
        model=flow.model or caller.model,
        timeout=flow.timeout or caller.timeout,
    )
    return sequence(flow.nodes, frame)


def sequence(nodes: Sequence[Node], frame: Frame) -> Steps[Ending]:
    """The ending of its last node, or of the one whose failure ended it."""
    machine, ending = frame.rules.machine, Ending()
    for node in nodes:
        path = frame.prefix + node.id
        machine.changes.append(Entered(path, node))
        try:
            ending = yield from _node(node, frame, path)
        except GeneratorExit:
            machine.changes.append(Left(path, node, machine.result or CANCELLED))
            raise
        is_skipped, is_computed = ending is _SKIPPED, node.kind == "value"
        machine.changes.append(Left(path, node, ending, is_skipped, is_computed))
        if ending.origin:
            break
        frame.names[node.id] = ending.value
    return ending


def _node(node: Node, frame: Frame, path: str) -> Steps[Ending]:
    try:
        if node.when and not frame.holds(node.when):
            return _SKIPPED
        ended = yield from _KINDS[node.kind](node, frame, path)
        ending = ended if isinstance(ended, Ending) else Ending(ended)
    except NodeFailed as failed:
        ending = Ending(error=failed.error, origin=Origin(failed.error, path, failed.keys))
        frame.rules.machine.failed_visits += 1
    if ending.origin and node.continues and not ending.origin.halts:
        return Ending(error=ending.error)
    return ending


def call(node: CallNode, frame: Frame, path: str) -> Steps[Ending]:
    [value] = yield from frame.need(path, node.input)
    wanted = node.flow.input
    value = as_text(value) if isinstance(wanted, StringType) else narrowed(value, wanted)
    if hides_none(wanted):
        value = with_unset(value, node.input.type, wanted)
    try:
        value = normalised(value, wanted)
    except Mismatch as wrong:  # Bounds, which no check can settle beforehand.
        why = f"`{node.input.text}` is no input for {node.flow.name}: {wrong}"
        raise NodeFailed("schema", why) from None
    if frame.rules.answered_whole and frame.rules.answered_whole(path):
        # To a dry run's script it is one more call with a typed result.
        visit = partial(ToolVisit, path=path, tool=node.flow.name, args={}, output=node.type)
        return Ending((yield from frame.perform(path, lambda key: visit(key=key))))
    ending = yield from whole_flow(node.flow, value, replace(frame, prefix=f"{path}/"))
    return climbed([ending.origin]) if ending.origin else Ending(ending.output)


def choice(node: ChoiceNode, frame: Frame, path: str) -> Steps[Ending]:
    cases = enumerate(node.cases, 1)
    taken = ((str(number), case.do) for number, case in cases if frame.holds(case.when))
    label, nodes = next(taken, ("default", node.default))
    ending = yield from sequence(nodes, frame.inside(node.id, path))
    if ending.origin:
        return climbed([ending.origin])
    return Ending({"case": label} | ({} if ending.output is None else {"output": ending.output}))


def loop(node: LoopNode, frame: Frame, path: str) -> Steps[Ending]:
    lent: dict[str, Any] = {}
    outer = frame.inside(node.id, path, **{node.id: lent})
    if node.ledger:
        outer = outer.with_ledger(node.id)
    if node.carry:
        [lent["carry"]] = yield from outer.need(path, node.carry.first)
    if node.gather:
        lent["gathered"] = []
    for iteration in range(1, node.max + 1):
        here = f"{path}#{iteration}"
        body = replace(outer, prefix=f"{here}/", names=outer.names.new_child())
        ending = yield from sequence(node.do, body)
        if ending.origin:
            return climbed([ending.origin])
        if node.gather and not is_absent(node.gather, body.names):
            # A new list each time, since an earlier node's output may hold the old one.
            lent["gathered"] = lent["gathered"] + (yield from body.need(here, node.gather))
        if stop := _stop(node, body, iteration):
            break
        if node.carry:
            [lent["carry"]] = yield from body.need(here, node.carry.next)
        lent["previous"] = body.names.maps[0]

    converged = stop == "until"
    if not (converged or node.continues or frame.rules.pass_unconverged):
        how = "gave up" if stop == "give-up" else "reached its `max`"
        why = f"{how} at iteration {iteration}, and `{node.until.source}` never held"
        raise NodeFailed("unconverged", f"the loop {why}")
    last = body.names.maps[0]
    output = {"converged": converged, "stop": stop, "iterations": iteration, "last": last}
    return Ending(output | ({"gathered": lent["gathered"]} if node.gather else {}))


def _stop(node: LoopNode, body: Frame, iteration: int) -> str | None:
    if body.holds(node.until):
        return "until"
    if node.give_up and body.holds(node.give_up):
        return "give-up"
    return "cap" if iteration == node.max else None


def parallel(node: ParallelNode, frame: Frame, path: str) -> Steps[Ending]:
    branches = list(node.branches.items())

    def branch(index: int) -> tuple[Sequence[Node], Frame]:
        name, nodes = branches[index]
        return nodes, frame.inside(node.id, f"{path}/{name}")

    entries = yield from _branches(node, frame, path, branch, len(branches), len(branches))
    if isinstance(entries, Ending):
        return entries
    return Ending(dict(zip(node.branches, entries, strict=True)))


def map_(node: MapNode, frame: Frame, path: str) -> Steps[Ending]:
    items: Any = node.items
    limit: Any = node.concurrency
    given = [each for each in (items, limit) if not isinstance(each, tuple | int)]
    values = yield from frame.need(path, *given)
    if not isinstance(node.concurrency, int):
        limit = values.pop()
        if limit < 1 or limit % 1:
            found = f"`{node.concurrency.text}` is {limit}"
            raise NodeFailed("condition", f"{found}, and `concurrency` is a whole number above 0")
    if not isinstance(node.items, tuple):
        [items] = values
        if len(items) > node.max:
            found = f"`{node.items.text}` has {len(items)} items"
            raise NodeFailed("too-many", f"{found}, and the map's `max` is {node.max}")

    def branch(index: int) -> tuple[Sequence[Node], Frame]:
        at = f"{path}[{index + 1}]"
        frame.rules.map_items[at] = items[index]
        inside = frame.inside(node.id, at, item=items[index])
        inside = replace(inside, items=(*frame.items, items[index]))
        return node.do, inside.with_ledger(node.id) if node.ledger else inside

    entries = yield from _branches(node, frame, path, branch, len(items), int(limit))
    if isinstance(entries, Ending):
        return entries
    return Ending([{"item": item, **entry} for item, entry in zip(items, entries, strict=True)])


def _branches(
    node: ParallelNode | MapNode,
    frame: Frame,
    path: str,
    branch: Callable[[int], tuple[Sequence[Node], Frame]],
    count: int,
    limit: int,
) -> Steps[list[dict[str, Any]] | Ending]:
    """Each branch's entry, or the block's failure."""
    copies: dict[int, str] = {}

    def in_copy(index: int) -> Steps[Ending]:
        nodes, inside = branch(index)
        here, opened = inside.prefix.rstrip("/"), 0

        def visit(key: str) -> OpenVisit:
            nonlocal opened
            copies[index], opened = key, opened + 1
            return OpenVisit(key=key, path=here, copy=frame.copy)

        try:
            yield from frame.perform(f"{here}:open", visit)
        except NodeFailed as failed:
            return Ending(error=failed.error, origin=Origin(failed.error, here, failed.keys))
        redone = f"{frame.redone}~{opened}" if opened > 1 else frame.redone
        inside = replace(inside, copy=(*frame.copy, copies[index]), redone=redone)
        return (yield from sequence(nodes, inside))

    start = in_copy if node.copies else lambda index: sequence(*branch(index))
    endings: list[Ending] = yield Fork(start, count, limit, node.fail_fast)
    origins = [ending.origin for ending in endings if ending.origin]
    if any(origin.halts for origin in origins):
        return climbed(origins)

    entries = [ending.value for ending in endings]
    landings: list[str] = []
    if node.copies and copies:
        names = tuple(copies[index] for index in sorted(copies))

        def land(key: str) -> LandVisit:
            landings.append(key)
            return LandVisit(key=key, path=path, copy=frame.copy, names=names)

        landed = yield from frame.perform(f"{path}:land", land)
        by_index = dict(zip(sorted(copies), landed, strict=True))
        entries = [entry | by_index.get(i, {"landed": False}) for i, entry in enumerate(entries)]
    return climbed(origins, also=landings[-1:]) if origins and not node.continues else entries


_KINDS: dict[str, Callable[[Any, Frame, str], Steps[Any]]] = {
    "agent": leaves.agent,
    "tool": leaves.tool,
    "value": leaves.value,
    "ask": leaves.ask,
    "wait": leaves.wait,
    "check": leaves.check,
    "commit": leaves.commit,
    "flow": call,
    "choice": choice,
    "loop": loop,
    "parallel": parallel,
    "map": map_,
}
