"""One mistake in a sound flow gives exactly one fault, with its code, its line and its cure."""

import pickle
import re
from pathlib import Path

import pytest

from rabbet.flow.faults import FlowFaults
from tests.support.flow_files import EVERYTHING, SUB, agent_text, faults_of, flow_text, write

ALL_FILES = {
    "flows/main.md": EVERYTHING,
    **SUB,
    "flows/typed.md": flow_text("- { id: q, ask: Why }", name="typed", input="{ n: number }"),
    "flows/saves.md": flow_text("- { id: c, commit: input }", name="saves"),
    "flows/writes.md": flow_text("- { id: c, agent: coder }", "c", name="writes"),
    "flows/back.md": flow_text("- { id: c, flow: main, input: input }", name="back"),
    "flows/torn.md": flow_text("- { id: c, ask: Why, timeout: 5 }", name="torn"),
    "agents/torn.md": "---\nname: torn\ndescription: Reviews: code\n---\n",
    "skills/s/SKILL.md": "---\nname: style\ndescription: Ours\n---\n",
    "skills/h/SKILL.md": "---\nname: shy\ndescription: No\ndisable-model-invocation: true\n---\n",
}
WHEN = 'plan.output.urgent && plan.output.who != "b"'
OPTIONS = "[left, { label: right, description: The long way }]"
CODE = "          - id: code\n"
TASKS = "tasks: [{ text: string }]"

# The code; what is replaced, and by what; the text on the fault's line; words of its message.
MISTAKES = [
    ("yaml-syntax", "Every kind of node", "Kinds: all", "Kinds", "quote it"),
    ("yaml-syntax", "retry: 2", "retry: 2\n    retry: 3", "retry: 3", "line 13 and on line 14"),
    ("yaml-syntax", "  - id: save\n", "    id: save\n", "id: save", "new item"),
    ("yaml-syntax", WHEN, "!plan.output.urgent", "!plan", "quote it"),
    ("yaml-syntax", WHEN, "!plan.ok || pick.ok", "!plan", "quote it"),
    ("yaml-syntax", WHEN, "!(plan.ok && pick.ok)", "!(plan", "quote it"),
    ("yaml-syntax", WHEN, "! plan.ok && pick.ok", "! plan", "quote it"),
    ("yaml-syntax", WHEN, '"b" == plan.output.who', '"b" ==', "quote it"),
    ("yaml-syntax", "retry: 2", "retry: !!int 2", "!!int", "tags"),
    ("yaml-syntax", "[input.goal, diff]", "[input.goal, diff", "goal, diff", "bracket"),
    ("yaml-syntax", "[input.goal, diff]", "*reads", "*reads", "&reads"),
    ("yaml-syntax", "    retry: 2", "\tretry: 2", "retry", "spaces"),
    ("yaml-syntax", "Commit?", "'Commit?", "Commit?", "close it"),
    ("yaml-syntax", "Commit?", "{{ question }}", "{{", "quote it"),
    ("yaml-syntax", "Commit?", '"\\ud800"', "ud800", "escape"),
    ("yaml-syntax", "Commit?", "Commit\x00", "Commit", "U+0000"),
    ("yaml-syntax", "retry: 2", "retry:\xa02", "retry", "no-break space"),
    ("not-a-flow", "---\nname", "name", "name: main", "no frontmatter"),
    ("not-a-flow", "pick\n---\n", "pick\n", "---", "never ends"),
    ("name-mismatch", "name: main", "name: other", "other", "`name: main`"),
    ("missing-key", "description: Every kind of node\n", "", "name: main", "`description`"),
    ("missing-key", "input: { goal: string, limit?: integer }\n", "", "name: main", "`input`"),
    ("missing-key", "    default: []\n", "", "id: gate", "`default: []`"),
    ("missing-key", "    max: 3\n", "", "id: deliver", "`max`"),
    ("missing-key", "        max: 4\n", "", "id: work", "`max`"),
    ("missing-key", "    among: [a, b]\n", "", "id: pick", "`among`"),
    ("missing-key", "- id: plan\n    agent", "- agent", "agent: a", "`id`"),
    ("missing-key", "- id: tests\n        check", "- check", "check:", "`id`"),
    ("missing-key", ", next: deliver.ledger", "", "carry:", "`next`"),
    ("unknown-key", "nodes:", "node:", "node:", "`nodes`?"),
    ("unknown-key", "    output:", "    ouput:", "ouput", "`output`?"),
    ("unknown-key", "agent: a\n", "agnet: a\n", "agnet", "`agent`?"),
    ("unknown-key", "loop: audit", "lop: audit", "lop", "`loop`?"),
    ("unknown-key", "ledger: deliver", "leger: deliver", "leger", "`ledger`?"),
    ("unknown-key", "copies: true", "copy: true", "copy", "`copies`?"),
    ("unknown-key", "options:", "option:", "option:", "`options`?"),
    ("unknown-key", "- when", "- wen", "wen", "`when`?"),
    ("unknown-key", "    do:\n      - id: work", "    doo:\n      - id: work", "doo", "`do`?"),
    ("unknown-key", "max: 3", "max: 3\n    retry: 1", "retry: 1", "remove it"),
    ("unknown-key", "nodes:", "steps:", "steps:", "`nodes`?"),
    ("unknown-key", "id: plan", "name: plan", "name: plan", "`id`?"),
    ("unknown-key", "id: tests", "di: tests", "di: tests", "`id`?"),
    ("unknown-key", "- when", "- if", "- if", "`when`?"),
    ("unknown-key", "default: []", "else: []", "else", "`default`?"),
    ("unknown-key", "    do:\n      - id: work", "    body:\n      - id: work", "body", "`do`?"),
    ("unknown-key", "max: 3", "limit: 3", "limit: 3", "`max`?"),
    ("unknown-key", "usd:", "dollars:", "dollars", "`usd`"),
    ("key-type", "retry: 2", 'retry: "2"', "retry", "without quotes"),
    ("key-type", "retry: 2", "retry: true", "retry", "whole number"),
    ("key-type", "max: 3", "max: 0", "max: 0", "1 or more"),
    ("key-type", "max: 3", "max: .inf", ".inf", "whole number"),
    ("key-type", "timeout: 90s", "timeout: 90", "timeout: 90", "`90s`"),
    ("key-type", "copies: true", "copies: yes", "copies", "`true`"),
    ("key-type", "on-fail: continue", "on-fail: stop", "on-fail", "`continue`"),
    ("key-type", "[input.goal, diff]", "input", "reads: input", "a list"),
    ("key-type", "[one, two]", "plan.output.tasks", "map: plan", "`map-from`"),
    ("key-type", "map-from: deliver.carry", "map-from: plan", "map-from", "a list"),
    ("key-type", "ask-from: plan.output.unsure", "ask-from: pick", "ask-from", "`Question`"),
    ("key-type", "commit: pick", "commit: plan", "commit: plan", "text"),
    ("key-type", WHEN, "true", "when", "quote it"),
    ("schema-invalid", TASKS, "tasks: [{ text: strng }]", "strng", "string?"),
    ("schema-invalid", "goal: string", "goal: any", "any", "not a type"),
    ("too-large", TASKS, f"tasks: {'[' * 40}string{']' * 40}", "[[[", "32 levels"),
    ("node-kind", "    commit: pick\n", "", "id: save", "no kind"),
    ("node-kind", "    max: 3\n", "    max: 3\n    check: x.sh\n", "x.sh", "two nodes"),
    ("twin-keys", "among: [a, b]", "among: [a, b]\n    agent: 'a'", "'a'", "exclude"),
    ("invalid-id", "id: plan", "id: the-plan", "the-plan", "letters"),
    ("invalid-id", "id: tests", "id: 2tests", "2tests", "digit"),
    ("invalid-id", "id: deliver", "id: 7", "id: 7", "number"),
    ("invalid-id", "      left:", "      a/b:", "a/b", "branch"),
    ("reserved-id", "id: plan", "id: item", "id: item", "rename"),
    ("reserved-id", "id: save", "id: while", "while", "rename"),
    ("reserved-id", "id: save", "id: true", "id: true", "rename"),
    ("duplicate-id", "id: save", "id: 'plan'", "'plan'", "line 9"),
    ("duplicate-id", "id: pick", "id: 'plan'", "'plan'", "line 9"),
    ("retry-refused", "test.sh", "test.sh\n        retry: 1", "retry: 1", "`loop`"),
    ("retry-refused", "commit: pick", "commit: pick\n    retry: 1", "retry: 1", "remove"),
    ("retry-refused", "confirm: true", "confirm: true\n    retry: 1", "retry: 1", "remove"),
    ("retry-refused", "input: item", "input: item\n        retry: 1", "retry: 1", "remove"),
    ("verdict-with-output", "agent: b", "agent: b\n        output: number", "number", "remove"),
    ("among-without-from", "agent-from: plan.output.who", "agent: a", "among", "`agent-from`"),
    ("among-mismatch", "among: [a, b]", "among: [a, bb]", "among", "`a`, `b`"),
    ("among-mismatch", "among: [a, b]", "among: [a]", "among", "exactly"),
    ("among-mismatch", "from: plan.output.who", "from: input.goal", "agent-from", "`a | b`"),
    ("carry-mismatch", "next: deliver.ledger", "next: tests.ok", "carry:", "share nothing"),
    ("carry-mismatch", TASKS, "tasks: [{ text: number }]", "carry:", "share nothing"),
    ("unknown-scope", "memory: work", "memory: wrok", "wrok", "`work`?"),
    ("unknown-scope", "memory: flow", "memory: deliver", "memory: deliver", "`flow`"),
    ("unknown-scope", "ledger: deliver", "ledger: other", "other", "`ledger: deliver`"),
    ("unknown-scope", "verdict: deliver", "verdict: plan", "verdict", "`deliver`"),
    ("unknown-scope", "    ledger: deliver\n", "", "verdict", "`ledger: deliver`"),
    ("body-preamble", "\n## plan", "\n# Notes\n\n## plan", "# Notes", "comment"),
    ("section-missing", "## code\nWrite the code.\n", "", "id: code", "`## code`"),
    ("section-missing", "## plan\n", "", "id: plan", "`## plan` above line 78"),
    ("section-missing", "## plan", "### plan", "id: plan", "as `## plan`"),
    ("section-missing", "Plan the", "```\nPlan the", "id: pick", "close the code fence"),
    ("section-empty", "Write the code.\n", "  \n", "## code", "task"),
    ("section-duplicate", "Audit the work.\n", "A\n## code #\nB\n", "code #", "merge"),
    ("section-unknown", "Audit the work.\n", "A\n## Notes\nB\n", "Notes", "`###`"),
    ("section-unknown", "## audit", "## adit", "adit", "`## audit`?"),
    ("section-unknown", "id: plan", "id: plna", "## plan", "`## plna`?"),
    ("section-not-agent", "Audit the work.\n", "A\n## gate\nB\n", "## gate", "`choice`"),
    ("unknown-agent", "agent: coder", "agent: codr", "codr", "`coder`?"),
    ("unknown-agent", "agent: coder", "agent: ../agents/a", "../", "Looked in"),
    ("broken-agent", "agent: coder", "agent: torn", "torn", "torn.md:3:21: yaml-syntax"),
    ("unknown-flow", "flow: sub", "flow: subb", "subb", "`sub`?"),
    ("broken-flow", "flow: sub", "flow: torn", "torn", "torn.md:6:33: key-type"),
    ("call-cycle", "flow: sub", "flow: main", "flow: main", "main → main"),
    ("call-cycle", "flow: sub", "flow: back", "flow: back", "main → back → main"),
    ("flow-input-mismatch", "flow: sub", "flow: typed", "input: item", "{ n: number }"),
    ("unknown-tool", "tool: stock", "tool: stok", "stok", "`stock`?"),
    ("unknown-tool", "tool: stock", "tool: bash", "bash", "built in"),
    ("tool-args", "{ item: input", "{ iten: input", "iten", "`item`?"),
    ("tool-args", "item: input.goal", "item: plan.ok", "args", "`boolean`"),
    ("tool-args", "          args: { item: input.goal }\n", "", "tool: stock", "needs `item`"),
    ("unknown-address", "commit: pick", "commit: pik", "pik", "`pick`?"),
    ("unknown-address", "output.report", "output.reprot", "reprot", "`report`?"),
    ("unknown-address", "tests.output.report", "tests.report", "tests.report", "`tests.output."),
    ("unknown-address", "commit: pick", "commit: code", "commit: code", "inside `deliver`"),
    ("unknown-address", "deliver.previous.audit", "audit", "item.text", "deliver.previous.audit"),
    ("unknown-address", "deliver.previous.audit", "deliver", "item.text", "has not ended"),
    ("unknown-address", "[input.goal, diff]", "[pick]", "[pick]", "not ended yet"),
    ("unknown-address", "[input.goal, diff]", "[item]", "[item]", "inside a map"),
    ("unknown-address", "item: input.goal", "item: free", "args", "another branch"),
    ("unknown-address", "item.text", "item.id", "item.id", "`text`"),
    ("unknown-address", "first: plan.output.tasks", "first: audit", "carry:", "inside"),
    ("invalid-address", "commit: pick", "commit: pick.output.title", "title", "is text"),
    ("invalid-address", "commit: pick", "commit: plan.output.tasks[0]", "[0]", "no index"),
    ("invalid-address", "commit: pick", "commit: plan..who", "..", "dots"),
    ("invalid-address", "commit: pick", "commit: Fix the bug", "Fix", "literal"),
    ("condition-syntax", WHEN, "plan.ok and pick.ok", "when", "`&&`"),
    ("condition-unknown-address", "output.urgent", "output.urgnt", "urgnt", "`urgent`?"),
    ("condition-unknown-address", "&& tests.output", "&& code.output", "loop:", "inside `work`"),
    ("condition-type", WHEN, "plan.output.who", "when", "true or false"),
    ("condition-type", WHEN, 'pick.output == "x"', "when", "text"),
    ("condition-enum-value", '!= "b"', '!= "c"', "when", "`a`, `b`"),
    (
        "condition-free-string",
        "size(deliver.ledger) > 9",
        'both.output.left.output.answer == "x"',
        "give-up",
        "`ask-from`",
    ),
    ("ask-form-conflict", "confirm: true", "confirm: true\n    options: [a, b]", "[a, b]\n", "one"),
    ("ask-form-conflict", "confirm: true", "confirm: true\n    enough: Stop", "Stop", "`options`"),
    ("ask-options-count", OPTIONS, "[right]", "options", "two to four"),
    ("ask-options-count", OPTIONS, "[left, b, c, d, e]", "options", "has 5"),
    ("ask-options-duplicate", "label: right", "label: left", "options", "twice"),
    ("ask-options-duplicate", "enough: Neither", "enough: right", "enough", "own label"),
    ("ask-default-mismatch", "default: left", "default: lef", "default: lef", "`left`?"),
    ("ask-default-mismatch", "default: false", "default: no", "default: no", "`false`"),
    ("copies-needed", "        copies: true\n", "", "map-from", "`copies: true`"),
    (
        "copies-needed",
        "ask-from: plan.output.unsure",
        "flow: writes\n          input: pick",
        "parallel",
        "`coder`",
    ),
    ("commit-in-copies", CODE, f"          - {{ id: c, commit: pick }}\n{CODE}", "id: c,", "after"),
    (
        "commit-in-copies",
        CODE,
        f"          - {{ id: c, flow: saves, input: pick }}\n{CODE}",
        "saves",
        "called flow",
    ),
    ("memory-outside-copies", "memory: work", "memory: deliver", "memory: deliver", "work`"),
    ("memory-outside-copies", "memory: work", "memory: 'flow'", "'flow'", "work`"),
]  # fmt: skip

AGENT_MISTAKES = [
    ("unknown-tool", "tools: read, board\n", 14, "`board`"),
    ("unknown-tool", "tools: [bsah]\napprove: [bash]\n", 9, "`bash`?"),
    ("unknown-tool", "approve: [gerp]\n", 11, "`grep`?"),
    ("unknown-skill", "skills: [styl]\n", 10, "`style`?"),
    ("skills-without-read", "skills: style\ntools: []\n", 1, "add `read`"),
    ("skill-hidden", "skills: style, shy\n", 16, "disable-model-invocation"),
    ("unknown-middleware", "middleware: [Cards]\n", 14, "define it"),
    ("unknown-middleware", "middleware: stock\n", 13, "is no middleware"),
    ("unknown-agent", "handoffs: [b, codr]\n", 15, "`coder`?"),
    ("handoff-conflict", "handoffs: [b, a]\n", 15, "itself"),
]


@pytest.mark.parametrize(("code", "old", "new", "on_line", "words"), MISTAKES)
def test_one_mistake_in_a_flow(tmp_path, code, old, new, on_line, words):
    assert old in EVERYTHING
    text = EVERYTHING.replace(old, new, 1)
    [fault] = faults_of(tmp_path, text, ALL_FILES | {"flows/main.md": text})
    find = text.rindex if on_line.endswith("\n") else text.index
    assert (fault.code, fault.line) == (code, text.count("\n", 0, find(on_line)) + 1)
    assert fault.file == str(tmp_path / "flows/main.md")
    assert fault.source_line == text.split("\n")[fault.line - 1]
    assert words in fault.message


@pytest.mark.parametrize(("code", "head", "column", "words"), AGENT_MISTAKES)
def test_one_mistake_in_an_agent_that_two_flows_use(tmp_path, code, head, column, words):
    [fault] = faults_of(tmp_path, EVERYTHING, ALL_FILES | {"agents/a.md": agent_text("a", head)})
    assert (fault.code, fault.line, fault.column, fault.at) == (code, 4, column, "plan.agent")
    assert fault.file == str(tmp_path / "agents/a.md")
    assert words in fault.message


def test_the_reference_lists_every_code_that_is_tested():
    page = (Path(__file__).parents[2] / "docs/flow-language.md").read_text()
    table = page.partition("## Faults")[2].partition("### At launch")[0]
    documented = set(re.findall(r"^\| `([a-z-]+)` \|", table, re.MULTILINE))
    assert documented == {case[0] for case in MISTAKES + AGENT_MISTAKES}


def test_all_faults_come_at_once_in_file_order(tmp_path):
    text = EVERYTHING + "## ghost\nBoo.\n"
    for old, new in [
        ("commit: pick", "commit: nothing"),
        ("retry: 2", "retry: many"),
        ("agent: coder", "agent: nobody"),
        ('!= "b"', '!= "c"'),
        ("name: main", "name: other"),
        ("id: sure", "id: each"),
    ]:
        text = text.replace(old, new)
    assert [(fault.code, fault.at) for fault in faults_of(tmp_path, text, SUB)] == [
        ("name-mismatch", "name"),
        ("key-type", "plan.retry"),
        ("condition-enum-value", "gate.when"),
        ("unknown-agent", "deliver/work/code.agent"),
        ("duplicate-id", "each.id"),
        ("unknown-address", "save.commit"),
        ("section-unknown", "ghost"),
    ]


@pytest.mark.parametrize(
    "written",
    [
        "x.ok && x.output.okk",
        '"x.ok && \\"a\\" == \\"a\\" && x.output.okk"',
        "'x.ok && x.output.okk'",
        ">- # x.output.okk\n          x.ok &&\n          x.output.okk",
        "x.ok &&\n          x.output.okk",
    ],
)
def test_a_fault_points_at_the_wrong_word_of_a_condition(tmp_path, written):
    nodes = "- { id: x, check: x.sh }\n- id: g\n  default: []\n  choice:\n    - do: []\n"
    text = flow_text(f"{nodes}      when: {written}")
    [fault] = faults_of(tmp_path, text)
    assert fault.line == text.count("\n", 0, text.rindex("okk")) + 1
    assert fault.source_line[fault.column - 1 :].startswith("okk")


def test_a_bad_id_that_is_used_everywhere_is_one_fault(tmp_path):
    for old, new in [("audit", "the-audit"), ("plan", "input"), ("deliver", "loop")]:
        assert len(faults_of(tmp_path, EVERYTHING.replace(old, new), SUB)) == 1


@pytest.mark.parametrize(("body", "code"), [("", "missing-key"), (", do: []", "key-type")])
def test_a_loop_without_a_body_is_one_fault(tmp_path, body, code):
    text = flow_text(f"- {{ id: again, loop: tests.output.passed, max: 2{body} }}")
    assert [(fault.code, fault.at) for fault in faults_of(tmp_path, text)] == [(code, "again.do")]


def test_a_ledger_on_the_wrong_kind_of_block_is_one_fault(tmp_path):
    branches = "{ l: [{ id: x, agent: a, verdict: p }], r: [{ id: y, ask: Hm }] }"
    [fault] = faults_of(tmp_path, flow_text(f"- {{ id: p, ledger: p, parallel: {branches} }}", "x"))
    assert (fault.code, fault.at) == ("unknown-key", "p.ledger")


def test_a_title_is_not_taken_for_a_section_without_its_heading(tmp_path):
    text = flow_text("- { id: x, agent: a }") + "# Notes\n"
    codes = [fault.code for fault in faults_of(tmp_path, text)]
    assert codes == ["section-missing", "body-preamble"]


def test_a_broken_file_is_reported_once_however_often_it_is_named(tmp_path):
    write(tmp_path, SUB)
    [fault] = faults_of(tmp_path, EVERYTHING, {"agents/a.md": "---\nname: a\nname: a\n---\n"})
    assert fault.code == "broken-agent"
    assert "on line 2 and on line 3" in fault.message


def test_a_mistake_under_an_anchor_is_one_fault(tmp_path):
    nodes = "- { id: x, agent: a, output: &t { n: strng } }\n- { id: y, agent: a, output: *t }"
    assert len(faults_of(tmp_path, flow_text(nodes, "x y"))) == 1


def test_the_record_of_a_fault(tmp_path):
    text = EVERYTHING.replace("{ item: input.goal }", "{ item: input.gaol }")
    [fault] = faults = faults_of(tmp_path, text, SUB)
    message = "`input` has no field `gaol`; did you mean `goal`?"
    assert fault.to_dict() == {
        "code": "unknown-address",
        "file": str(tmp_path / "flows/main.md"),
        "line": 38,
        "column": 31,
        "at": "both/right/count.args",
        "message": message,
    }
    assert str(FlowFaults(faults)) == f"{fault.file}:38:31: unknown-address: {message}"
    assert pickle.loads(pickle.dumps(FlowFaults(faults))).faults == faults
