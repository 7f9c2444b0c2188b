"""The interface through which the checker gets the flows, agents, skills and code it needs.

The catalogue implements it over folders on disk, and `SnapshotLibrary` over a run's snapshot.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypeVar

from msgspec.structs import replace

from rabbet.flow.conditions.errors import quoted
from rabbet.flow.faults import Fault, FlowFaults, Place, causes_of
from rabbet.flow.read import SkillFile
from rabbet.flow.snapshot import MiddlewareCode, Signature, Snapshot, Source
from rabbet.values import ValueType

WEB_SEARCH = "web_search"
WRITING_TOOLS = ("write", "edit", "bash", "subagent")
BUILTIN_TOOLS = ("read", "grep", "find", "ls", *WRITING_TOOLS)

_MOST_QUOTED = 10
_T = TypeVar("_T")


class Missing(LookupError):
    """A library has nothing of that name. The message says what to do about it."""


class Library(Protocol):
    """Finds things by name.

    A look-up raises `Missing` if there is no such thing, and `FlowFaults` if it finds a file that
    it cannot read.
    """

    def flow(self, name: str) -> Source:
        """Find a flow's file.

        Args:
            name: The flow's name.
        """

    def agent(self, name: str) -> Source:
        """Find an agent's file.

        Args:
            name: The agent's name.
        """

    def skill(self, name: str, agent: str) -> SkillFile:
        """Find a skill.

        Args:
            name: The skill's name.
            agent: The name of the agent that lists it.
        """

    def tool(self, name: str) -> Signature:
        """Find a Python tool.

        Args:
            name: The tool's name.
        """

    def middleware(self, name: str) -> MiddlewareCode:
        """Find a middleware.

        Args:
            name: The name of its variable or its class.
        """

    def python_class(self, name: str) -> ValueType:
        """Find a class that is used as a type. If none is like it, `Missing` has no message.

        Args:
            name: The class's name.
        """

    def agent_names(self) -> Sequence[str]:
        """The names of all its agents, among which `subagent` finds its delegates."""

    def check_server(self, name: str, entry: Mapping[str, Any]) -> None:
        """Raise `ValueError` if an MCP server could not be started as written.

        Args:
            name: The server's name under an agent's `mcp`.
            entry: The mapping under that name.
        """


class SnapshotLibrary:
    """A `Library` that has only what a run stored at launch."""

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

    def middleware(self, name: str) -> MiddlewareCode:
        return _stored("middleware", name, self._snapshot.middleware)

    def python_class(self, name: str) -> ValueType:
        return _stored("class", name, self._snapshot.classes)

    def agent_names(self) -> Sequence[str]:
        return list(self._snapshot.agents)

    def check_server(self, name: str, entry: Mapping[str, Any]) -> None:
        """Do nothing, since the servers were checked when the snapshot was taken."""


def _stored(what: str, name: str, stored: Mapping[str, _T]) -> _T:
    if name not in stored:
        raise Missing(f"the run was saved without the {what} {quoted(name)}; start a new run")
    return stored[name]


def summary_fault(place: Place, code: str, what: str, faults: Sequence[Fault]) -> Fault:
    """Sum up another file's faults as one fault, at the place where that file is named."""
    causes = causes_of(faults)
    more = len(causes) - _MOST_QUOTED
    told = [*map(str, causes[:_MOST_QUOTED]), *([f"and {more} more"] if more > 0 else [])]
    return replace(place.fault(code, f"{what} cannot be used: {' | '.join(told)}"), causes=causes)


def is_providers_search(library: Library, name: str) -> bool:
    """Projects had Python tools named `web_search` first, so one of those keeps the name."""
    if name != WEB_SEARCH:
        return False
    try:
        library.tool(name)
    except Missing:
        return True
    except FlowFaults:
        pass  # The caller looks it up too, and reports that.
    return False
