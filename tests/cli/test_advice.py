"""What the commands say of flows with files, classes, questions and side effects."""

import json

import pytest
from click.testing import CliRunner

from rabbet.cli.app import app

TOOLS = '''
from dataclasses import dataclass

@dataclass
class Order:
    amount: int

@tool(idempotent=True)
def find_order() -> Order | None:
    """Find."""

@tool
def book() -> str:
    """Book."""
    return "booked"
'''


@pytest.fixture(autouse=True)
def tools(project):
    project.tools(TOOLS)


def said(command):
    return CliRunner().invoke(app, command).output


def test_a_flow_that_uses_a_class_is_not_listed_as_broken(project):
    project.flow("- { id: it, value: input }", input="Order")
    project.flow("- { id: it, value: input }", input="Ordr", name="typo")
    flows = json.loads(said("list --json"))["flows"]
    assert [flow["name"] for flow in flows if "fault" in flow] == ["typo"]


def test_an_eval_names_its_side_effects_and_advises_only_what_it_can_do(project):
    nodes = "- { id: find, tool: find_order }\n- { id: book, tool: book }\n"
    project.flow(nodes)
    project.write("s.yaml", "name: s\nflow: main\ncases: [{ name: a, input: x, expect: booked }]")
    assert "may have side effects: book." in said("eval s.yaml")
    project.flow("- { id: sure, ask: 'Sure?' }\n" + nodes)
    refusal = said("eval s.yaml")
    assert ("nobody answers in an eval" in refusal, "--ask" in refusal) == (True, False)


def test_a_tool_that_may_return_none_gets_advice_for_tools(project):
    project.flow("- { id: find, tool: find_order }\n- { id: it, value: find.output.amount }")
    assert "have a tool return a class" in said("check main")


def test_a_placeholder_in_a_question_is_a_warning(project):
    project.flow("- { id: sure, ask: 'Pay {{ input }}, or {{ user }}?' }")
    assert said("check main").count("ask-placeholder") == 1


def test_a_path_will_do_for_the_one_file_which_lists_show_by_name(project, serve):
    serve(["Read."])
    input = "{ scan: file, copies: integer = 1 }"
    project.flow("- { id: read, agent: a, reads: [input.scan] }", input=input)
    project.write("a.txt", "Hello")
    assert "Read." in said("run main a.txt")
    assert '{"scan":"a.txt"' in said("runs")
    (project.path / "old.txt").write_bytes("Müller".encode("cp1252"))
    assert "save it as UTF-8" in said("run main old.txt")


def test_an_eval_denies_the_calls_that_its_suite_does_not_approve(project):
    project.tools(
        "from rabbet import tool\n"
        "@tool(needs_approval=True)\n"
        "def refund() -> str:\n"
        '    "Refund."\n'
        '    return "refunded"\n'
    )
    project.flow("- { id: back, tool: refund }")
    suite = "name: s\nflow: main\ncases: [{ name: a, input: x, expect: refunded }]\n"
    for approve, status in (("", 1), ("auto-approve: [other]", 1), ("auto-approve: [refund]", 0)):
        project.write("s.yaml", suite + approve)
        result = CliRunner().invoke(app, "eval s.yaml")
        assert result.exit_code == status
        assert ("are denied: refund." in result.output) == bool(status)
        assert ("side effects: refund." in result.output) != bool(status)
