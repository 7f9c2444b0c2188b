"""Works out the worst-case cost of every node of a flow, and of the flows that it calls."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from rabbet.flow.nodes import (
    AGENT_TIMEOUT,
    FLOW_SCOPE,
    AgentNode,
    AgentSpec,
    AskNode,
    CallNode,
    CheckedFlow,
    CheckNode,
    ChoiceNode,
    CommitNode,
    LoopNode,
    MapNode,
    Node,
    ParallelNode,
    ToolNode,
    ValueNode,
    WaitNode,
    sequences,
    team_of,
)
from rabbet.flow.render import bounds
from rabbet.flow.render.bounds import PERSON, Bound

_DELEGATES = "model calls leave out those of the delegates of"
_INNER_AGENTS = "turns and model calls leave out those of agents that are run by the Python of"
_MIDDLEWARE = "model calls leave out those made by the middleware of"
_SUMMARIES = "model calls leave out further pieces of a long summary, for"
_APPROVALS = "time leaves out waiting for a person to approve the tools of"
_QUESTIONS = "time leaves out waiting for an answer, with no `timeout`, at"
_TOOLS = "time leaves out tools with no `timeout`, at"
_QUEUES = "time leaves out branches waiting their turn for a conversation or a person, in"
_NAMED_IN_A_NOTE = 5
_SENT_BACK = 4
"""How often middleware may send an answer back in one turn, each time with `max-steps` anew."""


class Measures:
    """The bounds of one flow's nodes, and notes on what those bounds leave out.

    Each bound is worked out once for each timeout that the node can inherit from its callers.
    """

    def __init__(
        self, flow: CheckedFlow, run_timeout: float | None, with_agents: Collection[str] = ()
    ) -> None:
        self._agents = flow.agents
        self._run_timeout = run_timeout
        self._with_agents = with_agents
        self._known: dict[tuple[int, float], Bound] = {}
        self._left_out: dict[str, dict[str, None]] = {}
        self.timeout = flow.timeout or AGENT_TIMEOUT
        self.whole = self.of(flow, self.timeout)

    def of(self, part: Node | CheckedFlow, timeout: float) -> Bound:
        if (key := (id(part), timeout)) not in self._known:
            self._known[key] = self._measure(part, timeout)
        return self._known[key]

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(
            f"{what} {', '.join(list(names)[:_NAMED_IN_A_NOTE])}"
            + (f" and {more} more" if (more := len(names) - _NAMED_IN_A_NOTE) > 0 else "")
            for what, names in self._left_out.items()
        )

    def _sequence(self, nodes: Sequence[Node], timeout: float) -> Bound:
        return bounds.one_after_another([self.of(node, timeout) for node in nodes])

    def _inner(self, block: Node, timeout: float) -> list[Bound]:
        return [self._sequence(s, timeout).outside(block.id) for s in sequences(block).values()]

    def _measure(self, node: Node | CheckedFlow, timeout: float) -> Bound:
        if isinstance(node, ToolNode):
            self._note_tools([node.tool])
        match node:
            case CheckedFlow():
                return self._sequence(node.nodes, timeout).outside(FLOW_SCOPE)
            case AgentNode():
                return self._agent(node, self._run_timeout or node.timeout or timeout)
            case ChoiceNode():
                return bounds.worst_of(self._inner(node, timeout))
            case ParallelNode():
                if bounds.may_queue(branches := self._inner(node, timeout)):
                    self._leave_out(_QUEUES, node.id)
                return bounds.at_once(branches)
            case MapNode():
                [item] = self._inner(node, timeout)
                if item.resources and min(node.max, node.at_once[-1]) > 1:
                    self._leave_out(_QUEUES, node.id)
                return bounds.repeated(item, node.max, node.at_once[0])
            case LoopNode():
                return bounds.repeated(self._inner(node, timeout)[0], node.max)
            case CallNode():
                return self.of(node.flow, node.flow.timeout or timeout)
            case AskNode() | ToolNode() if node.timeout is None:
                self._leave_out(_QUESTIONS if isinstance(node, AskNode) else _TOOLS, node.id)
                return Bound()
            case AskNode():
                return Bound(time=_milliseconds(node.timeout), resources=frozenset([PERSON]))
            case ToolNode():
                return Bound(time=(1 + node.retry) * _milliseconds(node.timeout))
            case WaitNode():
                return Bound(time=_milliseconds(node.seconds))
            case CheckNode():
                return Bound(time=_milliseconds(node.timeout))
            case CommitNode() | ValueNode():
                return Bound()

    def _agent(self, node: AgentNode, timeout: float) -> Bound:
        teams = [team_of(name, self._agents.__getitem__) for name in node.agents]
        for agent in (agent for team in teams for agent in team.values()):
            self._note_tools(agent.tools)
            if agent.middleware:
                self._leave_out(_MIDDLEWARE, agent.name)
            if agent.compact:
                self._leave_out(_SUMMARIES, agent.name)
            if "subagent" in agent.tools:
                self._leave_out(_DELEGATES, agent.name)
            if agent.approve:
                self._leave_out(_APPROVALS, agent.name)
        turns = 1 + node.retry
        return Bound(
            turns=turns,
            model_calls=turns * max(map(_model_calls, teams)),
            time=turns * _milliseconds(timeout),
            resources=frozenset((node.memory, name) for name in node.agents if node.memory),
        )

    def _note_tools(self, tools: Sequence[str]) -> None:
        for tool in tools:
            if tool in self._with_agents:
                self._leave_out(_INNER_AGENTS, tool)

    def _leave_out(self, what: str, name: str) -> None:
        self._left_out.setdefault(what, {})[name] = None


def _model_calls(team: dict[str, AgentSpec]) -> int:
    """In one turn of the team's first agent. Each hand-off starts the count of steps again."""
    entry, *others = agents = team.values()
    hops = entry.max_handoffs if _has_cycle(team) else min(entry.max_handoffs, len(others))
    starts = 1 + hops + _SENT_BACK * any(agent.middleware for agent in agents)
    calls_per_step = 2 if any(agent.compact for agent in agents) else 1  # A summary may come first.
    return starts * max(agent.max_steps for agent in agents) * calls_per_step


def _has_cycle(team: dict[str, AgentSpec]) -> bool:
    left = set(team)
    while ends := {name for name in left if left.isdisjoint(team[name].handoffs)}:
        left -= ends
    return bool(left)


def _milliseconds(seconds: float | None) -> int:
    return round((seconds or 0) * 1000)
