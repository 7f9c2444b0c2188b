"""What a sound flow becomes, and the types that its nodes have."""

import shutil
import subprocess
import sys

import msgspec
import pytest

from rabbet.flow.check import BUILTIN_TOOLS, check_snapshot, snapshot_agent
from rabbet.flow.nodes import Option
from rabbet.flow.snapshot import Snapshot
from rabbet.tools.builtin import BUILTIN_NAMES
from rabbet.values import describe
from tests.support.flow_files import EVERYTHING, SUB, agent_text, faults_of, flow_text, load


def test_every_key_reaches_the_checked_flow(tmp_path):
    flow, _ = load(tmp_path, EVERYTHING, SUB)
    plan, pick, gate, both, deliver, each, sure, save = flow.nodes
    assert (flow.model, flow.timeout) == ("openai/gpt-5", 600)
    assert (flow.budget_tokens, flow.budget_usd) == (5000, 1.5)
    assert sorted(flow.agents) == ["a", "b", "coder"]
    assert (plan.section, plan.retry, plan.timeout) == ("Plan the café.", 2, 90)
    assert [read.path for read in plan.reads] == [("input", "goal"), ("diff",)]
    assert (pick.agents, pick.memory, pick.model) == (("a", "b"), "flow", "anthropic/claude")
    [which] = gate.cases[0].do
    assert which.options == (Option("left"), Option("right", "The long way"))
    assert (which.enough, which.default, sure.confirm, sure.default) == (
        "Neither",
        "left",
        True,
        False,
    )
    assert both.fail_fast and both.branches["right"][0].args["item"].text == "input.goal"
    work, tests, audit = deliver.do
    assert (deliver.max, deliver.ledger, deliver.carry.next.text) == (3, True, "deliver.ledger")
    assert deliver.give_up.source == "size(deliver.ledger) > 9"
    assert (work.max, work.concurrency, work.copies) == (4, 2, True)
    assert (tests.script, tests.timeout, audit.verdict) == ("scripts/test.sh", 120, "deliver")
    assert (each.items, each.max, each.continues) == (("one", "two"), 2, True)
    assert each.do[0].flow.name == "sub"
    assert save.message.bare and not audit.reads[1].bare


def test_launch_faults_have_places(tmp_path):
    flow, _ = load(tmp_path, EVERYTHING, SUB)
    places = [flow.input_place, flow.model_place, flow.budget_place, flow.nodes[1].model_place]
    assert [place.line for place in places] == [4, 5, 7, 19]
    fault = flow.nodes[4].do[1].place.fault("check-script-missing", "add it")
    assert (fault.at, fault.source_line.strip()) == (
        "deliver/tests.check",
        "check: scripts/test.sh",
    )


@pytest.mark.parametrize(
    ("address", "type"),
    [
        ("pick", "text"),
        ("pick.error.message", "string"),
        ("input.limit", "integer"),
        ("gate.output.case", "1 | default"),
        ("gate.output.output", "{ answered: boolean, answer?: left | right, custom?: boolean }"),
        ("both.output.right.output", "integer"),
        ("deliver.output.stop", "until | give-up | cap"),
        ("deliver.output.last.audit.output", "{ approved: boolean, remarks?: string }"),
        ("deliver.output.last.tests.output", "{ passed: boolean, report: string }"),
        ("sure", "{ yes: boolean }"),
        ("save", "{ committed: boolean, sha?: string, branch: string }"),
    ],
)
def test_the_type_at_an_address(tmp_path, address, type):
    reader = f"commit: pick\n  - {{ id: z, ask: Well, reads: [{address}] }}\n"
    flow, _ = load(tmp_path, EVERYTHING.replace("commit: pick\n", reader), SUB)
    assert describe(flow.nodes[-1].reads[0].type) == type


def test_entries_of_a_map_in_copies(tmp_path):
    entry = load(tmp_path, EVERYTHING, SUB)[0].nodes[4].do[0].type.item
    assert entry.fields.keys() == {"item", "ok", "output", "error", "landed", "refused", "branch"}
    assert describe(entry.fields["item"].type) == "{ text: string }"


def choice(first, second, after=""):
    nodes = f"""
        - id: g
          choice: [{{ when: input == "x", do: [{{ id: x, agent: a, output: {first} }}] }}]
          default: [{{ id: y, agent: a, output: {second} }}]
        {after}"""
    return flow_text(nodes, "x y")


def test_a_choice_has_the_type_that_all_its_cases_have(tmp_path):
    flow, _ = load(tmp_path, choice("{ n: number, k: a | b }", "{ k: b | a, n: number }"))
    assert describe(flow.output) == "{ case: 1 | default, output: { n: number, k: a | b } }"


def test_a_choice_of_different_types_can_only_be_read_whole(tmp_path):
    def with_node(node):
        return choice("{ n: number }", "string", f"- {{ id: z, {node} }}")

    flow, _ = load(tmp_path, with_node("ask: Well, reads: [g, g.output.output, g.output.case]"))
    assert [read.type is None for read in flow.nodes[1].reads] == [True, True, False]
    for node, code in [
        ("ask: Well, reads: [g.output.output.n]", "invalid-address"),
        ("tool: stock, args: { item: g.output.output }", "tool-args"),
        ("choice: [{ when: g.output.output.n > 1, do: [] }], default: []", "condition-type"),
    ]:
        [fault] = faults_of(tmp_path, with_node(node))
        assert fault.code == code
        assert "same type" in fault.message


def test_a_carry_through_an_inner_loop_that_maps_over_it(tmp_path):
    nodes = """
        - id: outer
          loop: inner.output.last.work.output.all(each, each.item.text != "")
          max: 2
          carry: { first: input, next: inner.output.last.replan.output }
          do:
            - id: inner
              loop: work.ok
              max: 2
              do:
                - id: work
                  map-from: outer.carry
                  max: 3
                  do: [{ id: q, ask: Hm, reads: [item] }]
                - { id: replan, agent: a, output: [{ text: string, why: string }] }
    """
    flow, _ = load(tmp_path, flow_text(nodes, "replan", input="[{ text: string, why: number }]"))
    assert describe(flow.nodes[0].do[0].do[0].do[0].reads[0].type) == "{ text: string }"


@pytest.mark.parametrize(
    ("input", "next", "type"),
    [
        ("string", "x", "text"),
        ("[{ ok: boolean, n: number }]", "m", "[{ ok: boolean }]"),
        ("{ n: number }", "l.carry", "{ n: number }"),
    ],
)
def test_the_type_of_a_carry(tmp_path, input, next, type):
    items = "map-from: l.carry, max: 2" if next == "m" else "map: [one]"
    nodes = f"""
        - id: l
          loop: x.ok
          max: 2
          carry: {{ first: input, next: {next} }}
          do:
            - {{ id: x, agent: a, reads: [l.carry] }}
            - {{ id: m, {items}, do: [{{ id: q, ask: Hm }}] }}
    """
    flow, _ = load(tmp_path, flow_text(nodes, "x", input=input))
    assert describe(flow.nodes[0].do[0].reads[0].type) == type


@pytest.mark.parametrize("items", ["map: [one, two]", "map: [one], concurrency: 4"])
def test_writers_that_never_run_at_once_need_no_copies(tmp_path, items):
    flow, _ = load(
        tmp_path, flow_text(f"- {{ id: m, {items}, do: [{{ id: c, agent: coder }}] }}", "c")
    )
    assert not flow.nodes[0].copies


def test_an_agent_may_list_the_tools_that_its_node_gives(tmp_path):
    files = {"agents/a.md": agent_text("a", "tools: read, verdict, submit\n")}
    flow, _ = load(tmp_path, flow_text("- { id: x, agent: a }", "x"), files)
    assert flow.agents["a"].tools == ("read",)


def test_a_flow_that_takes_a_string_takes_anything(tmp_path):
    flow, _ = load(
        tmp_path, flow_text("- { id: c, flow: sub, input: input }", input="[number]"), SUB
    )
    assert (describe(flow.output), list(flow.agents)) == ("text", ["a"])


def test_a_stored_snapshot_gives_the_same_flow_without_its_files(tmp_path):
    flow, snapshot = load(tmp_path / "root", EVERYTHING, SUB)
    stored = msgspec.json.decode(msgspec.json.encode(snapshot), type=Snapshot)
    shutil.rmtree(tmp_path / "root")
    assert check_snapshot(stored) == flow
    assert snapshot_agent(stored, "coder") == flow.agents["coder"]


def test_the_checker_knows_the_tools_that_are_built_in():
    assert set(BUILTIN_TOOLS) == {*BUILTIN_NAMES, "subagent"}


def test_walking_a_flow_does_not_import_the_yaml_parser():
    code = "import sys, rabbet.flow.walk; sys.exit('ruamel.yaml' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
