"""An agent file's `middleware`, `handoffs` and `compact`, as they run."""

import json

from tests.support.project import ByNode, user_texts
from tests.support.server import call, submit

GUARDS = """
    from rabbet import Blocked, Middleware, TryAgain

    class Cards(Middleware):
        def check_input(self, text, context):
            return text.replace("4242", "[card]") + "!"

    class AtMost(Middleware):
        def __init__(self, most):
            self.most = most

        def check_output(self, output, context):
            if output["cents"] > self.most:
                raise TryAgain("Too much.")

    small = AtMost(100)

    @tool(needs_approval=True)
    def refund() -> str:
        "Refund."
        return "Refunded."
"""


def speakers(requests):
    return [(each["messages"][0]["content"], each["model"]) for each in requests]


async def test_a_hand_off_keeps_the_guards_and_the_type_over_a_resume(project, serve, engine):
    project.tools(GUARDS)
    project.agent("a", "tools: []\nmiddleware: [Cards, small]\nhandoffs: [b]")
    project.agent("b", "tools: []\nmiddleware: Cards\nhandoffs: a, c\nmodel: openai-chat/big")
    project.agent("c", "tools: [refund]")
    project.flow("- { id: x, agent: a, reads: [input], output: { cents: integer } }")
    answers = [submit({"cents": each}) for each in ("many", 500, 50)]
    serve(model := ByNode(x=[*map(call, ["transfer_to_b", "transfer_to_c", "refund"]), *answers]))
    run = await engine.run("Card 4242", ask="park")
    assert run.status == "waiting"
    for name in "abc":
        (project.path / f".rabbet/agents/{name}.md").unlink()
    run = await engine.answer(run.id, True)
    assert (run.ok, run.output) == (True, {"cents": 50})
    sent = model.requests["x"]
    assert speakers(sent) == [("Be a.", "test"), ("Be b.", "big"), *[("Be c.", "big")] * 4]
    assert "4242" not in json.dumps(sent) and user_texts(sent[-1])[0].count("!") == 1
    assert "Too much." in user_texts(sent[-1])[-1]


async def test_middleware_that_is_gone_on_a_resume_stops_the_node(project, serve, engine):
    project.tools(GUARDS)
    project.agent("a", "tools: []\nhandoffs: b")
    project.agent("b", "tools: []\nmiddleware: Cards")
    project.flow("- { id: go, ask: Go on, confirm: true }\n- { id: x, agent: a }")
    serve(model := ByNode())
    run = await engine.run(ask="park")
    project.tools("")
    run = await engine.answer(run.id, True)
    assert (run.error.kind, model.asked) == ("unavailable", {})
    assert "no middleware is named `Cards`" in run.error.message
    project.tools(GUARDS)
    assert (await engine.resume(run.id)).output == "x"


async def test_a_memory_stays_with_who_took_it_over_and_is_compacted(project, serve, engine):
    project.tools(GUARDS)
    project.agent("a", "tools: []\nhandoffs: b\ncompact: { above: 900, model: openai-chat/mini }")
    project.agent("b", "tools: []\nmiddleware: Cards")
    nodes = (f"- {{ id: {id}, agent: a, memory: flow }}" for id in "xyz")
    project.flow("\n".join(nodes), y=" Card 4242.")
    by_node = ByNode(x=[call("transfer_to_b"), "Long. " * 800])
    server = serve(lambda sent: "The gist." if sent["model"] == "mini" else by_node(sent))
    assert (await engine.run()).output == "z"
    [last] = by_node.requests["z"]
    assert speakers([last]) == [("Be b.", "test")]
    assert "The gist." in json.dumps(last) and "Long." not in json.dumps(last)
    assert "[card]" in json.dumps(last) and "4242" not in json.dumps(server.requests)
