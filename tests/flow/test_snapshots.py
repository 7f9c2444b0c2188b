"""A run goes on by the rules that it was launched under, and never with a part of it missing."""

import random

import msgspec
import pytest
from msgspec.structs import replace

from rabbet import load_flow, runtime
from rabbet.flow.check import Checker, builder, check_snapshot, checker, snapshot_agent
from rabbet.flow.check.library import SnapshotLibrary
from rabbet.flow.faults import FlowFaults, Place
from rabbet.flow.nodes import Option
from rabbet.flow.read import grammar, limits
from rabbet.flow.snapshot import FORMAT, Snapshot, Source
from rabbet.flow.survey import every_node
from rabbet.values import notation
from tests.flow.test_limits import asks, call, calls, in_choices, mutated, of_nodes
from tests.support.flow_files import EVERYTHING, SUB, agent_text, flow_text, load

WHEN = 'plan.output.urgent && plan.output.who != "b"'
OPTIONS = "[left, { label: right, description: The long way }]"
LEFT = "      left:\n        - id: free\n          ask-from: plan.output.unsure\n"


@pytest.fixture(scope="module")
def launched(tmp_path_factory):
    return load(tmp_path_factory.mktemp("root"), EVERYTHING, SUB)


def with_flow(snapshot, text):
    return replace(snapshot, flows=snapshot.flows | {"main": Source("main.md", text)})


def with_agent(snapshot, text):
    return replace(snapshot, agents=snapshot.agents | {"a": Source("a.md", text)})


def of_texts(text, **others):
    texts = {"main": text, **others}
    return Snapshot("main", {name: Source(f"{name}.md", each) for name, each in texts.items()})


def as_new(snapshot):
    return Checker(SnapshotLibrary(snapshot)).flow(snapshot.flow)


def codes(check, snapshot):
    with pytest.raises(FlowFaults) as refusal:
        check(snapshot)
    return {fault.code for fault in refusal.value.faults}


def unplaced(part):
    """A flow or a part of it as plain data, without where it was written."""
    if isinstance(part, msgspec.Struct):
        fields = msgspec.structs.asdict(part).items()
        part = {k: v for k, v in fields if k != "file" and not isinstance(v, Place)}
    if isinstance(part, dict):
        return {key: unplaced(value) for key, value in part.items()}
    return list(map(unplaced, part)) if isinstance(part, tuple) else part


@pytest.mark.parametrize(
    ("code", "old", "new"),
    [
        ("unknown-key", "nodes:", "owner: me\nnodes:"),
        ("unknown-key", "max: 3", "max: 3\n    colour: red"),
        ("retry-refused", "commit: pick", "commit: pick\n    retry: 1"),
        ("among-mismatch", "among: [a, b]", "among: [a, b, coder]"),
        ("unknown-scope", "ledger: deliver", "ledger: other"),
        ("body-preamble", "\n## plan", "\n# Notes\n\n## plan"),
        ("section-unknown", "\n## plan", "\n## Notes\nOld.\n## plan"),
        ("section-not-agent", "\n## plan", "\n## gate\nOld.\n## plan"),
        ("too-large", "nodes:", f"# {'x' * limits.MAX_BYTES}\nnodes:"),
    ],
    ids=lambda text: text[:20],
)
def test_a_rule_about_something_unused_leaves_the_flow_as_it_was(launched, code, old, new):
    flow, snapshot = launched
    saved = with_flow(snapshot, EVERYTHING.replace(old, new, 1))
    assert codes(as_new, saved) == {code}
    assert unplaced(check_snapshot(saved)) == unplaced(flow)


@pytest.mark.parametrize(
    ("code", "old", "new", "id", "holds"),
    [
        ("copies-needed", "        copies: true\n", "", "work", lambda n: not n.copies),
        ("memory-outside-copies", "y: work", "y: flow", "code", lambda n: n.memory == "flow"),
        ("reserved-id", "id: save", "id: while", "while", lambda n: n.message.text == "pick"),
        ("invalid-id", "id: save", "id: save-it", "save-it", lambda n: n.kind == "commit"),
        ("missing-key", "description: Every kind of node\n", "", "save", bool),
        ("name-mismatch", "name: main", "name: other", "save", bool),
        ("section-empty", "Write the code.\n", "", "code", lambda n: n.section == ""),
        ("key-type", LEFT, "", "both", lambda n: list(n.branches) == ["right"]),
        ("key-type", "max: 3", f"max: {2**60}", "deliver", lambda n: n.max == 2**60),
        ("key-type", "commit: pick", "commit: plan", "save", lambda n: n.message.text == "plan"),
        ("tool-args", "item: input.goal", "item: plan.ok", "count", lambda n: n.args["item"].type),
        ("ask-options-count", OPTIONS, "[left]", "which", lambda n: n.options == (Option("left"),)),
        ("ask-options-duplicate", OPTIONS, "[left, left]", "which", lambda n: len(n.options) == 2),
        ("ask-form-conflict", "Commit?", "Commit?\n    enough: No", "sure", lambda n: n.confirm),
        ("ask-default-mismatch", "default: left", "default: up", "which", lambda n: n.default),
        ("condition-enum-value", '"b"', '"c"', "gate", lambda n: '"c"' in n.cases[0].when.source),
        ("too-large", WHEN, f"{'(' * 40}true{')' * 40}", "gate", lambda n: n.cases[0].when),
    ],
)  # fmt: skip
def test_what_only_breaks_a_rule_is_built_as_written(launched, code, old, new, id, holds):
    saved = with_flow(launched[1], EVERYTHING.replace(old, new, 1))
    assert codes(as_new, saved) == {code}
    assert holds({node.id: node for node in every_node(check_snapshot(saved))}[id])


def test_the_limits_on_size_are_rules(monkeypatch):
    monkeypatch.setattr(limits, "MAX_NODES", 50)
    for saved, nodes in [
        (of_texts(of_nodes(asks(51))), 51),
        (of_texts(of_nodes([in_choices(60, *asks(1))])), 61),
        (of_texts(**calls(33, call)), 34),
    ]:
        assert codes(as_new, saved) == {"too-large"}
        assert len(list(every_node(check_snapshot(saved)))) == nodes
    assert codes(check_snapshot, of_texts(of_nodes([in_choices(230, *asks(1))]))) == {"too-large"}


@pytest.mark.parametrize(
    ("code", "old", "new"),
    [
        ("yaml-syntax", "  - id: save\n", "    id: save\n"),
        ("yaml-syntax", "retry: 2", "retry: !!int 2"),
        ("yaml-syntax", "Commit?", "'Commit?"),
        ("missing-key", "name: main\n", ""),
        ("missing-key", "input: { goal: string, limit?: integer }\n", ""),
        ("missing-key", "    max: 3\n", ""),
        ("missing-key", "        max: 4\n", ""),
        ("missing-key", "    among: [a, b]\n", ""),
        ("missing-key", "        input: item\n", ""),
        ("missing-key", "- id: save\n    commit", "- commit"),
        ("missing-key", "label: right, ", ""),
        ("unknown-key", "fail-fast:", "failfast:"),
        ("unknown-key", "budget:", "budgte:"),
        ("key-type", "timeout: 90s", "timeout: 90"),
        ("key-type", "concurrency: 2", "concurrency: 0"),
        ("key-type", "map-from: deliver.carry", "map-from: plan"),
        ("schema-invalid", "urgent: boolean", "urgent: bolean"),
        ("node-kind", "commit: pick", "sleep: 2d"),
        ("duplicate-id", "id: save", "id: sure"),
        ("reserved-id", "id: save", "id: item"),
        ("among-mismatch", "among: [a, b]", "among: [a]"),
        ("unknown-scope", "memory: work", "memory: wrok"),
        ("section-missing", "## code\nWrite the code.\n", ""),
        ("section-duplicate", "\n## plan", "\n## code\nMore.\n## plan"),
        ("unknown-agent", "agent: coder", "agent: nobody"),
        ("unknown-flow", "flow: sub", "flow: nothing"),
        ("call-cycle", "flow: sub", "flow: main"),
        ("unknown-tool", "tool: stock", "tool: nothing"),
        ("unknown-address", "[input.goal, diff]", "[input.nothing]"),
        ("condition-syntax", WHEN, "plan.ok and pick.ok"),
        ("ask-form-conflict", "confirm: true", "confirm: true\n    options: [a, b]"),
    ],
)
def test_what_a_run_needs_is_never_left_out(launched, code, old, new):
    assert old in EVERYTHING
    assert code in codes(check_snapshot, with_flow(launched[1], EVERYTHING.replace(old, new, 1)))


def test_an_agent_is_not_held_to_the_rules_either(launched):
    saved = with_agent(launched[1], "---\nname: a\ntools: [ls]\napprove: [bash]\nmodle: x\n---\nHi")
    assert codes(as_new, saved) == {"broken-agent"}
    agent = snapshot_agent(saved, "a")
    assert (agent.tools, agent.approve, agent.instructions) == (("ls",), ("bash",), "Hi")
    assert check_snapshot(saved).agents["a"] == agent


@pytest.mark.parametrize("head", ["approve: 3\n", "skills: [lost]\n", "mcp: { files: 3 }\n"])
def test_what_an_agent_needs_is_never_left_out(launched, head):
    saved = with_agent(launched[1], agent_text("a", head))
    assert codes(check_snapshot, saved)
    assert codes(lambda each: snapshot_agent(each, "a"), saved)


def test_whatever_passes_at_launch_is_built_the_same_again(launched):
    dice, passed = random.Random(3), 0
    for _ in range(250):
        saved, built = with_flow(launched[1], mutated(EVERYTHING, dice)), []
        for check in (as_new, check_snapshot):
            try:
                built.append(check(saved))
            except FlowFaults:
                built.append(None)
        passed += bool(built[0])
        assert built[0] in (None, built[1]), saved.flows["main"].text
    assert passed > 10


def test_what_format_1_allowed_keeps_its_meaning(launched):
    """Later releases may refuse these in new files. This test must then pass unchanged."""
    nodes = """
        - { id: x, agent: a, output: { note: string | null } }
        - id: both
          parallel:
            left: [{ id: y, agent: a }]
            right: [{ id: save, commit: input }]
    """
    stored = msgspec.to_builtins(with_flow(launched[1], flow_text(nodes, "x y")))
    stored.pop("format", None)
    saved = msgspec.convert(stored, Snapshot)
    x, both = check_snapshot(saved).nodes
    assert (saved.format, x.output.fields["note"].type.values) == (1, ("string", "null"))
    assert (both.copies, both.branches["right"][0].kind) == (False, "commit")


def test_a_newer_format_is_refused(launched):
    newer = replace(launched[1], format=FORMAT + 1)
    for read in (check_snapshot, lambda each: snapshot_agent(each, "a")):
        with pytest.raises(FlowFaults, match="upgrade Rabbet"):
            read(newer)


def test_the_reader_is_told_the_format_that_a_run_was_launched_in(tmp_path, launched, monkeypatch):
    monkeypatch.setattr(checker, "FORMAT", FORMAT + 1)
    assert load(tmp_path, EVERYTHING, SUB)[1].format == FORMAT + 1
    formats, build = set(), checker.build_flow

    def noting(source, file, *rest):
        formats.add(file.report.format)
        return build(source, file, *rest)

    monkeypatch.setattr(checker, "build_flow", noting)
    check_snapshot(launched[1])
    assert formats == {FORMAT}


def add_a_rule_for_questions(monkeypatch):
    build = builder._Builder._ask

    def stricter(self, node, **common):
        node.keys.fault("ask-too-short", "ask", "the question is too short; say more")
        return build(self, node, **common)

    monkeypatch.setattr(builder._Builder, "_ask", stricter)


def refuse_null_in_an_enum(monkeypatch):
    monkeypatch.setattr(notation, "_NEVER_WORDS", ("null",))


@pytest.mark.parametrize(
    "tighten",
    [
        add_a_rule_for_questions,
        refuse_null_in_an_enum,
        lambda patch: patch.setattr(grammar, "RESERVED_IDS", grammar.RESERVED_IDS | {"value"}),
        lambda patch: patch.setitem(grammar.FLOW.required, "version", "1"),
        lambda patch: patch.setattr(limits, "MAX_NODES", 1),
    ],
)
async def test_a_new_rule_does_not_strand_a_parked_run(project, monkeypatch, tighten):
    nodes = "- { id: value, ask: Which? }\n- { id: again, ask: Sure?, reads: [value] }"
    project.flow(nodes, input="low | null")
    run = await load_flow("main").run("null", ask="park")
    tighten(monkeypatch)
    with pytest.raises(FlowFaults):
        load_flow("main")
    await runtime.answer(run.id, "red")
    assert (await runtime.answer(run.id, "yes")).output == "yes"
