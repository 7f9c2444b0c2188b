"""From each draft to its checked node, with the rules of its kind."""

from typing import Any

from rabbet.flow import nodes
from rabbet.flow.check.outputs import Outputs
from rabbet.flow.check.references import References
from rabbet.flow.check.shapes import UNKNOWN, Shapes
from rabbet.flow.check.uses import Uses
from rabbet.flow.conditions.addresses import listed
from rabbet.flow.conditions.errors import quoted
from rabbet.flow.nodes import Address, Node
from rabbet.flow.read import FlowFile, Written
from rabbet.flow.read.drafts import Draft, Sequence
from rabbet.flow.snapshot import Signature
from rabbet.values import QUESTION, fits
from rabbet.values.types import STRING, EnumType, ListType, StringType, ValueType


class Builder:
    """After a fault it goes on with stand-ins, to find the rest; its nodes are then dropped."""

    def __init__(self, file: FlowFile, uses: Uses, shapes: Shapes) -> None:
        foreign = {node: callee.output for node, callee in uses.callees.items()}
        foreign |= {node: signature.returns for node, signature in uses.signatures.items()}
        self.outputs = Outputs(file, shapes, foreign)
        self._uses = uses
        self._shapes = shapes
        self._references = References(file, self.outputs, shapes)

    def sequence(self, sequence: Sequence) -> tuple[Node, ...]:
        return tuple(filter(None, map(self._node, sequence.nodes)))

    def _node(self, node: Draft) -> Node | None:
        if not node.kind:
            return None
        built: Node | None = getattr(self, f"_{node.kind}")(
            node,
            id=node.id,
            type=self._shapes.public(self.outputs.of(node)),
            continues=node.keys.get("on-fail", False),
            place=node.keys.place(node.kind_key),
        )
        return built

    def _at(self, node: Draft, key: str) -> tuple[Address, ValueType]:
        return self._references.address(node, key, node.keys.get(key))

    def _reads(self, node: Draft) -> tuple[Address, ...]:
        reads = node.keys.get("reads", ())
        return tuple(self._references.address(node, "reads", each)[0] for each in reads)

    def _fits(self, given: ValueType, wanted: ValueType) -> bool:
        traits = self._shapes.of(given)
        return traits.unknown or (not traits.mixed and fits(given, wanted))

    def _is(self, address: Address, type: ValueType) -> str:
        return f"{quoted(address.text)} is {self._shapes.describe(type)}"

    def _wrong(self, code: str, node: Draft, key: str, message: str) -> None:
        node.keys.fault(code, key, message, node.keys.written.entry(key))

    def _agent(self, node: Draft, **common: Any) -> Node:
        keys, agent_from = node.keys, None
        key, names = "agent", [keys.get("agent")] if keys.get("agent") else []
        if node.kind_key == "agent-from":
            agent_from, type = self._at(node, "agent-from")
            key, names = "among", self._among(node, agent_from, type)
        for named in names:
            self._uses.agent(node, key, named)
        return nodes.AgentNode(
            **common,
            agents=tuple(named.value for named in names),
            agent_from=agent_from,
            section=node.section,
            reads=self._reads(node),
            output=keys.get("output"),
            memory=self._references.block(node, "memory"),
            verdict=self._references.block(node, "verdict"),
            retry=keys.get("retry", 0),
            timeout=keys.get("timeout"),
            model=keys.get("model"),
            model_place=keys.place("model"),
        )

    def _among(self, node: Draft, address: Address, type: ValueType) -> list[Written]:
        """Those that the address can name."""
        among: list[Written] = node.keys.get("among", [])
        names = [each.value for each in among]
        if type is UNKNOWN or not among:
            return among
        if not isinstance(type, EnumType):
            cure = f"make it the enum {quoted(' | '.join(names))}"
            self._wrong("among-mismatch", node, "agent-from", f"{self._is(address, type)}; {cure}")
            return among
        if sorted(names) != sorted(type.values):
            message = f"`among` must list exactly the values of {quoted(address.text)}"
            self._wrong("among-mismatch", node, "among", f"{message}; write {listed(type.values)}")
        values = set(type.values)
        return [each for each in among if each.value in values]

    def _tool(self, node: Draft, **common: Any) -> Node | None:
        args = {name: self._references.address(node, "args", at) for name, at in node.args.items()}
        if (signature := self._uses.signatures.get(node)) is None:
            return None
        if not node.keys.is_faulty("args"):
            self._check_args(node, args, signature)
        return nodes.ToolNode(
            **common,
            tool=node.keys.get("tool").value,
            args={name: address for name, (address, _) in args.items()},
            parameters={name: each.type for name, each in signature.parameters.items()},
            retry=node.keys.get("retry", 0),
            timeout=node.keys.get("timeout"),
        )

    def _check_args(
        self, node: Draft, args: dict[str, tuple[Address, ValueType]], signature: Signature
    ) -> None:
        keys, parameters = node.keys, signature.parameters
        tool, unset = quoted(keys.get("tool").value), [p for p in parameters if p not in args]
        for name, (address, type) in args.items():
            spot = keys.get("args").keys[name]
            if name not in parameters:
                cure = f"it takes {listed(list(parameters)) or 'none'}"
                if meant := keys.report.guess(name, unset):
                    cure = f"did you mean {quoted(meant)}?"
                    unset.remove(meant)
                message = f"{tool} has no parameter {quoted(name)}; {cure}"
                keys.fault("tool-args", "args", message, spot)
            elif (wanted := parameters[name].type) and not self._fits(type, wanted):
                takes = f"{tool} takes {self._shapes.describe(wanted)} for `{name}`"
                message = f"{self._is(address, type)}, and {takes}; pass a value of that type"
                keys.fault("tool-args", "args", message, spot)
        if needed := [name for name in unset if parameters[name].required]:
            message = f"{tool} needs {listed(needed)}; add `{needed[0]}: ADDRESS` to `args`"
            keys.fault(
                "tool-args", "args", message, keys.written.keys.get("args", keys.get("tool"))
            )

    def _ask(self, node: Draft, **common: Any) -> Node:
        keys, question = node.keys, node.keys.get("ask", "")
        if node.kind_key == "ask-from":
            question, type = self._at(node, "ask-from")
            if not self._fits(type, QUESTION):
                cure = "give the value the type `Question`"
                self._wrong("key-type", node, "ask-from", f"{self._is(question, type)}; {cure}")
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

    def _check(self, node: Draft, **common: Any) -> Node:
        timeout = node.keys.get("timeout", nodes.CHECK_TIMEOUT)
        return nodes.CheckNode(**common, script=node.keys.get("check", ""), timeout=timeout)

    def _commit(self, node: Draft, **common: Any) -> Node:
        message, type = self._at(node, "commit")
        if not self._fits(type, STRING):
            cure = "point at text or a string, to be the commit's message"
            self._wrong("key-type", node, "commit", f"{self._is(message, type)}; {cure}")
        return nodes.CommitNode(**common, message=message)

    def _flow(self, node: Draft, **common: Any) -> Node | None:
        input, type = self._at(node, "input")
        if (callee := self._uses.callees.get(node)) is None:
            return None
        flow = callee.flow
        if not isinstance(flow.input, StringType) and not self._fits(type, flow.input):
            takes = f"{quoted(flow.name)} takes {self._shapes.describe(flow.input)}"
            message = f"{self._is(input, type)}, and {takes}; pass a value of that type"
            self._wrong("flow-input-mismatch", node, "input", message)
        return nodes.CallNode(**common, flow=flow, input=input)

    def _choice(self, node: Draft, **common: Any) -> Node:
        *bodies, default = map(self.sequence, node.sequences.values())
        whens = (self._references.condition(node, "when", each, node.spot) for each in node.whens)
        cases = tuple(nodes.Case(when, do) for when, do in zip(whens, bodies, strict=True))
        return nodes.ChoiceNode(**common, cases=cases, default=default)

    def _parallel(self, node: Draft, **common: Any) -> Node:
        return nodes.ParallelNode(
            **common,
            branches={name: self.sequence(each) for name, each in node.sequences.items()},
            fail_fast=node.keys.get("fail-fast", False),
            copies=node.keys.get("copies", False),
        )

    def _map(self, node: Draft, **common: Any) -> Node:
        keys, literal = node.keys, tuple(node.keys.get("map", ()))
        address, type = self._at(node, "map-from")
        if type is not UNKNOWN and not isinstance(type, ListType):
            cure = "point at a list, such as `[string]`"
            self._wrong("key-type", node, "map-from", f"{self._is(address, type)}; {cure}")
        return nodes.MapNode(
            **common,
            items=literal or address,
            max=keys.get("max", len(literal)),
            ledger=self._references.ledger(node),
            do=self.sequence(node.body),
            concurrency=keys.get("concurrency", 1),
            fail_fast=keys.get("fail-fast", False),
            copies=keys.get("copies", False),
        )

    def _loop(self, node: Draft, **common: Any) -> Node:
        keys, after, references = node.keys, node.body.end, self._references
        ledger, do, carry = self._references.ledger(node), self.sequence(node.body), None
        if node.carry:
            first, _ = references.address(node, "carry", node.carry.get("first"))
            next, _ = references.address(node, "carry", node.carry.get("next"), after)
            carry = nodes.Carry(first, next)
            self.outputs.lent(node, "carry")  # Which is where a mismatch is found.
        give_up = keys.get("give-up")
        return nodes.LoopNode(
            **common,
            until=references.condition(node, "loop", keys.get("loop"), after),
            do=do,
            max=keys.get("max", 1),
            give_up=give_up and references.condition(node, "give-up", give_up, after),
            carry=carry,
            ledger=ledger,
        )
