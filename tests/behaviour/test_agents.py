import pytest

from tests.support.project import ByNode, user_texts
from tests.support.server import call, error, silent, submit, text


async def test_a_prompt_is_the_section_the_reads_and_how_to_answer(project, serve, engine):
    project.flow("""
        - { id: sort, agent: a, output: { kind: bug | other, note?: string } }
        - { id: lost, agent: a, output: string, on-fail: continue }
        - id: reply
          agent: b
          reads: [input, sort, sort.output.kind, sort.output.note, lost]
          output: [string]
    """)
    serve(model := ByNode(sort=submit({"kind": "bug", "note": None}), reply=submit(["Sorry"])))
    run = await engine.run("It broke")
    assert (run.ok, run.output, run.tokens.total) == (True, ["Sorry"], 45)
    [prompt] = model.prompts("reply")
    assert prompt.startswith(
        'Do reply.\n\n## input\n\nIt broke\n\n## sort\n\n```json\n{\n  "kind": "bug"\n}\n```\n\n'
        '## sort.output.kind\n\nbug\n\n## lost\n\n```json\n{\n  "ok": false,'
    )
    assert "`submit`" in prompt.split("\n\n")[-2] and "language" in prompt.split("\n\n")[-1]
    assert model.requests["reply"][0]["messages"][0] == {"role": "system", "content": "Be b."}


@pytest.mark.parametrize(
    ("first", "kind"), [("Prose.", "schema"), (error(400, "Refused."), "provider")]
)
async def test_a_retry_is_told_what_failed(project, serve, engine, first, kind):
    project.flow("- { id: one, agent: a, output: integer, retry: 1 }")
    serve(model := ByNode(one=[first, submit(3)]))
    assert (await engine.run()).output == 3
    told = "\n".join(user_texts(model.requests["one"][1]))
    assert told.startswith("Do one.") and f"failed ({kind})" in told


@pytest.mark.parametrize(("memory", "told"), [("", False), (", memory: flow", True)])
async def test_a_timeout_starts_over_outside_a_memory(project, serve, engine, memory, told):
    project.flow(f"- {{ id: one, agent: a, retry: 1, timeout: 2s{memory} }}")
    serve(model := ByNode(one=[silent(), "Late."]))
    assert (await engine.run()).output == "Late."
    assert ("failed (timeout)" in model.prompts("one")[1]) is told


@pytest.mark.parametrize("reply", [text("Once upon", finish="length"), call("none")])
async def test_an_untyped_turn_that_is_cut_short_fails(project, serve, engine, reply):
    project.agent("a", "tools: []\nmax-steps: 2")
    project.flow("- { id: one, agent: a }")
    serve(lambda _: reply)
    run = await engine.run()
    assert (run.ok, run.error.kind, run.path) == (False, "provider", "one")


async def test_memory_is_shared_by_agent_and_scope(project, serve, engine):
    project.flow("""
        - id: each
          map: [x, y]
          concurrency: 2
          do:
            - id: round
              loop: again.output
              max: 2
              do:
                - { id: mine, agent: a, memory: round, reads: [item] }
                - { id: other, agent: b, memory: round }
                - { id: again, agent: a, memory: round, output: boolean }
        - { id: clean, agent: a }
    """)
    serve(model := ByNode(again=lambda request: submit(len(user_texts(request)) == 4)))
    assert (await engine.run()).ok
    assert sorted(len(user_texts(each)) for each in model.requests["mine"]) == [1, 1, 3, 3]
    assert sorted(len(user_texts(each)) for each in model.requests["other"]) == [1, 1, 2, 2]
    assert len(user_texts(model.requests["clean"][0])) == 1
    for request in model.requests["again"]:
        assert len({each for each in user_texts(request) if "## item" in each}) == 1


async def test_branches_that_share_a_conversation_take_turns(project, serve, engine):
    project.flow("""
        - id: each
          map: [x, y, z]
          concurrency: 3
          do: [{ id: one, agent: a, memory: flow, reads: [item] }]
    """)
    serve(model := ByNode())
    assert (await engine.run()).ok
    assert [len(user_texts(each)) for each in model.requests["one"]] == [1, 2, 3]


async def test_agent_from_picks_the_agent(project, serve, engine):
    project.flow("""
        - { id: pick, agent: a, output: a | b }
        - { id: work, agent-from: pick, among: [a, b] }
    """)
    serve(model := ByNode(pick=submit("b")))
    assert (await engine.run()).ok
    assert model.requests["work"][0]["messages"][0]["content"] == "Be b."


@pytest.mark.parametrize(
    ("option", "models"),
    [(None, ["node", "flow", "flow", "callee"]), ("openai-chat/run", ["run"] * 4)],
)
async def test_the_nearest_model_wins_and_the_runs_over_all(project, serve, engine, option, models):
    project.agent("a", "tools: []\nmodel: openai-chat/agent")
    project.flow("- { id: plain, agent: a }", "plain")
    project.flow("- { id: own, agent: a }", "own", keys="model: openai-chat/callee")
    nodes = """
        - { id: one, agent: a, model: openai-chat/node }
        - { id: two, agent: a }
        - { id: three, flow: plain, input: input }
        - { id: four, flow: own, input: input }
    """
    project.flow(nodes, keys="model: openai-chat/flow")
    server = serve(ByNode())
    assert (await engine.run(model=option)).ok
    assert [request["model"] for request in server.requests] == models


async def test_delegates_go_two_levels_deep_and_roll_up(project, serve, engine):
    project.agent("a", "tools: [subagent]")
    project.flow("- { id: one, agent: a }")

    def delegate(request):
        if request.get("tools") and request["messages"][-1]["role"] == "user":
            return call("subagent", agent="a", task="Help.")
        return "Done."

    server = serve(delegate)
    run = await engine.run()
    assert [bool(each.get("tools")) for each in server.requests] == [True, True, False, True, True]
    assert (run.output, run.tokens.total) == ("Done.", 75)


async def test_a_skill_is_named_in_the_prompt_and_opened_with_read(project, serve, engine):
    project.agent("a", "tools: [read]\nskills: [tidy]")
    head = "---\nname: tidy\ndescription: How to tidy\n---\n"
    skill = project.write(".rabbet/skills/folder/SKILL.md", head + "Fold the socks.")
    project.flow("- { id: one, agent: a }")
    server = serve([call("read", path=str(skill)), "Done."])
    assert (await engine.run()).ok
    system, *_, result = (message["content"] for message in server.requests[1]["messages"])
    assert "How to tidy" in system and str(skill) in system and "socks" not in system
    assert "Fold the socks." in result


async def test_a_spent_budget_is_caught_by_nothing_and_can_be_raised(project, serve, engine):
    nodes = "- { id: one, agent: a }\n- { id: two, agent: a, retry: 2, on-fail: continue }"
    project.flow(nodes, keys="budget: { tokens: 30 }")
    serve(model := ByNode(two=[call("none"), "Two."]))
    run = await engine.run()
    assert (run.error.kind, run.path, run.tokens.total) == ("budget", "two", 30)
    assert (await engine.resume(run.id)).error.kind == "budget"
    run = await engine.resume(run.id, max_tokens=100)
    assert (run.output, run.tokens.total, model.asked) == ("Two.", 45, {"one": 1, "two": 2})
    assert model.requests["two"][1]["messages"][-1]["role"] == "tool"
