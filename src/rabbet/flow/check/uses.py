"""The agents, tools and flows that one flow's nodes name."""

from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from rabbet.flow.check.agents import CheckedAgent, all_faults
from rabbet.flow.check.library import BUILTIN_TOOLS, Library, Missing, relayed
from rabbet.flow.conditions.errors import quoted
from rabbet.flow.faults import Fault, FlowFaults, causes_of
from rabbet.flow.nodes import AgentSpec, CheckedFlow
from rabbet.flow.read import FlowFile, Written
from rabbet.flow.read.drafts import Draft
from rabbet.flow.read.flow_file import canonical
from rabbet.flow.snapshot import Signature, Source
from rabbet.values.types import ValueType


class Reach(Struct, frozen=True):
    """What some nodes do, through the flows that they call too."""

    depth: int = 0
    writer: str | None = None
    """One of its agents that can write."""
    commits: bool = False


class Callee(Struct, frozen=True):
    """A sound flow, with what its callers and its snapshot need."""

    flow: CheckedFlow
    source: Source
    output: ValueType
    reach: Reach
    calls: tuple[str, ...]
    tools: dict[str, Signature]


class Cycle(Exception):
    """The flow is among its own callers."""


class Uses:
    def __init__(
        self,
        file: FlowFile,
        library: Library,
        agent: Callable[[str], CheckedAgent],
        callee: Callable[[str], Callee],
    ) -> None:
        self._report = file.report
        self._library = library
        self._agent = agent
        self._looked_up: dict[str, AgentSpec | None] = {}
        self.agents_of: dict[Draft, list[AgentSpec]] = {}
        self.callees: dict[Draft, Callee] = {}
        self.signatures: dict[Draft, Signature] = {}
        for node in file.drafts:
            if node.kind == "flow" and node.keys.get("flow"):
                self._call(node, node.keys.get("flow"), callee)
            elif node.kind == "tool" and node.keys.get("tool"):
                self._tool(node, node.keys.get("tool"))

    @property
    def agents(self) -> dict[str, AgentSpec]:
        """The sound ones, those of called flows too."""
        agents = {name: spec for name, spec in self._looked_up.items() if spec}
        for flow in {each.flow.name: each.flow for each in self.callees.values()}.values():
            agents |= flow.agents
        return agents

    def agent(self, node: Draft, key: str, named: Written) -> None:
        name, place = named.value, self._report.place(named, node.keys.at(key))
        if name not in self._looked_up:
            try:
                agent = self._agent(name)
            except Missing as missing:
                node.keys.fault("unknown-agent", key, str(missing), named)
                return
            except FlowFaults as broken:
                what = f"the agent {quoted(name)}"
                self._report.faults.append(relayed(place, "broken-agent", what, broken.faults))
                self._looked_up[name] = None
            else:
                self._adopt(all_faults(self._library, agent), place.at)
                self._looked_up[name] = agent.spec
        if spec := self._looked_up[name]:
            self.agents_of.setdefault(node, []).append(spec)

    def _adopt(self, faults: list[Fault], at: str) -> None:
        """They stay at the line to mend, in another file, and say which node they stop."""
        self._report.faults += (replace(fault, at=at) for fault in faults)

    def _tool(self, node: Draft, named: Written) -> None:
        try:
            if named.value in BUILTIN_TOOLS:
                cure = "give it to an agent, or run a script with `check`"
                raise Missing(f"`{named.value}` is built in, and this takes a Python tool; {cure}")
            self.signatures[node] = self._library.tool(named.value)
        except Missing as missing:
            node.keys.fault("unknown-tool", "tool", str(missing), named)
        except FlowFaults as broken:
            self._adopt(broken.faults, node.keys.at("tool"))

    def _call(self, node: Draft, named: Written, callee: Callable[[str], Callee]) -> None:
        try:
            self.callees[node] = callee(canonical(named.value))
        except Missing as missing:
            node.keys.fault("unknown-flow", "flow", str(missing), named)
        except Cycle as cycle:
            message = f"these flows call each other without end: {cycle}; use a `loop` instead"
            node.keys.fault("call-cycle", "flow", message, named)
        except FlowFaults as broken:
            code, what = _code_for(broken.faults), f"the flow {quoted(named.value)}"
            self._report.faults.append(relayed(node.keys.place("flow"), code, what, broken.faults))


def _code_for(faults: list[Fault]) -> str:
    """A cycle, or calls that nest too deep, is the fault of every flow on the way to it."""
    causes = causes_of(faults)
    for code in ("call-cycle", "too-large"):
        if all(cause.code == code and cause.at.endswith(".flow") for cause in causes):
            return code
    return "broken-flow"
