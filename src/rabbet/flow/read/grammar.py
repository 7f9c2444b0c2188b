"""Tables of the keys that flows, nodes and agents take, with the form of each key's value.

`rabbet/schemas` says the same for editors, and a test keeps the two in step.
"""

from msgspec import Struct

from rabbet.flow.conditions import RESERVED_WORDS
from rabbet.flow.read import forms, limits
from rabbet.flow.read.forms import Form

VALUE_NAMES = ("input", "item", "diff")
"""The names, other than a node's id, that an address can start with."""
RESERVED_IDS = RESERVED_WORDS | {
    *(*VALUE_NAMES, "output", "ok", "error", "previous", "carry", "ledger")
}

_NODES = "a list of nodes, each starting with `- id:`"
_SOME_NODES = "[{ id: …, agent: … }]"
some_nodes = forms.list_of(forms.anything, f"{_NODES}, and at least one", least=1)
any_nodes = forms.list_of(forms.anything, f"{_NODES}, or `[]` for none")


class KeyTable(Struct, frozen=True):
    """The keys of one kind of mapping."""

    forms: dict[str, Form]
    required: dict[str, str] = {}
    """The keys that must be there, each with an example value for the fault's message."""


FLOW = KeyTable(
    {
        "name": forms.text,
        "description": forms.text,
        "input": forms.schema,
        "types": forms.mapping("types by name, as `{ Line: { text: string } }`"),
        "nodes": some_nodes,
        "model": forms.text,
        "timeout": forms.duration,
        "budget": forms.mapping("`{ tokens: 100000, usd: 2 }`, or one of the two"),
        "sandbox": forms.sandbox,
    },
    {"name": "…", "description": "…", "input": "string", "nodes": _SOME_NODES},
)
BUDGET = KeyTable({"tokens": forms.count(1), "usd": forms.money})
CASE = KeyTable(
    {"when": forms.condition, "do": any_nodes}, {"when": "CONDITION", "do": _SOME_NODES}
)
CARRY = KeyTable(
    {"first": forms.value, "next": forms.value}, {"first": "ADDRESS", "next": "ADDRESS"}
)
OPTION = KeyTable({"label": forms.text, "description": forms.text}, {"label": "…"})

EVERY_NODE: dict[str, Form] = {
    "id": forms.anything,
    "when": forms.condition,
    "on-fail": forms.on_fail,
}
_ATTEMPTS = {"retry": forms.count(0), "timeout": forms.duration}
_SETTINGS = {"thinking": forms.thinking, "temperature": forms.amount, "max-tokens": forms.count(1)}
_AGENT = {
    "reads": forms.addresses,
    "output": forms.schema,
    "memory": forms.located_text("`flow`, or the id of an enclosing block"),
    "verdict": forms.located_text("the id of an enclosing block that has a `ledger`"),
    **_ATTEMPTS,
    "model": forms.text,
    **_SETTINGS,
}
_BRANCHES = {"fail-fast": forms.flag, "copies": forms.flag}
_LEDGER = {"ledger": forms.located_text("this node's own id")}
_MAP = {"do": some_nodes, "concurrency": forms.concurrency, **_BRANCHES, **_LEDGER}
_ASK: dict[str, Form] = {
    "options": forms.list_of(forms.anything, "a list of two to four labels"),
    "confirm": forms.flag,
    "enough": forms.text,
    "default": forms.anything,
    "reads": forms.addresses,
    "timeout": forms.duration,
}
_among = forms.list_of(forms.name, "a list of agents' names", least=1)
_items = forms.list_of(forms.text, "a list of strings, or use `map-from` for an address", least=1)
_cases = forms.list_of(forms.anything, "a list of cases, each with `when` and `do`", least=1)
_TWO_BRANCHES = "two or more branches, as `name: [nodes]`"
_parallel = forms.restricted(
    forms.mapping(_TWO_BRANCHES, least=1), lambda branches: len(branches.keys) > 1, _TWO_BRANCHES
)
_wait = forms.restricted(
    forms.duration,
    lambda seconds: seconds <= limits.MAX_WAIT_DAYS * 86400,
    f"a duration of at most `{limits.MAX_WAIT_DAYS}d`",
)

KINDS = {
    "agent": KeyTable({"agent": forms.name, **_AGENT}),
    "agent-from": KeyTable(
        {"agent-from": forms.address, "among": _among, **_AGENT}, {"among": "[AGENT, AGENT]"}
    ),
    "choice": KeyTable({"choice": _cases, "default": any_nodes}, {"default": "[]"}),
    "parallel": KeyTable({"parallel": _parallel, **_BRANCHES}),
    "map": KeyTable({"map": _items, **_MAP}, {"do": _SOME_NODES}),
    "map-from": KeyTable(
        {"map-from": forms.value, "max": forms.count(1), **_MAP}, {"max": "10", "do": _SOME_NODES}
    ),
    "loop": KeyTable(
        {
            "loop": forms.condition,
            "do": some_nodes,
            "max": forms.count(1),
            "give-up": forms.condition,
            "carry": forms.mapping("`{ first: ADDRESS, next: ADDRESS }`"),
            "gather": forms.value,
            **_LEDGER,
        },
        {"do": _SOME_NODES, "max": "3"},
    ),
    "flow": KeyTable({"flow": forms.name, "input": forms.value}, {"input": "ADDRESS"}),
    "ask": KeyTable({"ask": forms.text, **_ASK}),
    "ask-from": KeyTable({"ask-from": forms.address, **_ASK}),
    "value": KeyTable({"value": forms.value}),
    "wait": KeyTable({"wait": _wait}),
    "check": KeyTable({"check": forms.text, "timeout": forms.duration}),
    "commit": KeyTable({"commit": forms.address}),
    "tool": KeyTable(
        {"tool": forms.name, "args": forms.mapping("`{ parameter: ADDRESS }`"), **_ATTEMPTS}
    ),
}
"""The keys of each kind of node, by the key that gives a node that kind."""

NO_RETRY = {
    "check": "a failing script is `passed: false`, so repeat it in a `loop`",
    "value": "it would give the same again",
    "wait": "it cannot fail",
    "commit": "git would only refuse again",
    "ask": "to ask again, put it in a `loop`",
    "flow": "set it on the called flow's own nodes",
}
"""The kinds that take no `retry`, each with what to do instead."""

AGENT = KeyTable(
    {
        "name": forms.text,
        "description": forms.text,
        "model": forms.text,
        "tools": forms.names,
        "skills": forms.names,
        "concurrency": forms.count(1),
        "failover": forms.names,
        **_SETTINGS,
        "mustCallTool": forms.flag,
        "max-steps": forms.count(1),
        "approve": forms.names,
        "sandbox": forms.sandbox,
        "bash-if-sandboxed": forms.flag,
        "middleware": forms.names,
        "handoffs": forms.names,
        "max-handoffs": forms.count(1),
        "compact": forms.flag_or_mapping("`true`, or `{ above: 100000, model: provider/name }`"),
        "mcp": forms.mapping("servers by name, as `files: { command: … }`"),
    },
    {"name": "…", "description": "…"},
)
