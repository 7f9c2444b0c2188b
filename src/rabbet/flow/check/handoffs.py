"""Checks the agents that hand-offs can lead to from one agent."""

from collections.abc import Callable

from rabbet.flow.check.agents import CheckedAgent
from rabbet.flow.check.library import Missing, summary_fault
from rabbet.flow.conditions.errors import quoted
from rabbet.flow.faults import Fault, FlowFaults
from rabbet.flow.read.flow_file import canonical


def read_team(
    entry: str, read: Callable[[str], CheckedAgent]
) -> tuple[dict[str, CheckedAgent], list[Fault]]:
    """The agent and all that it can lead to, by name, and the faults in their `handoffs`.

    `read` gives an agent by name. What it raises for `entry` itself is passed on.
    """
    team, faults = {entry: read(entry)}, list[Fault]()
    for name in (names := [entry]):
        agent = team[name]
        for named in agent.file.keys.get("handoffs", ()):
            target, place = canonical(named.value), agent.file.keys.report.place(named, "handoffs")
            try:
                found = read(target)
            except Missing as missing:
                faults.append(place.fault("unknown-agent", str(missing)))
            except FlowFaults as broken:
                what = f"the agent {quoted(target)}"
                faults.append(summary_fault(place, "broken-agent", what, broken.faults))
            else:
                if why := _conflict(agent, target, found, names):
                    faults.append(place.fault("handoff-conflict", why))
                elif target not in team:
                    team[target] = found
                    names.append(target)
    return team, faults


def _conflict(agent: CheckedAgent, name: str, target: CheckedAgent, team: list[str]) -> str | None:
    from rabbet.models.model import transfer_tool  # Late, since it slows the start of a check.

    tool = transfer_tool(name)
    if target.source.path == agent.source.path:
        return "an agent cannot hand off to itself; remove it from this list"
    if tool in agent.spec.tools:
        return f"this hand-off is the tool `{tool}`, which is in `tools` too; rename that one"
    if twin := next((each for each in team if each != name and transfer_tool(each) == tool), None):
        return f"a hand-off to {quoted(twin)} is the tool `{tool}` too; rename one of the agents"
    return None
