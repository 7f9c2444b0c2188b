"""Sizes that are refused, work that grows in step, and files that make no sense."""

import json
import random
import re
import sys
from contextlib import suppress
from itertools import pairwise

import pytest

from rabbet.flow.check import Checker
from rabbet.flow.check.library import SnapshotLibrary
from rabbet.flow.faults import FlowFaults
from rabbet.flow.snapshot import Snapshot, Source
from tests.support.flow_files import EVERYTHING, SUB, agent_text, faults_of, flow_text, load


def checker(snapshot):
    """One that takes the snapshot's files for new ones, and so applies every rule."""
    return Checker(SnapshotLibrary(snapshot))


def check(text, **others):
    flows = {name: Source(f"{name}.md", each) for name, each in {"main": text, **others}.items()}
    return checker(Snapshot("main", flows)).flow("main")


def codes(text, **others):
    try:
        check(text, **others)
    except FlowFaults as refusal:
        return [fault.code for fault in refusal.faults]
    return []


def work(text, **others):
    """The Python and C calls that checking takes."""
    calls = 0

    def count(*_):
        nonlocal calls
        calls += 1

    sys.setprofile(count)
    try:
        codes(text, **others)
    finally:
        sys.setprofile(None)
    return calls


def of_nodes(nodes, **more):
    return flow_text("\n".join(f"- {json.dumps(node)}" for node in nodes), **more)


def asks(count, reads=lambda n: []):
    return [{"id": f"n{n}", "ask": "Hm", "reads": reads(n)} for n in range(count)]


def in_choices(depth, node):
    for n in range(depth):
        node = {"id": f"c{n}", "choice": [{"when": "1 < 2", "do": [node]}], "default": []}
    return node


def in_loops(depth):
    node = {"id": "l0", "ask": "Hm"}
    for n in range(1, depth + 1):
        reader = {"id": f"r{n}", "ask": "Hm", "reads": [f"l{n}.previous.l{n - 1}", f"l{n}.carry"]}
        carry = {"first": "input", "next": f"r{n}"}
        node = {"id": f"l{n}", "loop": f"r{n}.ok", "max": 2, "carry": carry, "do": [reader, node]}
    return of_nodes([node])


def calls(depth, node):
    """Flows that each call the next, by `node(callee)`."""
    names = ["main", *(f"f{n}" for n in range(depth))]
    flows = {n: of_nodes([node(m)], name=n) for n, m in pairwise(names)}
    flows[names[-1]] = of_nodes(asks(1), name=names[-1])
    return {"text": flows.pop("main"), **flows}


def call(callee, id="c"):
    return {"id": id, "flow": callee, "input": "input"}


def test_a_file_of_one_megabyte(tmp_path):
    text = flow_text("- { id: x, agent: a }", "x")
    text += "x" * (2**20 - len(text))
    assert len(load(tmp_path, text)[0].nodes[0].section) > 10**6
    assert [fault.code for fault in faults_of(tmp_path, text + "x")] == ["too-large"]
    assert codes(text[:-1] + "é") == ["too-large"]


def test_five_thousand_nodes():
    def nodes(count):
        return "\n".join(f"- id: n{n}\n  ask: Hm" for n in range(count))

    assert len(check(flow_text(nodes(5000))).nodes) == 5000
    assert codes(flow_text(nodes(5001) + "\n- [never parsed\n- ]]")) == ["too-large"]


def test_nodes_count_as_if_aliases_were_written_out():
    nodes = "- &n0 { id: x, ask: Hm }"
    for n in range(4):
        nodes += f"\n- &n{n + 1} {{ id: m{n}, map: [a], do: [{', '.join([f'*n{n}'] * 9)}] }}"
    assert "too-large" in codes(flow_text(nodes))


def test_thirty_two_blocks_around_the_deepest_schema(tmp_path):
    schema = {"type": "string"}
    for _ in range(32):
        schema = {"type": "object", "properties": {"f": schema}}
    node = {"id": "x", "agent": "a", "output": {"json-schema": schema}}
    assert load(tmp_path, of_nodes([in_choices(32, node)], sections="x"))[0].output
    assert codes(of_nodes([in_choices(33, *asks(1))])) == ["too-large"]


def bomb(leaf):
    levels = (f"  - &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(30))
    return f"junk:\n  - &a0 {leaf}\n{''.join(levels)}"


@pytest.mark.parametrize(
    "head",
    [
        bomb("lol"),
        bomb("[]"),
        "junk: &self [*self]\n",
        "junk: &self { a: { b: *self } }\n",
        "junk: " + "[" * 400_000 + "\n",
        "junk:\n  " + "- " * 400_000 + "x\n",
        "junk:\n  - &a0 x\n" + "".join(f"  - &a{n + 1} [*a{n}]\n" for n in range(300)),
    ],
    ids=["bomb", "empty bomb", "own list", "own mapping", "brackets", "dashes", "alias chain"],
)
def test_yaml_that_would_blow_up(head):
    assert codes(flow_text("- { id: x, ask: Hm }", head=head)) == ["too-large"]


def test_a_chain_of_calls_is_nesting_and_cannot_overflow_the_stack():
    assert codes(**calls(32, call)) == []
    assert codes(**calls(33, call)) == ["too-large"]
    assert codes(**calls(sys.getrecursionlimit(), call)) == ["too-large"]


@pytest.mark.parametrize("forward", [False, True])
def test_a_chain_of_maps_cannot_overflow_the_stack(forward):
    def source(n):
        if forward:
            return f"l.previous.m{n + 1}.output" if n < 299 else "input"
        return f"m{n - 1}" if n else "input"

    maps = [
        {"id": f"m{n}", "map-from": source(n), "max": 1, "do": [{"id": f"q{n}", "ask": "Hm"}]}
        for n in range(300)
    ]
    loop = {"id": "l", "loop": "m0.ok", "max": 2, "do": maps}
    assert codes(of_nodes([loop], input="[string]")) == ["too-large"]


def test_work_grows_in_step_with_the_nodes():
    small, large = (of_nodes(asks(n, lambda n: [f"n{n // 2}"] if n else [])) for n in (50, 500))
    assert codes(small) == []
    assert work(large) < 11 * work(small)


def test_work_grows_in_step_with_nested_loops():
    assert codes(in_loops(32)) == []
    assert work(in_loops(32)) < 4 * 1.5 * work(in_loops(8))


def test_work_grows_in_step_with_the_faults():
    small, large = (of_nodes(asks(n, lambda n: [f"nope{n}"])) for n in (250, 750))
    assert codes(small) == ["unknown-address"] * 250
    assert work(large) < 3.3 * work(small)


def test_a_flow_that_is_called_a_billion_times_is_checked_once():
    def fork(callee):
        return {"id": "p", "parallel": {name: [call(callee, name)] for name in "abcd"}}

    assert codes(**calls(15, fork)) == []
    assert work(**calls(15, fork)) < 3.3 * work(**calls(5, fork))


PIECES = [
    *"[]{}:,-?|>&*!#'\"\\%@`.\t\n\r\0é\u2028\x85",
    *("", "null", "true", "[]", "{}", "[[]]", "-1", "1e999", "9" * 5000, ".nan", '"\\U99999999"'),
    *("&x ", "*x", "<<: ", "---", "...", "```", "## ", "%YAML 1.3", "item", "input", "deliver"),
    *("deliver.carry", "deliver.previous", "work", "{ id: plan }", "[{ id: q, ask: x }]", "flow"),
]


def mutated(text, dice):
    for _ in range(dice.randint(1, 3)):
        lines, words = text.split("\n"), list(re.finditer(r"[\w.-]+", text))
        values = list(re.finditer(r"(?<=: ).+", text)) or words
        at, other = dice.randrange(len(lines)), dice.choice(lines)
        if (way := dice.randrange(8)) < 2:
            text = "\n".join([*lines[:at], *[other][:way], *lines[at + 1 :]])
        else:
            old = dice.choice(values if way < 5 else words)
            new = dice.choice(PIECES) if way % 2 else dice.choice(values + words)[0]
            text = text[: old.start()] + new + text[old.end() :]
    return text


def test_any_flow_file_gives_a_flow_or_named_faults(tmp_path):
    _, sound = load(tmp_path, EVERYTHING, SUB)
    dice, seen = random.Random(1), set()
    for _ in range(250):
        text = mutated(EVERYTHING, dice)
        sound.flows["main"] = Source("main.md", text)
        try:
            checker(sound).flow("main")
        except FlowFaults as refusal:
            seen |= {fault.code for fault in refusal.faults}
            assert all(fault.line >= 1 and fault.column >= 1 for fault in refusal.faults), text
    assert len(seen) > 15


def test_any_agent_file_gives_an_agent_or_named_faults():
    head = (
        "tools: read, bash\napprove: [bash]\nmax-steps: 5\nmcp: { f: { command: x, args: [y] } }\n"
    )
    dice, sound = random.Random(2), 0
    for _ in range(400):
        source = Source("a.md", mutated(agent_text("a", head), dice))
        with suppress(FlowFaults):
            sound += bool(
                checker(Snapshot("", {}, {"a": source})).agent("a", find_tools=False).name
            )
    assert 0 < sound < 400
