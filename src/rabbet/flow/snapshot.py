"""Everything a flow is made from, as text, so that a run can outlive its files."""

from msgspec import Struct

from rabbet.flow.nodes import Skill
from rabbet.values.types import ValueType

FORMAT = 1
"""The version of the flow language that this release checks files under.

Raise it when the same text would build a different flow, as it does when a key is added or a
default changes, and keep the old reading where `Report.format` is lower. A rule that only refuses
more files needs no new format, because a snapshot is not held to the rules again.
"""


class Source(Struct, frozen=True):
    path: str
    text: str


class Parameter(Struct, frozen=True):
    type: ValueType | None
    """None where no schema can express the annotation; the tool then checks it when called."""
    required: bool


class Signature(Struct, frozen=True):
    """A Python tool, as far as a flow can see it."""

    parameters: dict[str, Parameter]
    returns: ValueType
    returns_json: bool = False
    """No schema can express its return type, so a `tool` node gives its JSON as text."""
    digest: str = ""
    """Of the code that it is made from, by which a rerun tells whether it has changed."""
    uses_tree: bool = False
    """That code asks its context for the working tree, so a rerun does not reuse its calls."""


class Snapshot(Struct, frozen=True, omit_defaults=True):
    flow: str
    """Which of `flows` is run."""
    flows: dict[str, Source]
    agents: dict[str, Source] = {}
    """Those that the flows name; all of the roots' if one of them has `subagent`."""
    skills: dict[str, tuple[Skill, ...]] = {}
    """By agent."""
    tools: dict[str, Signature] = {}
    scripts: dict[str, str] = {}
    """The text of each `check` script, by its path as written. Filled in at launch."""
    roots: tuple[str, ...] = ()
    """Where the names were looked up, and where Python tools are found again."""
    format: int = 1
    """The `FORMAT` that it was checked under. The default is stored data, and must stay 1."""
