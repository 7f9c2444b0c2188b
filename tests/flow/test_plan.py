"""Plans: the figures, their truth against the real walker, and how they are drawn."""

import json
import random
import re
from itertools import count

import pytest

from rabbet.flow import nodes as n
from rabbet.flow.conditions import compile_condition
from rabbet.flow.render import duration, mermaid, plan, plan_lines
from rabbet.flow.walk import Failed, Ok, Walk
from rabbet.values.types import STRING, TEXT

INPUT = n.Address("input", ("input",), STRING)
AGENTS = {
    name: n.AgentSpec(name=name, description="", instructions="", **{"tools": (), **settings})
    for name, settings in {
        "quick": {"max_steps": 3},
        "slow": {},
        "boss": {"tools": ("subagent", "bash"), "approve": ("bash",)},
    }.items()
}


def when(source):
    return compile_condition(source, {"input": STRING}.get, list)


def flow(*nodes, name="main", **settings):
    return n.CheckedFlow(
        name=name, description="", file="", input=STRING, nodes=nodes, agents=AGENTS, **settings
    )


def agent(id, *names, **settings):
    return n.AgentNode(id=id, type=TEXT, agents=names or ("quick",), section="Go.", **settings)


def ask(id, question="Go on?", **settings):
    return n.AskNode(id=id, type=STRING, question=question, **settings)


def call(id, callee):
    return n.CallNode(id=id, type=TEXT, flow=callee, input=INPUT)


def choice(id, source, do, default=()):
    return n.ChoiceNode(id=id, type=None, cases=(n.Case(when(source), do),), default=default)


def parallel(id, **branches):
    return n.ParallelNode(id=id, type=None, branches=branches)


def each(id, items, concurrency, *do):
    return n.MapNode(
        id=id, type=None, items=("x",) * items, max=items, concurrency=concurrency, do=do
    )


def loop(id, max, *do, **settings):
    return n.LoopNode(id=id, type=None, until=when("false"), max=max, do=do, **settings)


def figures(*nodes):
    whole = plan(flow(*nodes, timeout=10.0))
    return whole.turns, whole.model_calls, whole.seconds


def test_each_kind_of_node_costs_what_the_language_says():
    a, b, long = agent("a"), agent("b", retry=2), agent("long", "slow", timeout=45.0)
    assert figures(a, b) == (4, 12, 40)
    assert figures(agent("picked", "quick", "slow", retry=1)) == (2, 200, 20)
    assert figures(choice("gate", "true", (b,), (long,))) == (3, 100, 45)
    assert figures(parallel("both", left=(a, b), right=(long,))) == (5, 112, 45)
    assert figures(each("work", 5, 2, b)) == (15, 45, 90)
    assert figures(each("work", 0, 2, b)) == (0, 0, 0)
    assert figures(loop("again", 4, each("work", 3, 8, a))) == (12, 36, 40)
    assert figures(n.CheckNode(id="test", type=None, script="t.sh")) == (0, 0, 120)
    assert (
        figures(ask("sure", timeout=0.5), n.CommitNode(id="c", type=None, message=INPUT))[2] == 0.5
    )
    tool = n.ToolNode(id="t", type=TEXT, tool="f", args={}, parameters={}, retry=1, timeout=7.0)
    assert figures(tool) == (0, 0, 14)


def test_a_timeout_is_the_runs_else_the_nodes_its_flows_the_callers_or_30_minutes():
    plain = flow(agent("a"), name="plain")
    timed = flow(call("inner", plain), name="timed", timeout=7.0)
    main = flow(agent("own", timeout=5.0), call("one", plain), call("two", timed))
    assert [node.seconds for node in plan(main).nodes] == [5, 1800, 7]
    assert [node.seconds for node in plan(main, timeout=2).nodes] == [2, 2, 2]


def test_branches_that_may_queue_keep_their_time_and_are_noted():
    def queues(block):
        whole = plan(flow(block, timeout=10.0))
        assert whole.seconds == 10
        return any(note.endswith(f"a person, in {block.id}") for note in whole.notes)

    def both(first, second):
        return queues(parallel("both", left=(first,), right=(second,)))

    shared = agent("a", memory="flow")
    assert both(shared, agent("b", memory="flow"))
    assert not both(shared, agent("b", "slow", memory="flow"))
    assert not both(agent("a", memory="both"), agent("b", memory="both"))
    assert not both(call("a", flow(shared)), call("b", flow(shared)))
    assert both(call("a", flow(ask("q", timeout=10.0))), ask("b", timeout=10.0))
    assert queues(each("work", 4, 4, shared))
    assert not queues(each("work", 1, 4, shared))
    assert not queues(each("work", 4, 4, agent("a", memory="work")))


def test_what_no_figure_can_bound_is_noted():
    assert plan(flow(agent("a"), ask("q", timeout=1.0))).notes == []
    tool = n.ToolNode(id="fetch", type=TEXT, tool="f", args={}, parameters={})
    whole = plan(flow(agent("a", "boss"), tool, *(ask(f"q{number}") for number in range(7))))
    assert whole.seconds == 1800
    assert plan_lines(whole)[-4:] == [
        "Note: model calls leave out those of the delegates of boss.",
        "Note: time leaves out waiting for a person to approve the tools of boss.",
        "Note: time leaves out tools with no `timeout`, at fetch.",
        "Note: time leaves out waiting for an answer, with no `timeout`, at q0, q1, q2, q3, q4 "
        "and 2 more.",
    ]


def random_nodes(dice, ids, scopes, depth):
    def inner(id):
        return random_nodes(dice, ids, (*scopes, id), depth - 1)

    def node(id):
        match dice.randrange(7) if depth else None:
            case 0:
                return choice(id, dice.choice(["true", "false"]), inner(id), inner(id))
            case 1 | 2:
                return parallel(id, left=inner(id), right=inner(id))
            case 3:
                return each(id, dice.randint(1, 4), dice.randint(1, 3), *inner(id))
            case 4:
                return loop(id, 2, *inner(id), continues=True)
            case 5:
                callee = random_nodes(dice, ids, ("flow",), depth - 1)
                return call(id, flow(*callee, timeout=dice.choice([None, 3.0])))
        return agent(
            id,
            dice.choice(["quick", "slow"]),
            memory=dice.choice([None, *scopes]),
            retry=dice.randrange(2),
            timeout=dice.choice([None, 1.0, 8.0]),
            continues=True,
        )

    return tuple(node(f"n{next(ids)}") for _ in range(dice.randint(1, 2)))


def walked(checked, dice, at_worst):
    """Turns and seconds on a made-up clock. `at_worst` is the share of turns that time out."""
    walk, due, now, turns = Walk(checked, "go"), {}, 0, 0
    while walk.result is None:
        for key, visit in walk.pending.items():
            if key not in due and dice.random() < at_worst:
                due[key] = now + visit.timeout, Failed("timeout", "late")
            elif key not in due:
                due[key] = now + visit.timeout * dice.random(), Ok("done")
        key = min(due, key=lambda key: due[key][0])
        (now, outcome), turns = due.pop(key), turns + 1
        walk.feed(key, outcome)
    return turns, now


def test_no_walk_takes_more_turns_or_time_than_its_plan_says_and_many_take_just_that():
    dice, exact = random.Random(4), 0
    for _ in range(200):
        checked = flow(*random_nodes(dice, count(), ("flow",), 3), timeout=5.0)
        whole = plan(checked)
        for at_worst in (1, 0.8):
            turns, seconds = walked(checked, dice, at_worst)
            assert turns <= whole.turns, "\n".join(plan_lines(whole))
            assert seconds <= whole.seconds or whole.notes, "\n".join(plan_lines(whole))
            exact += (turns, seconds) == (whole.turns, whole.seconds)
    assert exact > 50


def test_a_flow_called_twice_at_each_of_32_levels_is_measured_and_drawn_in_part():
    callee = flow(agent("leaf", timeout=0.5), agent("other", timeout=1.0))
    for _ in range(32):
        callee = flow(call("first", callee), call("second", callee))
    whole = plan(callee)
    assert (whole.turns, whole.seconds) == (2**33, 3 * 2**31)
    assert "too large" in whole.notes[-1]
    assert json.loads(json.dumps(whole.to_dict()))["turns"] == whole.turns
    assert len(plan_lines(whole)) < 2100 and mermaid(callee).count("\n") < 10_000


SAMPLE = flow(
    loop("deliver", 3, each("work", 2, 2, agent("code", retry=1))),
    parallel("both", left=(agent("look"),), right=(call("spec", flow(ask("q", timeout=90.0))),)),
    choice("gate", "input != ''", (agent("reply", "slow"),)),
)


def test_the_document_holds_the_tree_with_addresses():
    def addresses(nodes):
        for node in nodes:
            yield node["address"]
            for inner in node.get("sequences", {}).values():
                yield from addresses(inner)

    document = plan(SAMPLE).to_dict()
    assert (document["turns"], document["modelCalls"], document["seconds"]) == (14, 139, 14400)
    assert list(addresses(document["nodes"])) == [
        *("deliver", "deliver/work", "deliver/work/code"),
        *("both", "both/left/look", "both/right/spec", "both/right/spec/q", "gate", "gate/reply"),
    ]


def test_the_tree_on_a_terminal():
    assert plan_lines(plan(SAMPLE)) == [
        "turns  calls   time",
        "   14    139     4h  main",
        "   12     36     3h  ├─ deliver: loop max 3, until false",
        "    4     12     1h  │  └─ work: map 2 items, 2 at once",
        "    2      6     1h  │     └─ code: agent quick, retry 1",
        "    1      3    30m  ├─ both: parallel",
        "                     │  ├─ left",
        "    1      3    30m  │  │  └─ look: agent quick",
        "                     │  └─ right",
        "    0      0  1m30s  │     └─ spec: flow main",
        "    0      0  1m30s  │        └─ q: ask Go on?",
        "    1    100    30m  └─ gate: choice",
        "                        ├─ when input != ''",
        "    1    100    30m     │  └─ reply: agent slow",
        "                        └─ default: nothing",
        "",
        "At worst 14 turns, 139 model calls and 4h. A node's figures are for one visit.",
    ]


@pytest.mark.parametrize(
    ("seconds", "text"), [(0, "0s"), (0.25, "0.25s"), (5400, "1h30m"), (360_001, "100h1s")]
)
def test_durations(seconds, text):
    assert duration(seconds) == text


def test_the_flowchart_has_an_arrow_for_each_way_on():
    chart = mermaid(SAMPLE)
    names = dict(re.findall(r'^ +(n\d+)[\[({/]+"(\w+)', chart, re.MULTILINE))
    arrows = re.findall(r'(n\d+) -->(?:\|"(\w+).*"\|)? (n\d+)', chart)
    assert {f"{names[start]} {label}> {names[end]}" for start, label, end in arrows} == {
        *("main > deliver", "deliver > work", "work > code", "code > again", "again yes> deliver"),
        *("again no> both", "both left> look", "both right> spec", "spec > q", "look > gate"),
        *("q > gate", "gate input> reply", "gate default> output", "reply > output"),
    }
    assert chart.count("subgraph") == len(re.findall(r"^ +end$", chart, re.MULTILINE)) == 4


def test_text_stays_text_in_the_chart_and_on_the_terminal():
    text = '"] --> x <b>`é` **a** _b_ #quot; %%{init}%% $$1$$ fa:fa-car direction LR\nend\x1b[2J'
    checked = flow(ask("end", text))
    [label] = re.findall(r'"end<br>(.*)"/\]$', mermaid(checked), re.MULTILINE)
    assert not re.search(r'["<>`*_#%$:\[\]]|direction ', re.sub(r"#\d+;", "", label))
    shown = re.sub(r"#(\d+);", lambda code: chr(int(code[1])), label)
    assert shown == "ask " + re.sub("[\n\x1b]", " ", text)
    assert all(line.isprintable() for line in plan_lines(plan(checked)))
