"""The faults that only a launch can find: one mistake gives that fault, at its line."""

import pytest

from rabbet import FlowFaults, load_flow
from rabbet.store import open_store

FINE = "- { id: one, agent: a }\n"
LAST_NODE = 8


@pytest.mark.parametrize(
    ("node", "code"),
    [
        ("{ id: two, check: absent.sh }", "check-script-missing"),
        ("{ id: two, commit: one }", "not-a-repository"),
        ("{ id: two, agent: a, reads: [diff] }", "not-a-repository"),
        ("{ id: two, map: [x], copies: true, do: [{ id: in2, agent: a }] }", "not-a-repository"),
        ("{ id: two, ask: Why? }", "unattended-ask"),
        ("{ id: two, agent: a, model: opnai/gpt-5 }", "model-unavailable"),
        ("{ id: two, agent: a, model: anthropic/claude-sonnet-5 }", "model-unavailable"),
    ],
)
async def test_a_mistake_in_a_node(project, serve, node, code):
    server = serve([])
    flow = load_flow(project.flow(f"{FINE}- {node}"))
    with pytest.raises(FlowFaults) as raised:
        await flow.run("go")
    assert [(fault.code, fault.line) for fault in raised.value.faults] == [(code, LAST_NODE)]
    assert (server.requests, await open_store().runs()) == ([], [])


async def test_all_come_at_once_and_look_through_calls(project, serve):
    serve([])
    project.flow("- { id: q, ask: Why? }\n- { id: test, check: absent.sh }", "callee")
    flow = load_flow(project.flow("- { id: one, flow: callee, input: input }"))
    with pytest.raises(FlowFaults) as raised:
        await flow.run(7)
    found = [
        (fault.code, fault.file.rpartition("/")[2], fault.line) for fault in raised.value.faults
    ]
    assert found == [
        ("input-mismatch", "main.md", 4),
        ("unattended-ask", "callee.md", 7),
        ("check-script-missing", "callee.md", 8),
    ]


async def test_a_budget_in_dollars_needs_every_price(project, serve):
    serve(lambda _: "Done.")
    project.agent("a", "tools: []\nmodel: openai-chat/gpt-4o")
    project.agent("b", "tools: []\nmodel: openai-chat/nobody-knows")
    flow = load_flow(project.flow(FINE + "- { id: two, agent: b }"))
    with pytest.raises(FlowFaults, match=r"b.md:5:.*needs a price for openai-chat/nobody-knows"):
        await flow.run("go", max_usd=1)
    run = (await flow.run("go")).to_dict()
    assert (run["cost"], run["costPartial"]) == (pytest.approx(10 * 2.5e-6 + 5 * 10e-6), True)


@pytest.mark.parametrize(
    "option", [{"max_tokens": 1e3}, {"max_usd": -1}, {"timeout": "90s"}, {"tree": "absent"}]
)
async def test_a_wrong_option_is_refused_before_anything_is_stored(project, serve, option):
    serve([])
    with pytest.raises(ValueError, match=f"{next(iter(option))} must be"):
        await load_flow(project.flow(FINE)).run("go", **option)
    assert await open_store().runs() == []
