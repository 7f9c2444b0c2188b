"""The checker's entry points: checking flows and agents, and taking and reading snapshots."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import dropwhile

from msgspec.structs import replace

from rabbet.flow.check.agents import CheckedAgent, all_faults, check_agent, tool_faults
from rabbet.flow.check.builder import build_flow
from rabbet.flow.check.delegates import asks_for, is_shipped
from rabbet.flow.check.dependencies import Callee, Cycle, Dependencies
from rabbet.flow.check.handoffs import read_team
from rabbet.flow.check.library import (
    BUILTIN_TOOLS,
    Library,
    Missing,
    SnapshotLibrary,
    is_providers_search,
    summary_fault,
)
from rabbet.flow.check.readings import readings_to_try
from rabbet.flow.check.types import TypeCache
from rabbet.flow.conditions.errors import quoted
from rabbet.flow.faults import Fault, FlowFaults, Place, distinct
from rabbet.flow.nodes import AgentSpec, CheckedFlow
from rabbet.flow.read import FlowFile, limits, read_flow
from rabbet.flow.read.flow_file import canonical
from rabbet.flow.snapshot import FORMAT, Reading, Signature, Snapshot, Source
from rabbet.values import ValueType

_Refusal = Missing | FlowFaults


class Checker:
    """Checks flows and agents by name, and remembers each result.

    Args:
        library: Where the files and tools come from.
        saved_format: The snapshot's `format`, if the files come from one. The rules are then
            waived, as `Report` describes.
        readings: The snapshot's `readings`, if the files come from one.

    Attributes:
        warnings: The warnings about the flows and agents read so far.
    """

    def __init__(
        self,
        library: Library,
        saved_format: int | None = None,
        readings: Mapping[str, Reading] = {},
    ) -> None:
        self._readings = readings
        self.warnings: list[Fault] = []
        self._library = library
        self._saved_format = saved_format
        self._cache = TypeCache()
        self._flows: dict[str, Callee | _Refusal] = {}
        self._agents: dict[str, CheckedAgent | _Refusal] = {}
        self._callers: dict[str, tuple[Source, FlowFile, Iterator[str]]] = {}
        """The flows waiting for their callees, outermost first. Recursion could overflow."""

    def flow(self, name: str) -> CheckedFlow:
        """Check a flow, with the flows, agents and tools that it names.

        Args:
            name: The flow's name.

        Raises:
            FlowFaults: The flow is missing, or it or something that it names has faults.
        """
        self._enter(name)
        while self._callers:
            caller = next(reversed(self._callers))
            source, file, calls = self._callers[caller]
            if callee := next(calls, None):
                self._enter(callee)
                continue
            self._flows[caller] = self._check(caller, source, file)
            del self._callers[caller]
        try:
            return self._callee(name).flow
        except Missing as missing:
            raise FlowFaults([Place(name).fault("unknown-flow", str(missing))]) from None

    def _enter(self, name: str) -> None:
        if name in self._flows or name in self._callers:
            return
        try:
            source = self._library.flow(name)
            file = read_flow(source, self._saved_format, self._library.python_class)
        except (Missing, FlowFaults) as refusal:
            self._flows[name] = refusal
        else:
            calls = filter(None, (node.keys.get("flow") for node in file.drafts))
            self._callers[name] = source, file, (canonical(named.value) for named in calls)

    def _callee(self, name: str) -> Callee:
        if name in self._callers:
            raise Cycle(" → ".join([*dropwhile(name.__ne__, self._callers), name]))
        if isinstance(found := self._flows[name], Exception):
            raise found.with_traceback(None)
        return found

    def _check(self, name: str, source: Source, file: FlowFile) -> Callee | FlowFaults:
        dependencies = Dependencies(file, self._library, self.read_agent, self._callee)
        readings = [self._readings.get(name, "plain")]
        if self._saved_format is None:
            readings = readings_to_try(file, dependencies.signatures.values())
        refusals: list[tuple[FlowFaults, FlowFile]] = []
        for reading in readings:
            if refusals:  # The file holds the faults of the last try.
                file = read_flow(source, None, self._library.python_class)
                dependencies = Dependencies(file, self._library, self.read_agent, self._callee)
            dependencies.reading = reading
            try:
                callee = build_flow(source, file, dependencies, self._cache)
            except FlowFaults as refusal:
                refusals.append((refusal, file))
            else:
                self.warnings += file.report.warnings
                return replace(callee, classes=file.classes, reading=reading)
        nearest, file = min(refusals, key=lambda each: len(each[0].faults))
        self.warnings += file.report.warnings
        return nearest

    def read_agent(self, name: str) -> CheckedAgent:
        """Read an agent, without looking for its tools or raising the faults in what it names.

        Args:
            name: The agent's name.

        Raises:
            Missing: There is no such agent.
            FlowFaults: Its file is broken.
        """
        if name not in self._agents:
            try:
                source = self._library.agent(name)
                agent = check_agent(self._library, name, source, self._saved_format)
            except (Missing, FlowFaults) as refusal:
                self._agents[name] = refusal
            else:
                self._agents[name] = agent
                self.warnings += agent.file.keys.report.warnings
        if isinstance(found := self._agents[name], Exception):
            raise found.with_traceback(None)
        return found

    def agent(self, name: str, *, find_tools: bool = True) -> AgentSpec:
        """Check an agent, and those that it may hand off to.

        Args:
            name: The agent's name.
            find_tools: Whether to look for its Python tools too, which runs the user's code.

        Raises:
            FlowFaults: The agent is missing, or has faults.
        """
        try:
            team, faults = read_team(name, self.read_agent)
        except Missing as missing:
            raise FlowFaults([Place(name).fault("unknown-agent", str(missing))]) from None
        for agent in team.values():
            faults += all_faults(self._library, agent) if find_tools else agent.faults
        if faults:
            raise FlowFaults(distinct(faults))
        return team[name].spec

    def lost_tools(self, name: str) -> list[Fault]:
        """The faults for an agent's Python tools that cannot be found. Raises as `read_agent` does.

        Args:
            name: The agent's name.
        """
        return tool_faults(self._library, self.read_agent(name))

    def snapshot(self, flow: str = "", agents: Iterable[str] = ()) -> Snapshot:
        """Gather everything that a run needs, from flows and agents that have passed their checks.

        Args:
            flow: The name of the flow to run, if there is one.
            agents: The names of agents to include besides the flow's own.
        """
        flows: dict[str, Source] = {}
        tools: dict[str, Signature] = {}
        classes: dict[str, ValueType] = {}
        waiting = [flow] if flow else []
        while waiting:
            if (name := waiting.pop()) not in flows:
                callee = self._callee(name)
                flows[name] = callee.source
                tools |= callee.tools
                classes |= callee.classes
                waiting += callee.calls
        names = [*(self._callee(flow).flow.agents if flow else ()), *agents]
        team: dict[str, CheckedAgent] = {}
        for name in names:
            team |= read_team(name, self.read_agent)[0]
        used = [tool for agent in team.values() for tool in agent.spec.tools]
        own = [t for t in used if not (t in BUILTIN_TOOLS or is_providers_search(self._library, t))]
        tools |= {tool: self._library.tool(tool) for tool in own}
        withheld = self._add_delegates(team, names) if "subagent" in used else {}
        return Snapshot(
            flow=flow,
            flows=flows,
            agents={name: agent.source for name, agent in team.items()},
            skills={name: agent.spec.skills for name, agent in team.items() if agent.spec.skills},
            tools=tools,
            classes=classes,
            readings={name: r for name in flows if (r := self._callee(name).reading) != "plain"},
            format=self._saved_format or FORMAT,
            middleware={
                name: code for agent in team.values() for name, code in agent.middleware.items()
            },
            withheld=withheld,
        )

    def _add_delegates(
        self, team: dict[str, CheckedAgent], named: list[str]
    ) -> dict[str, tuple[str, ...]]:
        """Add those that `subagent` can reach, and give the snapshot's `withheld`."""
        usable = self._usable_agents()
        reached = {name: agent for name, agent in usable.items() if not is_shipped(agent)}
        callers = [each for each in (team | reached).values() if "subagent" in each.spec.tools]
        reached |= {n: a for n, a in usable.items() if any(asks_for(c, a) for c in callers)}
        for name in reached:
            team |= read_team(name, self.read_agent)[0]
        unnamed = {n: a for n, a in team.items() if is_shipped(a) and n not in named}
        return {
            caller.spec.name: names
            for caller in callers
            if (names := tuple(n for n, a in unnamed.items() if not asks_for(caller, a)))
        }

    def _usable_agents(self) -> dict[str, CheckedAgent]:
        """All those of the library. A broken one gets a warning and is left out."""
        delegates: dict[str, CheckedAgent] = {}
        for name in self._library.agent_names():
            try:
                self.agent(name, find_tools=False)
            except FlowFaults as broken:
                first, what = broken.faults[0], f"for `subagent`, the agent {quoted(name)}"
                place = Place(first.file, first.line, first.column, first.at, first.source_line)
                self.warnings.append(summary_fault(place, "broken-agent", what, broken.faults))
            else:
                delegates |= read_team(name, self.read_agent)[0]
        return delegates


def check_snapshot(snapshot: Snapshot) -> CheckedFlow:
    """Build a run's flow again as it was at launch, without reading any file.

    The flow passed its checks then, so it is not held to this release's rules.

    Args:
        snapshot: What the run stored at launch.

    Raises:
        FlowFaults: Something that the run needs cannot be built, or a newer Rabbet launched it.
    """
    try:
        return _checker_for(snapshot).flow(snapshot.flow)
    except RecursionError:  # With the limits off, this is what stops a flow that nests too deep.
        raise FlowFaults([Place(snapshot.flow).fault("too-large", limits.TOO_DEEP)]) from None


def snapshot_agent(snapshot: Snapshot, name: str) -> AgentSpec:
    """Build one of a run's agents again, in the same way as `check_snapshot`.

    Its Python tools are not looked for: a delegate's are found only when it is given a task.

    Args:
        snapshot: What the run stored at launch.
        name: The agent's name.

    Raises:
        FlowFaults: The agent is not in the snapshot, or cannot be built.
    """
    return _checker_for(snapshot).agent(name, find_tools=False)


def _checker_for(snapshot: Snapshot) -> Checker:
    # Unknown keys are waived, so a newer format would be run with its new keys ignored.
    if snapshot.format > FORMAT:
        message = (
            f"the run was saved in format {snapshot.format} of the flow language, and this Rabbet "
            f"reads up to format {FORMAT}; upgrade Rabbet"
        )
        raise FlowFaults([Place(snapshot.flow).fault("unreadable-snapshot", message)])
    return Checker(SnapshotLibrary(snapshot), snapshot.format, snapshot.readings)
