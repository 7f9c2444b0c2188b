"""Reads the tree of a flow's nodes: each node's id, its kind, its keys and its bodies."""

import re

from rabbet.flow.conditions.errors import quoted
from rabbet.flow.read import forms, grammar, limits
from rabbet.flow.read.broken_names import BrokenNames
from rabbet.flow.read.mapping import MappingReader
from rabbet.flow.read.parsed import ParsedNode, ParsedSequence
from rabbet.flow.read.questions import read_question
from rabbet.flow.read.report import Report
from rabbet.flow.read.yaml_value import Written
from rabbet.values.wording import came

IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_BRANCH = re.compile(r"[^/#@>\[\]]+")
_KEYS_OF_NODES = {key for table in grammar.KINDS.values() for key in table.forms}
_NODE = forms.mapping("a node, as `{ id: …, agent: … }`")
_CASE = forms.mapping("a case, with `when` and `do`")


class NodeReader:
    def __init__(self, report: Report, output: forms.Form = forms.schema) -> None:
        self._output = output
        self.report = report
        self.broken_names = BrokenNames(report)
        self.nodes: list[ParsedNode] = []
        """Every node read so far, in written order."""
        self.by_id: dict[str, ParsedNode] = {}

    def sequence(
        self, keys: MappingReader, key: str, items: list[Written] | None, into: ParsedSequence
    ) -> None:
        """Read the list of nodes under `key` into a sequence.

        `items` is None if the list is missing or has a fault. One placeholder node with no kind is
        added then, so that later code knows that some nodes are hidden.
        """
        if items is None:
            into.nodes.append(
                ParsedNode(id="", position=into.end, keys=self._no_keys(keys.written))
            )
        for item in items or ():
            is_node = keys.read_value(key, _NODE, item)
            node = ParsedNode(id="", position=into.end, keys=self._no_keys(item))
            into.nodes.append(node)
            self.nodes.append(node)
            if len(self.nodes) > limits.MAX_NODES:
                self.report.over_limit(item, limits.TOO_MANY, "nodes")
            if is_node:
                self._node(node, item)
            elif isinstance(item.value, str):
                self.broken_names.names.add(item.value)

    def _no_keys(self, near: Written) -> MappingReader:
        return MappingReader(self.report, Written({}, near.line, near.column))

    def _node(self, node: ParsedNode, written: Written) -> None:
        id = written.value.get("id")
        node.id = id.value if id and isinstance(id.value, str) else ""
        keys = node.keys = MappingReader(self.report, written, node.address)
        self._identify(node, id)
        node.kind_key = self._kind_key(keys)
        if not node.kind_key:
            return
        table, what = grammar.KINDS[node.kind_key], f"this `{node.kind_key}` node"
        known = table.forms | grammar.EVERY_NODE
        for key, message in keys.unknown_keys(known, what).items():
            self._unknown_key(node, key, message)
        keys.refuse_misspelt()
        keys.require({"id": "NAME"} | table.required, what)
        keys.read(known | {"output": self._output} if "output" in known else known)
        self._parts(node)

    def _identify(self, node: ParsedNode, id: Written | None) -> None:
        """Make the node known by its id, or note the id as broken."""
        if id is None or not isinstance(id.value, str):
            self.broken_names.nameless += 1
        if id is None:
            return
        name = str(id.value).lower() if isinstance(id.value, bool) else node.id
        faults = len(self.report.faults)
        self._check_id(node, name, id)
        is_free = node.id and node.id not in self.by_id and node.id not in grammar.VALUE_NAMES
        # Waived faults are not counted, so a saved node keeps an id that has since been reserved.
        if is_free and len(self.report.faults) == faults:
            self.by_id[name] = node.position.sequence.by_id[name] = node
            return
        name = name or str(id.value)[:80]
        self.broken_names.names.add(name)
        if not (node.id and IDENTIFIER.fullmatch(name)) and name not in grammar.RESERVED_IDS:
            self.broken_names.invalid.append(name)

    def _check_id(self, node: ParsedNode, name: str, id: Written) -> None:
        keys = node.keys
        where = keys.written.entry("id")
        if name in grammar.RESERVED_IDS:
            message = f"`{name}` means something else in addresses and conditions; rename the node"
            keys.fault("reserved-id", "id", message, where)
        elif not IDENTIFIER.fullmatch(name):
            shown = quoted(name) if name else came(id.value)
            cure = "use the letters a-z and A-Z, digits and `_`, and do not start with a digit"
            keys.fault("invalid-id", "id", f"{shown} cannot be an id; {cure}", where)
        elif first := self.by_id.get(name):
            line = first.keys.place("id").line
            message = f"the node on line {line} has the id {quoted(name)} too; rename one of them"
            keys.fault("duplicate-id", "id", message, where)

    def _kind_key(self, keys: MappingReader) -> str:
        """The one key that gives the node its kind. After a fault, the empty string."""
        kinds = [key for key in keys.written.keys if key in grammar.KINDS]
        if len(kinds) == 1:
            return kinds[0]
        if len({kind.removesuffix("-from") for kind in kinds}) == 1:
            literal, address = sorted(kinds)
            cure = f"keep `{literal}` to write the value, or `{address}` to read it from an address"
            keys.fault(
                "twin-keys", kinds[1], f"`{literal}` and `{address}` exclude each other; {cure}"
            )
        elif kinds:
            message = f"a node has one kind, and this has `{kinds[0]}` and `{kinds[1]}`"
            keys.fault("node-kind", kinds[1], f"{message}; make them two nodes")
        else:
            self._report_no_kind(keys)
        return ""

    def _report_no_kind(self, keys: MappingReader) -> None:
        for key in keys.written.keys:
            is_known = key in _KEYS_OF_NODES or key in grammar.EVERY_NODE
            if not is_known and (meant := self.report.guess(key, grammar.KINDS)):
                message = f"a node has no key {quoted(key)}; did you mean `{meant}`?"
                return keys.fault("unknown-key", key, message)
        cure = f"add one of {', '.join(f'`{kind}`' for kind in grammar.KINDS)}"
        return keys.fault("node-kind", "", f"this node has no kind; {cure}")

    def _unknown_key(self, node: ParsedNode, key: str, message: str) -> None:
        code = "unknown-key"
        if key == "retry" and node.kind in grammar.NO_RETRY:
            why = grammar.NO_RETRY[node.kind]
            code, message = "retry-refused", f"`{node.kind}` takes no `retry`; remove it: {why}"
        elif key == "among" and node.kind == "agent":
            cure = "remove it, or replace `agent` with `agent-from: ADDRESS`"
            code, message = "among-without-from", f"`among` goes with `agent-from`; {cure}"
        elif key == "max" and node.kind == "map":
            message = "`max` goes with `map-from`, and a written list has its length; remove it"
        node.keys.fault(code, key, message)

    def _parts(self, node: ParsedNode) -> None:
        """Read what is nested in the node's keys, such as its options, arguments or bodies."""
        keys = node.keys
        match node.kind:
            case "agent" if keys.get("verdict") and "output" in keys.written.keys:
                message = "a `verdict` node's output is `{ approved, remarks? }`; remove `output`"
                keys.fault("verdict-with-output", "output", message)
            case "ask":
                node.options = read_question(keys)
            case "tool" if args := keys.get("args"):
                given = args.value.items()
                node.args = {name: keys.read_value("args", forms.value, at) for name, at in given}
            case "choice":
                self._cases(node)
            case "parallel":
                self._branches(node)
            case "map" | "loop":
                self._inner(node, "do", keys, "do", keys.get("do"))
                if carry := keys.get("carry"):
                    node.carry = keys.nested("carry", carry)
                    node.carry.read_closed(grammar.CARRY.forms, grammar.CARRY.required, "`carry`")

    def _inner(
        self,
        block: ParsedNode,
        name: str,
        keys: MappingReader,
        key: str,
        items: list[Written] | None,
    ) -> None:
        """Read one of a block's bodies, and keep it under `name`."""
        if len(block.position.blocks()) >= limits.MAX_BLOCKS:
            where, at = block.keys.written, block.keys.at(block.kind_key)
            self.report.over_limit(where, limits.TOO_DEEP, at)
        branch = f"{name}/" if block.kind == "parallel" else ""
        block.sequences[name] = ParsedSequence(block, f"{block.address}/{branch}")
        self.sequence(keys, key, items, block.sequences[name])

    def _cases(self, node: ParsedNode) -> None:
        keys = node.keys
        for number, written in enumerate(keys.get("choice", ()), 1):
            case = self._no_keys(written)
            if keys.read_value("choice", _CASE, written):
                case = MappingReader(self.report, written, node.address)
                case.read_closed(grammar.CASE.forms, grammar.CASE.required, "a case")
            node.whens.append(case.get("when"))
            self._inner(node, str(number), case, "do", case.get("do"))
        self._inner(node, "default", keys, "default", keys.get("default"))

    def _branches(self, node: ParsedNode) -> None:
        if (written := node.keys.get("parallel")) is None:
            return
        branches = node.keys.nested("parallel", written)
        branches.read(dict.fromkeys(written.keys, grammar.some_nodes))
        for name in written.keys:
            if not _BRANCH.fullmatch(name):
                message = f"{quoted(name)} cannot name a branch in a visit's path; use a plain word"
                branches.fault("invalid-id", name, message)
                self.broken_names.invalid.append(name)
            self._inner(node, name, branches, name, branches.get(name))
