"""Computed values in flows: what they give, their types, and the faults and warnings about them."""

import msgspec
import pytest

from rabbet import FlowFaults, load_flow
from rabbet.flow.check import check_snapshot
from rabbet.flow.render import mermaid
from rabbet.flow.walk import Ok, Walk
from rabbet.runtime.catalogue import Catalogue
from rabbet.values import describe

INPUT = "{ n: integer, x: number, tags: [string], note?: string }"
GIVEN = {"n": 3, "x": 3, "tags": ["a", "b"]}
TOOLS = '''
    from typing import Literal

    @tool
    def file(tags: list[str], how: Literal["fast", "slow"] = "slow", note: str = "none") -> str:
        """File."""
        return note

    @tool
    def build(context: Context) -> bool:
        """Build."""
        return context.tree.exists()
'''


@pytest.fixture
def flow(project):
    def load(nodes, **sections):
        project.tools(TOOLS)
        project.flow(nodes, input=INPUT, **sections)
        return load_flow("main")

    return load


def loop(keys, body="{ id: v, value: 1 }"):
    return f"- {{ id: l, loop: 'false', max: 3, on-fail: continue, {keys}, do: [{body}] }}\n"


@pytest.mark.parametrize(
    ("nodes", "output", "type"),
    [
        ("- { id: v, value: input.x / 2 }", 1.5, "number"),
        ("- { id: v, value: [1, 2.5, input.n] }", [1, 2.5, 3], "[number]"),
        ("- { id: v, value: false }", False, "boolean"),
        ("""- { id: v, value: "input.n > 2 ? 'hot' : 'cold'" }""", "hot", "hot | cold"),
        (
            "- { id: v, value: { n: input.n, note: input.note } }",
            {"n": 3},
            "{ n: integer, note?: string }",
        ),
        (
            "- { id: v, value: [{ a: 1 }, { a: 2, b: true }] }",
            [{"a": 1}, {"a": 2, "b": True}],
            "[{ a: integer, b?: boolean }]",
        ),
        (
            "- { id: a, value: 1 }\n- { id: b, value: 2, when: input.n > 5 }\n"
            "- { id: v, value: { a: a, b: b, ok: b.ok } }",
            {"a": 1, "ok": True},
            "{ a: integer, b?: integer, ok: boolean }",
        ),
        (
            "- { id: c, choice: [{ when: input.n > 5, do: [{ id: a, value: \"'x'\" }] }],\n"
            "    default: [{ id: b, value: \"'y'\" }] }\n- { id: v, value: c.output.output }",
            "y",
            "x | y",
        ),
        (
            loop("carry: { first: 0, next: l.carry + 0.5 }, gather: l.carry")
            + "- { id: r, value: l.output.gathered }",
            [0, 0.5, 1],
            "[number]",
        ),
        (
            loop("carry: { first: [], next: v }", "{ id: v, value: 'l.carry + [size(l.carry)]' }")
            + "- { id: r, value: l.output.last.v.output }",
            [0, 1, 2],
            "[integer]",
        ),
        (
            loop("gather: v", "{ id: v, value: 'l.?previous.v.output.orValue(1) * 2' }")
            + "- { id: r, value: l.output.gathered }",
            [2, 4, 8],
            "[integer]",
        ),
        (
            loop("gather: v", "{ id: v, value: l.gathered.sum() + 1, when: size(l.gathered) < 2 }")
            + "- { id: r, value: l.output.gathered }",
            [1, 2],
            "[integer]",
        ),
        (
            loop(
                "carry: { first: [1], next: 'm.output.map(e, e.output)' }",
                "{ id: m, map-from: 'l.carry + [1]', max: 9, do: [{ id: v, value: item * 2 }] }",
            )
            + "- { id: r, value: 'l.output.last.m.output.map(e, e.output)' }",
            [8, 8, 4, 2],
            "[integer]",
        ),
        (
            "- { id: p, parallel: { a-b: [{ id: a, value: 1 }], c: [{ id: b, value: 2 }] } }\n"
            "- { id: v, value: [p.output.a-b.output, p.output.c.output-input.n] }",
            [1, -1],
            "[integer]",
        ),
    ],
)
def test_what_a_flow_computes_and_its_type(flow, nodes, output, type):
    loaded = flow(nodes)
    assert loaded.dry_run(GIVEN).output == output
    assert describe(loaded.checked.output) == type


def test_a_value_that_holds_its_own_past_has_no_one_type(flow):
    loaded = flow(loop("gather: v", "{ id: v, value: { before: l.previous.v.output } }"))
    assert loaded.checked.output is None
    assert loaded.dry_run(GIVEN).output["gathered"][2] == {"before": {"before": {}}}


def test_text_is_a_string_outside_conditions(flow):
    loaded = flow("""
        - { id: m, map: [x, y], do: [{ id: say, agent: a }] }
        - { id: v, value: "'# ' + m.output.map(e, e.output.trim()).join('; ')" }
    """)
    assert loaded.dry_run(GIVEN, script={"m/say": " hi "}).output == "# hi; hi"


@pytest.mark.parametrize(
    ("nodes", "code", "words"),
    [
        ("- { id: v, value: input.n + input.tags }", "condition-type", "`integer + [string]`"),
        ("- { id: v, value: [1, input.tags] }", "condition-type", "mixes types"),
        ("- { id: v, value: input.m + 1 }", "condition-unknown-address", "no field `m`"),
        ("- { id: v, value: urgent }", "unknown-address", "\"'urgent'\""),
        ("- { id: v, value: Fix the bug }", "condition-syntax", "two pairs of quotes"),
        ("- { id: v, value: ann@example.com }", "condition-syntax", "two pairs of quotes"),
        ("- { id: v, value: { a: input.tags.map(t, t) } }", "key-type", "comma in quotes"),
        ("- { id: v, value: .nan }", "key-type", "an expression"),
        ("- { id: v, value: 1, retry: 1 }", "retry-refused", "the same again"),
        ("- { id: v, value: 1, when: input.n }", "condition-type", "true or false"),
        ("- { id: v, value: 1, when: v.ok }", "condition-unknown-address", "not ended"),
        ("- { id: t, tool: file, args: { tags: [1] } }", "tool-args", "`[integer]`"),
        (
            """- { id: t, tool: file, args: { tags: [], how: "'fsat'" } }""",
            "tool-args",
            "fast | slow",
        ),
        (
            "- { id: m, map-from: input.n + 1, max: 2, do: [{ id: v, value: item }] }",
            "key-type",
            "a list",
        ),
        (
            "- { id: m, map: [a], concurrency: input.tags, do: [{ id: v, value: 1 }] }",
            "key-type",
            "whole number",
        ),
        (
            "- { id: m, map-from: [1], max: input.n, do: [{ id: v, value: 1 }] }",
            "key-type",
            "whole number",
        ),
        (loop("carry: { first: 0, next: string(l.carry) }"), "carry-mismatch", "share nothing"),
        (loop("carry: { first: 0, next: l.carry + input.tags }"), "condition-type", "it must be"),
        (
            loop("gather: size(l.gathered) > 0 && l.gathered.sum() > 1"),
            "condition-type",
            "[boolean].sum()",
        ),
        (loop("gather: w"), "unknown-address", "`w`"),
        ("- { id: v, value: 'input.tags" + ".sort()" * 40 + "' }", "too-large", "nested"),
        (
            "- { id: v, value: '" + "(" * 30 + "input.tags" + (".sort()" * 30 + ")") * 30 + "' }",
            "too-large",
            "nested",
        ),
    ],
    ids=lambda text: text[:60],
)
def test_one_mistake_gives_one_fault(flow, nodes, code, words):
    with pytest.raises(FlowFaults) as refusal:
        flow(nodes)
    [fault] = refusal.value.faults
    assert fault.code == code and words in fault.message


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ("input.n / (input.n - 3)", "divides by zero"),
        ("input.tags[2]", "no index 2, since its size is 2"),
        ("input.tags.slice(0, 5)", "math.least"),
        ("int(input.tags[0])", "`a` is not an integer"),
        ("input.x * 1e308", "too large"),
        ("math.least(input.tags.filter(t, false).map(t, 1))", "empty"),
        ("size(input.tags" + ".map(a, {'l': a, 'r': a})" * 30 + ")", "needs more than"),
        ("input.tags" + ".map(a, a + a)" * 30, "needs more than"),
        ("input.tags" + ".map(a, a.replace('', a))" * 30, "needs more than"),
    ],
    ids=lambda text: text[:40],
)
def test_an_expression_with_no_value_fails_its_node(flow, monkeypatch, value, words):
    monkeypatch.setattr("rabbet.flow.conditions.evaluate.MAX_WORK", 100_000)
    run = flow(f'- {{ id: v, value: "{value}" }}').dry_run(GIVEN)
    assert (run.path, run.error.kind) == ("v", "condition") and words in run.error.message


def test_values_cannot_double_from_node_to_node(flow, monkeypatch):
    monkeypatch.setattr("rabbet.flow.conditions.evaluate.MAX_WORK", 100_000)
    nodes = [f"- {{ id: v{n + 1}, value: {{ l: v{n}, r: v{n} }} }}" for n in range(60)]
    run = flow("\n".join(["- { id: v0, value: 1 }", *nodes])).dry_run(GIVEN)
    assert "needs more than" in run.error.message


def test_concurrency_comes_from_the_input_and_the_plan_assumes_one(flow):
    loaded = flow("- { id: m, map: [a, b, c, d], concurrency: input.n, do: [{ id: x, agent: a }] }")
    assert len(Walk(loaded.checked, GIVEN).pending) == 3
    assert "above 0" in Walk(loaded.checked, GIVEN | {"n": 0}).result.error.message
    assert loaded.plan().seconds == 4 * 1800


def test_plans_and_charts_show_values_and_conditions(flow):
    loaded = flow(loop("gather: v", "{ id: v, value: { n: input.n + 1 }, when: input.n > 2 }"))
    [outer] = loaded.plan().nodes
    [inner] = outer.sequences["do"]
    assert (inner.kind, inner.detail) == ("value", "{ n: input.n + 1 }, when input.n > 2")
    assert "gather v" in outer.detail and "when input.n #62; 2" in mermaid(loaded.checked)


@pytest.mark.parametrize(
    ("reader", "warns"),
    [
        ("value: v", True),
        ("value: v.output + 1", True),
        ("value: 1, when: v.ok && v.output > 1", True),
        ("flow: maybe, input: v", True),
        ("value: size(f.output)", True),
        ("value: v, when: input.n > 5", False),
        ("value: { v: v }", False),
        ("value: 'v.?output.orValue(0)'", False),
        ("agent: a, reads: [v]", False),
        ("tool: file, args: { tags: [], note: f }", False),
    ],
)
def test_needing_what_may_be_skipped_is_a_warning(project, flow, reader, warns):
    project.flow("- { id: v, value: input, when: input != '' }", "maybe")
    first = "- { id: v, value: 1, when: input.n > 5 }\n- { id: f, flow: maybe, input: input }"
    flow(f"{first}\n- {{ id: r, {reader} }}")
    assert warnings_of(project) == [("may-be-skipped", "r")] * warns


def warnings_of(project):
    faults, warnings = Catalogue.around(None, project.path).findings(["main"])
    assert not faults
    return [(each.code, each.at.partition(".")[0]) for each in warnings]


@pytest.mark.parametrize(
    ("text", "warns"),
    [("{{ input.n }}", True), ("{{x|upper}}", True), ("${input}", True), ("{{ user }}", False)],
)
def test_a_placeholder_in_a_section_is_a_warning(project, flow, text, warns):
    flow("- { id: x, agent: a }", x=f" Use {text}.")
    assert warnings_of(project) == [("section-placeholder", "x")] * warns


COMMIT, CHECK = "{ id: c, commit: input.note }", "{ id: k, check: test.sh }"


@pytest.mark.parametrize(
    "block",
    [
        f"parallel: {{ l: [{COMMIT}], r: [{CHECK}] }}",
        f"parallel: {{ l: [{COMMIT}], r: [{{ id: t, tool: build }}] }}",
        f"parallel: {{ l: [{COMMIT}], r: [{{ id: t, agent: builder }}] }}",
        f"parallel: {{ l: [{{ id: f, flow: saves, input: input }}], r: [{CHECK}] }}",
        f"map: [a, b], concurrency: input.n, do: [{CHECK}, {COMMIT}]",
    ],
)
def test_a_commit_cannot_run_beside_what_may_write(project, flow, block):
    project.flow("- { id: c, commit: input }", "saves")
    project.agent("builder", "tools: [build]")
    with pytest.raises(FlowFaults, match=r"copies-needed.*commit after the block"):
        flow(f"- {{ id: p, {block} }}")


def test_a_commit_may_follow_a_check_in_its_own_branch(flow):
    loaded = flow(
        f"- {{ id: p, parallel: {{ l: [{CHECK}, {COMMIT}], r: [{{ id: x, agent: a }}] }} }}"
    )
    assert loaded.plan().turns == 1


MEAL = """
    - id: meal
      parallel:
        first: [{ id: soup, agent: a }]
        drink: [{ id: drink, ask: Which?, options: [tea, milk] }]
    - { id: v, value: [meal.output.drink.output.custom, "!meal.output.drink.output.custom"] }
"""
TEA = {"answered": True, "answer": "tea"}


@pytest.mark.parametrize(
    "keys", [("meal/soup", "meal/drink"), ("meal/first/soup", "meal/drink/drink")]
)
def test_a_script_may_leave_out_a_branch_and_an_option_is_not_custom(flow, keys):
    assert flow(MEAL).dry_run(GIVEN, script=dict(zip(keys, ["leek", TEA], strict=True))).output == [
        False,
        True,
    ]


@pytest.mark.parametrize(
    ("script", "code"),
    [
        ({"meal/drink": {"answered": True}}, "answer-off-schema"),
        ({"meal/drink": {"answered": False}}, "answer-off-schema"),
        ({"meal/drink": TEA | {"answered": False}}, "answer-off-schema"),
        ({"meal/drink": TEA | {"custom": True}}, "answer-off-schema"),
        ({"meal/soup": "a", "meal/first/soup": "b"}, "answer-flow-overlap"),
        ({"meal/drink/soup": "a"}, "answer-unknown-node"),
        ({"v": "no list"}, "answer-off-schema"),
    ],
)
def test_a_script_that_no_run_could_follow_is_refused(flow, script, code):
    with pytest.raises(FlowFaults) as refusal:
        flow(MEAL).dry_run(GIVEN, script=script)
    assert [fault.code for fault in refusal.value.faults] == [code]


@pytest.mark.parametrize(
    "node",
    [
        "tool: file, args: { tags: input.tags, note: input.note }",
        "flow: echo, input: q.output.custom",
    ],
)
def test_what_failed_in_a_run_of_format_2_fails_again_in_its_replay(project, flow, node):
    project.flow("- { id: x, agent: a }", "echo")
    loaded = flow(f"- {{ id: q, ask: Which?, options: [tea, milk] }}\n- {{ id: t, {node} }}")
    old = check_snapshot(msgspec.structs.replace(loaded.snapshot, format=2))
    now, then = Walk(loaded.checked, GIVEN), Walk(old, GIVEN)
    for walk in (now, then):
        walk.feed("q@1", Ok(TEA))
    assert now.pending and then.result.error.kind == "condition"
