"""A flow that has passed its checks: names resolved, types known, nothing left to refuse.

Durations are seconds.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

from msgspec import Struct

from rabbet.durable.questions import Option as Option
from rabbet.flow.conditions import Condition
from rabbet.flow.faults import Place
from rabbet.sandbox import Sandbox
from rabbet.values.types import ValueType

FLOW_SCOPE = "flow"
AGENT_TIMEOUT = 30 * 60.0
CHECK_TIMEOUT = 120.0
_NOWHERE = Place()


class Address(Struct, frozen=True):
    """A way to a value, among the names that a node sees.

    An ended node's id names its ending; `input`, `item` and `diff` their values; and inside a
    block, its id names what it lends: `{ previous?, carry?, gathered?, ledger? }`.
    """

    text: str
    """As written."""
    path: tuple[str, ...]
    type: ValueType | None
    bare: bool = False
    """A node's id alone, which stands for its output."""


class Formula(Struct, frozen=True):
    """An expression that gives a value."""

    text: str
    expression: Condition
    addresses: tuple[Address, ...]
    """Those that it reads."""
    type: ValueType | None = None


class Assembly(Struct, frozen=True):
    """A YAML list or mapping of values."""

    text: str
    parts: tuple[Value, ...] | dict[str, Value]
    optional: frozenset[str] = frozenset()
    """The keys that are left out when their address is absent."""
    type: ValueType | None = None


Value = Address | Formula | Assembly


def addresses_in(value: Value) -> list[Address]:
    if not isinstance(value, Assembly):
        return [value] if isinstance(value, Address) else list(value.addresses)
    parts = value.parts.values() if isinstance(value.parts, dict) else value.parts
    return [address for part in parts for address in addresses_in(part)]


class _Node(Struct, frozen=True, kw_only=True):
    kind: ClassVar[str]
    is_block: ClassVar[bool] = False

    id: str
    type: ValueType | None
    """Of its output; None where that has no one type, as for some choices."""
    continues: bool = False
    """`on-fail: continue`."""
    when: Condition | None = None
    place: Place = _NOWHERE
    """Of its kind key's value."""


class AgentNode(_Node, frozen=True, kw_only=True):
    kind = "agent"

    agents: tuple[str, ...]
    """Its one agent, or those that `agent_from` picks among."""
    agent_from: Address | None = None
    section: str
    reads: tuple[Address, ...] = ()
    output: ValueType | None = None
    """The type that it submits, if it does."""
    memory: str | None = None
    verdict: str | None = None
    retry: int = 0
    timeout: float | None = None
    model: str | None = None
    model_place: Place = _NOWHERE
    settings: dict[str, Any] = {}
    """The fields of `Settings` that it sets, which take the place of its agent's."""


class ToolNode(_Node, frozen=True, kw_only=True):
    kind = "tool"

    tool: str
    args: dict[str, Value]
    parameters: dict[str, ValueType | None]
    with_nones: dict[str, dict[str, Any]] = {}
    """The JSON Schema of each parameter in whose argument an absent field may stand for `None`."""
    json_args: tuple[str, ...] = ()
    """The arguments in which a text may be another tool's result as JSON."""
    defaults: frozenset[str] = frozenset()
    """The parameters that are left to their default when their address is absent."""
    retry: int = 0
    timeout: float | None = None


class ValueNode(_Node, frozen=True, kw_only=True):
    kind = "value"

    value: Value


class AskNode(_Node, frozen=True, kw_only=True):
    kind = "ask"

    question: str | Address
    options: tuple[Option, ...] = ()
    confirm: bool = False
    enough: str | None = None
    default: str | bool | None = None
    reads: tuple[Address, ...] = ()
    timeout: float | None = None


class WaitNode(_Node, frozen=True, kw_only=True):
    kind = "wait"

    seconds: float


class CheckNode(_Node, frozen=True, kw_only=True):
    kind = "check"

    script: str
    timeout: float = CHECK_TIMEOUT


class CommitNode(_Node, frozen=True, kw_only=True):
    kind = "commit"

    message: Address


class CallNode(_Node, frozen=True, kw_only=True):
    kind = "flow"
    is_block = True

    flow: CheckedFlow
    input: Value


class Case(Struct, frozen=True):
    when: Condition
    do: tuple[Node, ...]


class ChoiceNode(_Node, frozen=True, kw_only=True):
    kind = "choice"
    is_block = True

    cases: tuple[Case, ...]
    default: tuple[Node, ...]


class ParallelNode(_Node, frozen=True, kw_only=True):
    kind = "parallel"
    is_block = True

    branches: dict[str, tuple[Node, ...]]
    fail_fast: bool = False
    copies: bool = False


class MapNode(_Node, frozen=True, kw_only=True):
    kind = "map"
    is_block = True

    items: tuple[str, ...] | Value
    max: int
    """For a literal list, its length."""
    do: tuple[Node, ...]
    concurrency: int | Value = 1
    fail_fast: bool = False
    copies: bool = False
    ledger: bool = False

    @property
    def at_once(self) -> range:
        """How many items may run at once: one number, unless the run decides."""
        given = self.concurrency
        return range(given, given + 1) if isinstance(given, int) else range(1, self.max + 1)


class Carry(Struct, frozen=True):
    first: Value
    next: Value


class LoopNode(_Node, frozen=True, kw_only=True):
    kind = "loop"
    is_block = True

    until: Condition
    do: tuple[Node, ...]
    max: int
    give_up: Condition | None = None
    carry: Carry | None = None
    gather: Value | None = None
    ledger: bool = False


Leaf = AgentNode | ToolNode | AskNode | WaitNode | CheckNode | CommitNode
Block = CallNode | ChoiceNode | ParallelNode | MapNode | LoopNode
Node = Leaf | ValueNode | Block


class Skill(Struct, frozen=True):
    name: str
    description: str
    path: str
    """Of its `SKILL.md`."""


class CompactSpec(Struct, frozen=True, kw_only=True):
    """An agent file's `compact`. The fields are those of `rabbet.Compact`."""

    above: int = 100_000
    model: str | None = None
    instructions: str = ""


class AgentSpec(Struct, frozen=True, kw_only=True):
    """An agent file, read."""

    name: str
    description: str
    instructions: str
    tools: tuple[str, ...]
    skills: tuple[Skill, ...] = ()
    model: str | None = None
    failover: tuple[str, ...] = ()
    temperature: float | None = None
    max_tokens: int | None = None
    thinking: str | int | None = None
    must_call_tool: bool = False
    max_steps: int = 100
    concurrency: int | None = None
    approve: tuple[str, ...] = ()
    sandbox: Sandbox | None = None
    bash_if_sandboxed: bool = False
    """`bash` is among its `tools`, but is withheld where there is no sandbox."""
    mcp: dict[str, dict[str, Any]] = {}
    """By server name: `{ command, args?, env? }` or `{ url, headers? }`."""
    middleware: tuple[str, ...] = ()
    """The names of variables or classes in `tools/`, the outermost first."""
    handoffs: tuple[str, ...] = ()
    max_handoffs: int = 5
    compact: CompactSpec | None = None
    model_place: Place = _NOWHERE
    failover_place: Place = _NOWHERE
    compact_place: Place = _NOWHERE

    @property
    def system_prompt(self) -> str:
        """Its instructions, and then the list of its skills."""
        lines = [f"- {skill.name}: {skill.description} ({skill.path})" for skill in self.skills]
        heading = "## Skills\n\nWhen one fits the task, open its file with `read`.\n\n"
        skills = heading + "\n".join(lines) if lines else ""
        return "\n\n".join(filter(None, (self.instructions, skills)))


def team_of(name: str, spec_of: Callable[[str], AgentSpec]) -> dict[str, AgentSpec]:
    """An agent, and then every one that hand-offs can lead to from it, by name."""
    team = {name: spec_of(name)}
    for spec in (specs := [team[name]]):
        new = {target: spec_of(target) for target in spec.handoffs if target not in team}
        team |= new
        specs += new.values()
    return team


class CheckedFlow(Struct, frozen=True, kw_only=True):
    name: str
    description: str
    file: str
    input: ValueType
    nodes: tuple[Node, ...]
    agents: dict[str, AgentSpec]
    """Those that its nodes name, in called flows too, and those that they may hand off to."""
    model: str | None = None
    timeout: float | None = None
    budget_tokens: int | None = None
    budget_usd: float | None = None
    sandbox: Sandbox | None = None
    input_place: Place = _NOWHERE
    model_place: Place = _NOWHERE
    budget_place: Place = _NOWHERE
    """The place of a key that is not written is the start of its mapping."""

    @property
    def output(self) -> ValueType | None:
        return self.nodes[-1].type


def may_skip_last(flow: CheckedFlow) -> bool:
    """Whether a `when` may leave the flow with no output."""
    last = flow.nodes[-1]
    return bool(last.when) or (isinstance(last, CallNode) and may_skip_last(last.flow))


def sequences(node: Node) -> dict[str, tuple[Node, ...]]:
    """The sequences directly inside a node, by branch name, case number or key."""
    match node:
        case ChoiceNode():
            cases = {str(number): case.do for number, case in enumerate(node.cases, 1)}
            return cases | {"default": node.default}
        case ParallelNode():
            return node.branches
        case MapNode() | LoopNode():
            return {"do": node.do}
        case CallNode():
            return {node.flow.name: node.flow.nodes}
        case _:
            return {}
