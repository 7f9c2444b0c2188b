"""Builds a checked flow from a parsed one, applying the rules of each kind of node."""

from typing import Any

from rabbet.flow import nodes
from rabbet.flow.check.dependencies import Callee, Dependencies, check_nesting
from rabbet.flow.check.loose_strings import loose_string
from rabbet.flow.check.outputs import OutputTypes
from rabbet.flow.check.references import References
from rabbet.flow.check.skipping import warn_of_skipped
from rabbet.flow.check.types import UNKNOWN, TypeCache
from rabbet.flow.conditions.address_hints import listed
from rabbet.flow.conditions.errors import quoted
from rabbet.flow.conditions.kinds import is_open
from rabbet.flow.faults import FlowFaults
from rabbet.flow.nodes import Address, CheckedFlow, Node, Value
from rabbet.flow.read import FlowFile, Written
from rabbet.flow.read.flow_file import canonical
from rabbet.flow.read.parsed import ParsedNode, ParsedSequence, Position
from rabbet.flow.snapshot import EXPRESSIONS, Parameter, Signature, Source
from rabbet.values import QUESTION, fits
from rabbet.values.compatibility import misfit
from rabbet.values.feeding import can_feed, holds_json
from rabbet.values.nones import hides_none
from rabbet.values.types import (
    NUMBER,
    STRING,
    DateTimeType,
    DateType,
    EnumType,
    FileType,
    ListType,
    StringType,
    ValueType,
    holds,
)

_SETTINGS = {"thinking": "reasoning", "temperature": "temperature", "max-tokens": "max_tokens"}
_TIMES = (DateType, DateTimeType)
_MOST_COMPARED = 10_000
"""Types share their parts, so one written out can be far larger than its flow."""


def build_flow(
    source: Source, file: FlowFile, dependencies: Dependencies, cache: TypeCache
) -> Callee:
    """Check and build one flow, whose callees are already checked. Raises `FlowFaults`."""
    keys, builder = file.keys, _Builder(file, dependencies, cache)
    built = builder.sequence(file.root)
    # This comes second because it needs the agents that building the nodes has looked up.
    effects = check_nesting(file.root.nodes, dependencies)
    name, input = keys.needed("name"), keys.needed("input")
    if file.report.faults:
        raise FlowFaults(file.report.in_order())
    flow = CheckedFlow(
        name=canonical(name),
        description=keys.get("description", ""),
        file=source.path,
        input=input,
        nodes=built,
        agents=dependencies.agents,
        model=keys.get("model"),
        timeout=keys.get("timeout"),
        budget_tokens=file.budget.get("tokens") if file.budget else None,
        budget_usd=file.budget.get("usd") if file.budget else None,
        sandbox=keys.get("sandbox") or None,
        input_place=keys.place("input"),
        model_place=keys.place("model"),
        budget_place=keys.place("budget"),
    )
    calls = tuple(dict.fromkeys(callee.flow.name for callee in dependencies.callees.values()))
    tools = {node.keys.get("tool").value: each for node, each in dependencies.signatures.items()}
    return Callee(flow, source, builder.outputs.of(file.root.nodes[-1]), effects, calls, tools)


def _cure(given: ValueType, wanted: ValueType) -> str:
    if isinstance(given, FileType) and isinstance(wanted, StringType):
        return "annotate the parameter with `Path`"
    why = misfit(given, wanted)
    return f"{why}, so pass a value of that type" if why else "pass a value of that type"


class _Builder:
    """Builds the nodes. `_node` calls the method that is named after a node's kind.

    After a fault it goes on with placeholders, in order to find the other faults. Wherever it does,
    it calls `cannot_build`, so that nodes with placeholders are never run.
    """

    def __init__(self, file: FlowFile, dependencies: Dependencies, cache: TypeCache) -> None:
        external = {node: callee.output for node, callee in dependencies.callees.items()}
        external |= {
            n: each.result(dependencies.reading) for n, each in dependencies.signatures.items()
        }
        skipping = {node for node, c in dependencies.callees.items() if nodes.may_skip_last(c.flow)}
        self.outputs = OutputTypes(file, cache, external, skipping)
        self._dependencies = dependencies
        self._has_dates_as_strings = bool(dependencies.callees) or any(
            dependencies.reading == "plain" and each.exact and holds(each.exact, *_TIMES)
            for each in dependencies.signatures.values()
        )
        self._cache = cache
        self._by_id = file.by_id
        self._references = References(file, self.outputs, cache)

    def sequence(self, sequence: ParsedSequence) -> tuple[Node, ...]:
        return tuple(filter(None, map(self._node, sequence.nodes)))

    def _node(self, node: ParsedNode) -> Node | None:
        built: Node | None = None
        output = self.outputs.of(node)
        if node.kind:
            when = None
            if "when" in node.keys:
                when = self._references.condition(
                    node, "when", node.keys.get("when"), node.position
                )
            built = getattr(self, f"_{node.kind}")(
                node,
                id=node.id,
                type=self._cache.public(output),
                continues=node.keys.get("on-fail", False),
                when=when,
                place=node.keys.place(node.kind_key),
            )
        # Every node passes here, so no rule can drop one from a saved flow unnoticed.
        if not built or self._cache.of(output).unknown or self._by_id.get(node.id) is not node:
            node.keys.cannot_build(node.kind_key)
        if built:
            warn_of_skipped(node, built, self.outputs)
        return built

    def _address(self, node: ParsedNode, key: str) -> tuple[Address, ValueType]:
        return self._references.address(node, key, node.keys.get(key))

    def _given(
        self, node: ParsedNode, key: str, position: Position | None = None
    ) -> tuple[Value, ValueType]:
        return self._references.value(node, key, node.keys.get(key), position)

    def _reads(self, node: ParsedNode) -> tuple[Address, ...]:
        reads = node.keys.get("reads", ())
        return tuple(self._references.address(node, "reads", each)[0] for each in reads)

    def _fits(self, given: ValueType, wanted: ValueType) -> bool:
        info = self._cache.of(given)
        return info.unknown or (not info.mixed and fits(given, wanted))

    def _can_feed(self, given: ValueType, parameter: Parameter) -> bool:
        info = self._cache.of(given)
        if parameter.schema is None or info.unknown or info.mixed or info.parts > _MOST_COMPARED:
            return True
        return can_feed(given, parameter.schema)

    def _holds_json(self, given: ValueType) -> bool:
        return self._cache.of(given).parts <= _MOST_COMPARED and holds_json(given)

    def _has_type(self, address: Value, type: ValueType) -> str:
        return f"{quoted(address.text)} is {self._cache.describe(type)}"

    def _value_fault(self, code: str, node: ParsedNode, key: str, message: str) -> None:
        node.keys.fault(code, key, message, node.keys.written.entry(key))

    def _agent(self, node: ParsedNode, **common: Any) -> Node:
        keys, agent_from = node.keys, None
        key, names = "agent", [keys.get("agent")] if keys.get("agent") else []
        if node.kind_key == "agent-from":
            agent_from, type = self._address(node, "agent-from")
            key, names = "among", self._among(node, agent_from, type)
        for named in names:
            self._dependencies.agent(node, key, named)
        if node.section is None:
            keys.cannot_build("id")
        return nodes.AgentNode(
            **common,
            agents=tuple(named.value for named in names),
            agent_from=agent_from,
            section=node.section or "",
            reads=self._reads(node),
            output=keys.get("output"),
            memory=self._references.block(node, "memory"),
            verdict=self._references.block(node, "verdict"),
            retry=keys.get("retry", 0),
            timeout=keys.get("timeout"),
            model=keys.get("model"),
            model_place=keys.place("model"),
            settings={
                field: keys.get(key)
                for key, field in _SETTINGS.items()
                if keys.get(key) is not None
            },
        )

    def _among(self, node: ParsedNode, address: Address, type: ValueType) -> list[Written]:
        """Check `among` against the address's enum, and return the agents that it can pick."""
        among: list[Written] = node.keys.needed("among", [])
        names = [each.value for each in among]
        if type is UNKNOWN or not among:
            return among
        if not isinstance(type, EnumType):
            cure = f"make it the enum {quoted(' | '.join(names))}"
            self._value_fault(
                "among-mismatch", node, "agent-from", f"{self._has_type(address, type)}; {cure}"
            )
            node.keys.cannot_build("agent-from")
            return among
        if sorted(names) != sorted(type.values):
            message = f"`among` must list exactly the values of {quoted(address.text)}"
            self._value_fault(
                "among-mismatch", node, "among", f"{message}; write {listed(type.values)}"
            )
        values = set(type.values)
        if not values.issubset(names):
            node.keys.cannot_build("among")
        return [each for each in among if each.value in values]

    def _value(self, node: ParsedNode, **common: Any) -> Node:
        return nodes.ValueNode(**common, value=self._given(node, "value")[0])

    def _tool(self, node: ParsedNode, **common: Any) -> Node | None:
        args = {name: self._references.value(node, "args", at) for name, at in node.args.items()}
        if (signature := self._dependencies.signatures.get(node)) is None:
            return None
        if not node.keys.is_faulty("args"):
            self._check_args(node, args, signature)
        defaults = (name for name, each in signature.parameters.items() if not each.required)
        return nodes.ToolNode(
            **common,
            tool=node.keys.get("tool").value,
            args={name: address for name, (address, _) in args.items()},
            parameters={name: each.type for name, each in signature.parameters.items()},
            with_nones={
                name: each.schema
                for name, each in signature.parameters.items()
                if name in args and each.schema and hides_none(args[name][1])
            },
            json_args=tuple(name for name, (_, type) in args.items() if self._holds_json(type)),
            defaults=frozenset(defaults if node.keys.report.format >= EXPRESSIONS else ()),
            retry=node.keys.get("retry", 0),
            timeout=node.keys.get("timeout"),
        )

    def _check_args(
        self, node: ParsedNode, args: dict[str, tuple[Value, ValueType]], signature: Signature
    ) -> None:
        keys, parameters = node.keys, signature.parameters
        tool, unset = quoted(keys.get("tool").value), [p for p in parameters if p not in args]
        for name, (address, type) in args.items():
            where = keys.get("args").keys[name]
            if name not in parameters:
                cure = f"it takes {listed(list(parameters)) or 'none'}"
                if meant := keys.report.guess(name, unset):
                    cure = f"did you mean {quoted(meant)}?"
                    unset.remove(meant)
                message = f"{tool} has no parameter {quoted(name)}; {cure}"
                keys.fault("tool-args", "args", message, where)
            elif holds(type, FileType) and self._can_feed(type, parameters[name]):
                continue  # It gets the path of a copy.
            elif (wanted := parameters[name].type) and not self._fits(type, wanted):
                takes = f"{tool} takes {self._cache.describe(wanted)} for `{name}`"
                message = f"{self._has_type(address, type)}, and {takes}; {_cure(type, wanted)}"
                keys.fault("tool-args", "args", message, where)
            elif not self._can_feed(type, parameters[name]):
                takes = f"{tool} annotates `{name}` with a type that this may not have"
                cure = "pass a value of that type, as from a tool that is annotated to return it"
                message = f"{self._has_type(address, type)}, and {takes}; {cure}"
                keys.fault("tool-args", "args", message, where)
            elif warning := self._loose_string(address, type, name, parameters[name]):
                keys.report.warn("loose-string", where, keys.at("args"), warning)
        if needed := [name for name in unset if parameters[name].required]:
            message = f"{tool} needs {listed(needed)}; add `{needed[0]}: ADDRESS` to `args`"
            keys.fault(
                "tool-args", "args", message, keys.written.keys.get("args", keys.get("tool"))
            )

    def _loose_string(
        self, value: Value, type: ValueType, name: str, parameter: Parameter
    ) -> str | None:
        if parameter.schema is None or self._cache.of(type).parts > _MOST_COMPARED:
            return None
        # Where a tool's or a called flow's dates are read as strings, this may be one of them.
        sources = {each.path[0] for each in nodes.addresses_in(value)} - {"input"}
        is_declared = all(id in self._by_id and self._by_id[id].kind == "agent" for id in sources)
        if self._has_dates_as_strings and not is_declared:
            return None
        return loose_string(type, parameter.schema, name)

    def _ask(self, node: ParsedNode, **common: Any) -> Node:
        keys, question = node.keys, node.keys.get("ask", "")
        if node.kind_key == "ask-from":
            question, type = self._address(node, "ask-from")
            if not self._fits(type, QUESTION):
                cure = "give the value the type `Question`"
                self._value_fault(
                    "key-type", node, "ask-from", f"{self._has_type(question, type)}; {cure}"
                )
        return nodes.AskNode(
            **common,
            question=question,
            options=node.options or (),
            confirm=keys.get("confirm", False),
            enough=keys.get("enough"),
            default=keys.get("default").value if keys.get("default") else None,
            reads=self._reads(node),
            timeout=keys.get("timeout"),
        )

    def _wait(self, node: ParsedNode, **common: Any) -> Node:
        return nodes.WaitNode(**common, seconds=node.keys.needed("wait", 0))

    def _check(self, node: ParsedNode, **common: Any) -> Node:
        timeout = node.keys.get("timeout", nodes.CHECK_TIMEOUT)
        return nodes.CheckNode(**common, script=node.keys.get("check", ""), timeout=timeout)

    def _commit(self, node: ParsedNode, **common: Any) -> Node:
        message, type = self._address(node, "commit")
        if not self._fits(type, STRING):
            cure = "point at text or a string, to be the commit's message"
            self._value_fault(
                "key-type", node, "commit", f"{self._has_type(message, type)}; {cure}"
            )
        return nodes.CommitNode(**common, message=message)

    def _flow(self, node: ParsedNode, **common: Any) -> Node | None:
        input, type = self._given(node, "input")
        if (callee := self._dependencies.callees.get(node)) is None:
            return None
        flow = callee.flow
        if not isinstance(flow.input, StringType) and not self._fits(type, flow.input):
            takes = f"{quoted(flow.name)} takes {self._cache.describe(flow.input)}"
            message = f"{self._has_type(input, type)}, and {takes}; {_cure(type, flow.input)}"
            self._value_fault("flow-input-mismatch", node, "input", message)
        return nodes.CallNode(**common, flow=flow, input=input)

    def _choice(self, node: ParsedNode, **common: Any) -> Node:
        *bodies, default = map(self.sequence, node.sequences.values())
        whens = (
            self._references.condition(node, "when", each, node.position) for each in node.whens
        )
        cases = tuple(nodes.Case(when, do) for when, do in zip(whens, bodies, strict=True))
        return nodes.ChoiceNode(**common, cases=cases, default=default)

    def _parallel(self, node: ParsedNode, **common: Any) -> Node:
        return nodes.ParallelNode(
            **common,
            branches={name: self.sequence(each) for name, each in node.sequences.items()},
            fail_fast=node.keys.get("fail-fast", False),
            copies=node.keys.get("copies", False),
        )

    def _map(self, node: ParsedNode, **common: Any) -> Node:
        keys, literal = node.keys, tuple(node.keys.get("map", ()))
        is_literal = node.kind_key == "map"
        return nodes.MapNode(
            **common,
            items=literal if is_literal else self._items(node),
            max=len(literal) if is_literal else keys.needed("max", 0),
            ledger=self._references.ledger(node),
            do=self.sequence(node.body),
            concurrency=self._concurrency(node),
            fail_fast=keys.get("fail-fast", False),
            copies=keys.get("copies", False),
        )

    def _concurrency(self, node: ParsedNode) -> int | Value:
        if isinstance(count := node.keys.get("concurrency", 1), int):
            return count
        value, type = self._given(node, "concurrency")
        if not self._fits(type, NUMBER):
            message = f"{self._has_type(value, type)}; write a whole number, or point at one"
            self._value_fault("key-type", node, "concurrency", message)
        return value

    def _items(self, node: ParsedNode) -> Value:
        address, type = self._given(node, "map-from")
        if not is_open(type) and not isinstance(type, ListType):
            message = f"{self._has_type(address, type)}; point at a list, such as `[string]`"
            self._value_fault("key-type", node, "map-from", message)
        return address

    def _loop(self, node: ParsedNode, **common: Any) -> Node:
        keys, after, references = node.keys, node.body.end, self._references
        ledger, do, carry = self._references.ledger(node), self.sequence(node.body), None
        if node.carry:
            first, _ = references.value(node, "carry", node.carry.get("first"))
            next, _ = references.value(node, "carry", node.carry.get("next"), after)
            carry = nodes.Carry(first, next)
            self.outputs.provided(node, "carry")  # Working this out reports a mismatch.
        give_up = keys.get("give-up")
        return nodes.LoopNode(
            **common,
            until=references.condition(node, "loop", keys.get("loop"), after),
            do=do,
            max=keys.needed("max", 1),
            give_up=give_up and references.condition(node, "give-up", give_up, after),
            carry=carry,
            gather=self._given(node, "gather", after)[0] if "gather" in keys else None,
            ledger=ledger,
        )
