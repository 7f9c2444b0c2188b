"""Reading the tree of nodes: ids, kinds and keys."""

import re

from rabbet.flow.conditions.errors import quoted
from rabbet.flow.read import forms, grammar, limits
from rabbet.flow.read.doubts import Doubts
from rabbet.flow.read.drafts import Draft, Sequence
from rabbet.flow.read.keys import Keys
from rabbet.flow.read.questions import read_question
from rabbet.flow.read.report import Report
from rabbet.flow.read.written import Written
from rabbet.values.wording import came

IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_BRANCH = re.compile(r"[^/#@>\[\]]+")
_KEYS_OF_NODES = {key for table in grammar.KINDS.values() for key in table.forms}
_NODE = forms.mapping("a node, as `{ id: …, agent: … }`")
_CASE = forms.mapping("a case, with `when` and `do`")


class NodeReader:
    def __init__(self, report: Report) -> None:
        self.report = report
        self.doubts = Doubts(report)
        self.drafts: list[Draft] = []
        """In written order."""
        self.by_id: dict[str, Draft] = {}

    def sequence(self, keys: Keys, key: str, items: list[Written] | None, into: Sequence) -> None:
        """Where `items` is None for a fault, one node of no kind stands for them."""
        if items is None:
            into.nodes.append(Draft(id="", spot=into.end, keys=self._no_keys(keys.written)))
        for item in items or ():
            is_node = keys.formed(key, _NODE, item)
            draft = Draft(id="", spot=into.end, keys=self._no_keys(item))
            into.nodes.append(draft)
            self.drafts.append(draft)
            if len(self.drafts) > limits.MAX_NODES:
                raise self.report.refusal("too-large", item, limits.TOO_MANY, "nodes")
            if is_node:
                self._node(draft, item)
            elif isinstance(item.value, str):
                self.doubts.names.add(item.value)

    def _no_keys(self, near: Written) -> Keys:
        return Keys(self.report, Written({}, near.line, near.column))

    def _node(self, draft: Draft, written: Written) -> None:
        id = written.value.get("id")
        draft.id = id.value if id and isinstance(id.value, str) else ""
        keys = draft.keys = Keys(self.report, written, draft.address)
        self._identify(draft, id)
        draft.kind_key = self._kind_key(keys)
        if not draft.kind_key:
            return
        table, what = grammar.KINDS[draft.kind_key], f"this `{draft.kind_key}` node"
        known = table.forms | grammar.EVERY_NODE
        for key, message in keys.strangers(known, what).items():
            self._stranger(draft, key, message)
        keys.require({"id": "NAME"} | table.required, what)
        keys.read(known)
        self._parts(draft)

    def _identify(self, draft: Draft, id: Written | None) -> None:
        name, keys = draft.id, draft.keys
        if id is None or not isinstance(id.value, str):
            self.doubts.nameless += 1
        if id is None:
            return
        spot = keys.written.entry("id")
        if isinstance(id.value, bool):
            name = str(id.value).lower()
        if name in grammar.RESERVED_IDS:
            message = f"`{name}` means something else in addresses and conditions; rename the node"
            keys.fault("reserved-id", "id", message, spot)
        elif not IDENTIFIER.fullmatch(name):
            shown = quoted(name) if name else came(id.value)
            cure = "use the letters a-z and A-Z, digits and `_`, and do not start with a digit"
            keys.fault("invalid-id", "id", f"{shown} cannot be an id; {cure}", spot)
            self.doubts.invalid.append(name := name or str(id.value)[:80])
        elif first := self.by_id.get(name):
            line = first.keys.place("id").line
            message = f"the node on line {line} has the id {quoted(name)} too; rename one of them"
            keys.fault("duplicate-id", "id", message, spot)
        else:
            self.by_id[name] = draft.spot.sequence.by_id[name] = draft
            return
        self.doubts.names.add(name)

    def _kind_key(self, keys: Keys) -> str:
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
            self._kindless(keys)
        return ""

    def _kindless(self, keys: Keys) -> None:
        for key in keys.written.keys:
            is_known = key in _KEYS_OF_NODES or key in grammar.EVERY_NODE
            if not is_known and (meant := self.report.guess(key, grammar.KINDS)):
                message = f"a node has no key {quoted(key)}; did you mean `{meant}`?"
                return keys.fault("unknown-key", key, message)
        cure = f"add one of {', '.join(f'`{kind}`' for kind in grammar.KINDS)}"
        return keys.fault("node-kind", "", f"this node has no kind; {cure}")

    def _stranger(self, draft: Draft, key: str, message: str) -> None:
        code = "unknown-key"
        if key == "retry" and draft.kind in grammar.NO_RETRY:
            why = grammar.NO_RETRY[draft.kind]
            code, message = "retry-refused", f"`{draft.kind}` takes no `retry`; remove it: {why}"
        elif key == "among" and draft.kind == "agent":
            cure = "remove it, or replace `agent` with `agent-from: ADDRESS`"
            code, message = "among-without-from", f"`among` goes with `agent-from`; {cure}"
        elif key == "max" and draft.kind == "map":
            message = "`max` goes with `map-from`, and a written list has its length; remove it"
        draft.keys.fault(code, key, message)

    def _parts(self, draft: Draft) -> None:
        keys = draft.keys
        match draft.kind:
            case "agent" if keys.get("verdict") and "output" in keys.written.keys:
                message = "a `verdict` node's output is `{ approved, remarks? }`; remove `output`"
                keys.fault("verdict-with-output", "output", message)
            case "ask":
                draft.options = read_question(keys)
            case "tool" if args := keys.get("args"):
                given = args.value.items()
                draft.args = {name: keys.formed("args", forms.address, at) for name, at in given}
            case "choice":
                self._cases(draft)
            case "parallel":
                self._branches(draft)
            case "map" | "loop":
                self._inner(draft, "do", keys, "do", keys.get("do"))
                if carry := keys.get("carry"):
                    draft.carry = keys.part("carry", carry)
                    draft.carry.read_closed(grammar.CARRY.forms, grammar.CARRY.required, "`carry`")

    def _inner(
        self, block: Draft, name: str, keys: Keys, key: str, items: list[Written] | None
    ) -> None:
        if len(block.spot.blocks()) >= limits.MAX_BLOCKS:
            spot, at = block.keys.written, block.keys.at(block.kind_key)
            raise self.report.refusal("too-large", spot, limits.TOO_DEEP, at)
        branch = f"{name}/" if block.kind == "parallel" else ""
        block.sequences[name] = Sequence(block, f"{block.address}/{branch}")
        self.sequence(keys, key, items, block.sequences[name])

    def _cases(self, draft: Draft) -> None:
        keys = draft.keys
        for number, written in enumerate(keys.get("choice", ()), 1):
            case = self._no_keys(written)
            if keys.formed("choice", _CASE, written):
                case = Keys(self.report, written, draft.address)
                case.read_closed(grammar.CASE.forms, grammar.CASE.required, "a case")
            draft.whens.append(case.get("when"))
            self._inner(draft, str(number), case, "do", case.get("do"))
        self._inner(draft, "default", keys, "default", keys.get("default"))

    def _branches(self, draft: Draft) -> None:
        if (written := draft.keys.get("parallel")) is None:
            return
        branches = draft.keys.part("parallel", written)
        branches.read(dict.fromkeys(written.keys, grammar.some_nodes))
        for name in written.keys:
            if not _BRANCH.fullmatch(name):
                message = f"{quoted(name)} cannot name a branch in a visit's path; use a plain word"
                branches.fault("invalid-id", name, message)
                self.doubts.invalid.append(name)
            self._inner(draft, name, branches, name, branches.get(name))
