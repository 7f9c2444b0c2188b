"""The snapshot: all the text that a flow is made from, which a run stores at launch.

A run is resumed from its snapshot, so it goes on unchanged when its files are edited or deleted.
"""

from typing import Any, Literal

from msgspec import Struct

from rabbet.flow.nodes import Skill
from rabbet.values.classes import with_files
from rabbet.values.types import ValueType

FORMAT = 3
"""The version of the flow language that this release checks files under.

Raise it when the same text would build a different flow, as it does when a key is added or a
default changes, and keep the old reading where `Report.format` is lower. A rule that only refuses
more files needs no new format, because a snapshot is not held to the rules again.
"""

EXPRESSIONS = 3
"""The format since which a value may be an expression, a tool's default stands in for an absent
argument, and an absent `custom` reads as false."""


class Source(Struct, frozen=True):
    """A file's path and its text."""

    path: str
    text: str


class Parameter(Struct, frozen=True):
    """One parameter of a Python tool."""

    type: ValueType | None
    """None where no flow type can express the annotation."""
    required: bool
    schema: dict[str, Any] | None = None
    """Its JSON Schema, by which it is checked where it has no flow type."""


Reading = Literal["plain", "exact", "files"]
"""How a flow takes its tools' results.

Dates and paths are strings in the first, and whatever holds a decimal is text. Flows that are right
that way keep it. The second has dates and decimals, and in the third a path is a file too.
"""


class Signature(Struct, frozen=True):
    """What the checker knows about a Python tool."""

    parameters: dict[str, Parameter]
    returns: ValueType
    returns_json: bool = False
    """True if no schema can express the return type. A `tool` node then gives its JSON as text."""
    digest: str = ""
    """A hash of the tool's code, by which a rerun tells whether the tool has changed."""
    uses_tree: bool = False
    """True if the code asks its context for the working tree. A rerun does not reuse its calls."""
    exact: ValueType | None = None
    """The result's type with its dates, decimals and paths, if it has one."""

    def result(self, reading: Reading) -> ValueType:
        if reading == "plain" or self.exact is None:
            return self.returns
        return with_files(self.exact) if reading == "files" else self.exact


class MiddlewareCode(Struct, frozen=True):
    """What a run keeps of a middleware. The fields mean the same as those of `Signature`."""

    digest: str
    uses_tree: bool = False


class Snapshot(Struct, frozen=True, omit_defaults=True):
    """A flow with everything that it names, as it was when it passed its checks."""

    flow: str
    """The name of the one in `flows` that is run."""
    flows: dict[str, Source]
    """That flow and those that it calls, by name."""
    agents: dict[str, Source] = {}
    """Those that the flows name or can hand off to. With `subagent`, its delegates too."""
    skills: dict[str, tuple[Skill, ...]] = {}
    """Each agent's skills, by the agent's name."""
    tools: dict[str, Signature] = {}
    """The Python tools that the nodes and agents name."""
    scripts: dict[str, str] = {}
    """The text of each `check` script, by its path as written. Filled in at launch."""
    roots: tuple[str, ...] = ()
    """The folders in which names were looked up, and in which Python tools are found again."""
    format: int = 1
    """The `FORMAT` that it was checked under. The default is stored data, and must stay 1."""
    middleware: dict[str, MiddlewareCode] = {}
    """The middleware that the agents name."""
    classes: dict[str, ValueType] = {}
    """The Python classes that the flows name as types."""
    readings: dict[str, Reading] = {}
    """Each flow's, by its name, unless it is "plain"."""
    withheld: dict[str, tuple[str, ...]] = {}
    """For an agent with `subagent`, the shipped ones in `agents` that only others asked for."""
