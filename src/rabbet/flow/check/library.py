"""Where the checker gets what a flow names: the roots on disk, or a run's snapshot."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypeVar

from msgspec.structs import replace

from rabbet.flow.conditions.errors import quoted
from rabbet.flow.faults import Fault, Place, causes_of
from rabbet.flow.read import SkillFile
from rabbet.flow.snapshot import Signature, Snapshot, Source

WRITING_TOOLS = ("write", "edit", "bash", "subagent")
BUILTIN_TOOLS = ("read", "grep", "find", "ls", *WRITING_TOOLS)

_MOST_QUOTED = 10
_T = TypeVar("_T")


class Missing(LookupError):
    """Nothing has that name. The message holds the cure."""


class Library(Protocol):
    """A look-up raises `Missing`, or `FlowFaults` if it finds a file that it cannot read."""

    def flow(self, name: str) -> Source: ...

    def agent(self, name: str) -> Source: ...

    def skill(self, name: str, agent: str) -> SkillFile: ...

    def tool(self, name: str) -> Signature: ...

    def agent_names(self) -> Sequence[str]: ...

    def check_server(self, name: str, entry: Mapping[str, Any]) -> None:
        """Raises `ValueError` for an MCP server that could not be started as written."""


class SnapshotLibrary:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot

    def flow(self, name: str) -> Source:
        return _stored("flow", name, self._snapshot.flows)

    def agent(self, name: str) -> Source:
        return _stored("agent", name, self._snapshot.agents)

    def skill(self, name: str, agent: str) -> SkillFile:
        skills = {skill.name: skill for skill in self._snapshot.skills.get(agent, ())}
        return SkillFile(_stored("skill", name, skills))

    def tool(self, name: str) -> Signature:
        return _stored("tool", name, self._snapshot.tools)

    def agent_names(self) -> Sequence[str]:
        return list(self._snapshot.agents)

    def check_server(self, name: str, entry: Mapping[str, Any]) -> None:
        """They were checked when the snapshot was taken."""


def _stored(what: str, name: str, stored: Mapping[str, _T]) -> _T:
    if name not in stored:
        raise Missing(f"the run was saved without the {what} {quoted(name)}; start a new run")
    return stored[name]


def summary_fault(place: Place, code: str, what: str, faults: Sequence[Fault]) -> Fault:
    """One fault, where another file is named, that tells of that file's own."""
    causes = causes_of(faults)
    more = len(causes) - _MOST_QUOTED
    told = [*map(str, causes[:_MOST_QUOTED]), *([f"and {more} more"] if more > 0 else [])]
    return replace(place.fault(code, f"{what} cannot be used: {' | '.join(told)}"), causes=causes)
