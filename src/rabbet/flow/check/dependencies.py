"""Looks up the agents, tools and flows that one flow's nodes name.

It also holds the rules that depend on what those do, however deep inside blocks and called flows
they are: which blocks need `copies`, what may not happen inside a copy, and how deep a flow may
nest.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from rabbet.flow.check.agents import CheckedAgent, all_faults
from rabbet.flow.check.handoffs import read_team
from rabbet.flow.check.library import BUILTIN_TOOLS, WRITING_TOOLS, Library, Missing, summary_fault
from rabbet.flow.conditions.errors import quoted
from rabbet.flow.faults import Fault, FlowFaults, causes_of
from rabbet.flow.nodes import FLOW_SCOPE, AgentSpec, CheckedFlow
from rabbet.flow.read import FlowFile, Written, limits
from rabbet.flow.read.flow_file import canonical
from rabbet.flow.read.parsed import ParsedNode
from rabbet.flow.snapshot import Reading, Signature, Source
from rabbet.values.types import ValueType


class Effects(Struct, frozen=True):
    """What some nodes do, including what the flows that they call do."""

    depth: int = 0
    """How many blocks and calls nest inside them."""
    writer: str | None = None
    """The name of one of their agents that can write files, if any can."""
    commits: bool = False
    worker: str | None = None
    """What else of theirs may change the tree, such as a `check` script, as a message names it."""


class Callee(Struct, frozen=True):
    """A flow that passed its checks, with what its callers and its snapshot need to know."""

    flow: CheckedFlow
    source: Source
    output: ValueType
    effects: Effects
    calls: tuple[str, ...]
    tools: dict[str, Signature]
    classes: dict[str, ValueType] = {}
    reading: Reading = "plain"


class Cycle(Exception):
    """A flow calls itself, directly or through others. The message is the chain of calls."""


class Dependencies:
    """Looks up what one flow names, and reports what is missing or broken.

    Flows and tools are looked up at once, since their output types are needed first. Agents are
    looked up as the builder comes to them.

    Args:
        file: The flow.
        library: Where Python tools are found.
        agent: Gives an agent by name, or raises `Missing` or `FlowFaults`.
        callee: Gives a checked flow by name, or raises one of those or `Cycle`.
    """

    def __init__(
        self,
        file: FlowFile,
        library: Library,
        agent: Callable[[str], CheckedAgent],
        callee: Callable[[str], Callee],
    ) -> None:
        self._report = file.report
        self._library = library
        self.reading: Reading = "plain"
        self._agent = agent
        self._looked_up: dict[str, dict[str, AgentSpec]] = {}
        """Each agent that a node names, with those that it may hand off to."""
        self.agents_of: dict[ParsedNode, list[AgentSpec]] = {}
        self.callees: dict[ParsedNode, Callee] = {}
        self.signatures: dict[ParsedNode, Signature] = {}
        for node in file.drafts:
            if node.kind == "flow" and node.keys.get("flow"):
                self._call(node, node.keys.get("flow"), callee)
            elif node.kind == "tool" and node.keys.get("tool"):
                self._tool(node, node.keys.get("tool"))

    @property
    def agents(self) -> dict[str, AgentSpec]:
        """The agents that could be read, including those of called flows."""
        agents = {name: spec for team in self._looked_up.values() for name, spec in team.items()}
        for flow in {each.flow.name: each.flow for each in self.callees.values()}.values():
            agents |= flow.agents
        return agents

    def agent(self, node: ParsedNode, key: str, named: Written) -> None:
        """Look up an agent that a node names under `key`, and add its team to `agents_of`."""
        name, place = named.value, self._report.place(named, node.keys.at(key))
        if name not in self._looked_up:
            try:
                team, faults = read_team(name, self._agent)
            except Missing as missing:
                node.keys.fault("unknown-agent", key, str(missing), named)
                node.keys.cannot_build(key)
                return
            except FlowFaults as broken:
                what = f"the agent {quoted(name)}"
                self._report.record(summary_fault(place, "broken-agent", what, broken.faults))
                node.keys.cannot_build(key)
                self._looked_up[name] = {}
            else:
                own = [each for agent in team.values() for each in all_faults(self._library, agent)]
                self._adopt([*own, *faults], place.at)
                if faults or any(agent.faults for agent in team.values()):
                    node.keys.cannot_build(key)
                self._looked_up[name] = {each: agent.spec for each, agent in team.items()}
        self.agents_of.setdefault(node, []).extend(self._looked_up[name].values())

    def worker_of(self, node: ParsedNode) -> str | None:
        """Name the node's script, or a Python tool of it that asks for the working tree."""
        if node.kind == "check":
            return f"the script of {quoted(node.id)}"
        if (signature := self.signatures.get(node)) and signature.uses_tree:
            return f"the tool of {quoted(node.id)}"
        for name in (tool for agent in self.agents_of.get(node, ()) for tool in agent.tools):
            with suppress(Missing, FlowFaults):  # These are reported with the agent.
                if name not in BUILTIN_TOOLS and self._library.tool(name).uses_tree:
                    return f"the tool {quoted(name)}"
        return None

    def _adopt(self, faults: list[Fault], at: str) -> None:
        """Report faults from another file. They keep their lines, and `at` names the node here."""
        for fault in faults:
            self._report.record(replace(fault, at=at))

    def _tool(self, node: ParsedNode, named: Written) -> None:
        # A saved run may have a Python tool whose name has since been given to a built-in one.
        if named.value in BUILTIN_TOOLS and not self._report.is_saved:
            cure = "give it to an agent, or run a script with `check`"
            message = f"`{named.value}` is built in, and this takes a Python tool; {cure}"
            node.keys.fault("unknown-tool", "tool", message, named)
            return
        try:
            self.signatures[node] = self._library.tool(named.value)
        except Missing as missing:
            node.keys.fault("unknown-tool", "tool", str(missing), named)
        except FlowFaults as broken:
            self._adopt(broken.faults, node.keys.at("tool"))

    def _call(self, node: ParsedNode, named: Written, callee: Callable[[str], Callee]) -> None:
        try:
            self.callees[node] = callee(canonical(named.value))
        except Missing as missing:
            node.keys.fault("unknown-flow", "flow", str(missing), named)
        except Cycle as cycle:
            message = f"these flows call each other without end: {cycle}; use a `loop` instead"
            node.keys.fault("call-cycle", "flow", message, named)
        except FlowFaults as broken:
            code, what = _code_for(broken.faults), f"the flow {quoted(named.value)}"
            self._report.record(summary_fault(node.keys.place("flow"), code, what, broken.faults))


def _code_for(faults: list[Fault]) -> str:
    """The code for a call of a broken flow.

    A cycle, or calls that nest too deep, is the fault of every flow on the way, and keeps its code.
    """
    causes = causes_of(faults)
    for code in ("call-cycle", "too-large"):
        if all(cause.code == code and cause.at.endswith(".flow") for cause in causes):
            return code
    return "broken-flow"


def check_nesting(nodes: Iterable[ParsedNode], dependencies: Dependencies) -> Effects:
    """Apply the rules on copies and depth to these nodes, and return what they do."""
    return _together([_effects_of(node, dependencies) for node in nodes])


def _together(each: list[Effects]) -> Effects:
    return Effects(
        depth=max((effects.depth for effects in each), default=0),
        writer=next((effects.writer for effects in each if effects.writer), None),
        commits=any(effects.commits for effects in each),
        worker=next((effects.worker for effects in each if effects.worker), None),
    )


def _effects_of(node: ParsedNode, dependencies: Dependencies) -> Effects:
    if node.sequences:
        branches = [check_nesting(each.nodes, dependencies) for each in node.sequences.values()]
        _check_copies(node, branches)
        inner = _together(branches)
        return replace(inner, depth=inner.depth + 1)
    blocks = node.position.blocks()
    agents = dependencies.agents_of.get(node, ())
    writer = next((a.name for a in agents if not set(a.tools).isdisjoint(WRITING_TOOLS)), None)
    effects = Effects(0, writer, node.kind == "commit", dependencies.worker_of(node))
    if callee := dependencies.callees.get(node):
        effects = replace(callee.effects, depth=callee.effects.depth + 1)
        if len(blocks) + effects.depth > limits.MAX_BLOCKS:
            node.keys.fault("too-large", "flow", f"with the flows it calls, {limits.TOO_DEEP}")
    if copied := next((block for block in blocks if block.keys.get("copies")), None):
        _check_in_copy(node, effects, copied, blocks[: blocks.index(copied) + 1])
    return effects


def _check_copies(block: ParsedNode, branches: list[Effects]) -> None:
    """Report a block whose branches can write to one working tree at the same time."""
    keys, cure = block.keys, "add `copies: true`"
    if keys.get("copies", "copies" in keys):
        return
    if block.kind == "map":
        items, at_once = len(keys.get("map", ())) or keys.get("max", 0), keys.get("concurrency", 1)
        if items < 2 or at_once == 1:
            return
        branches, cure = branches * 2, f"{cure}, or set `concurrency: 1`"
    elif block.kind != "parallel":
        return
    message, committers = "", [i for i, each in enumerate(branches) if each.commits]
    if writer := _together(branches).writer:
        message = f"the agent {quoted(writer)} can write; {cure}"
        message += ", and commit after the block" * bool(committers)
    elif committers:
        others = [each for i, each in enumerate(branches) if [i] != committers]
        if worker := _together(others).worker:
            message = (
                f"a commit could take files that {worker} has half written; commit after the block"
            )
    if message:
        keys.fault(
            "copies-needed", block.kind_key, f"its branches run at once in one tree, and {message}"
        )


def _check_in_copy(
    node: ParsedNode, effects: Effects, copied: ParsedNode, inner: list[ParsedNode]
) -> None:
    """Report what a node may not do inside a copy of the working tree.

    `copied` is the nearest block with `copies`, and `inner` the blocks from the node out to that
    one.
    """
    block = quoted(copied.id)
    if effects.commits:
        what = "this commit" if node.kind == "commit" else "a commit of the called flow"
        message = f"{what} would be made in a copy; commit after {block}, when its work has landed"
        node.keys.fault("commit-in-copies", node.kind_key, message)
    if (memory := node.keys.get("memory")) and all(each.id != memory.value for each in inner):
        outer = (FLOW_SCOPE, *(each.id for each in copied.position.blocks()))
        if memory.value in outer:
            cure = f"use {quoted(f'memory: {copied.id}')}, or a block inside it"
            message = f"one conversation would span the separate copies of {block}; {cure}"
            node.keys.fault("memory-outside-copies", "memory", message, memory)
