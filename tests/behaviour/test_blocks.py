import asyncio

import pytest

from tests.support.project import ByNode, user_texts
from tests.support.server import calls, error, silent, submit

REFUSED = error(400, "Refused.")
GATE = """
    - { id: sort, agent: a, output: { kind: yes | no | on, n?: integer } }
    - id: gate
      choice:
        - { when: 'sort.output.kind == "yes"', do: [{ id: one, agent: a }] }
        - { when: sort.output.n > 1, do: [{ id: two, agent: a }] }
      default: []
"""


@pytest.mark.parametrize(
    ("sorted_as", "output"),
    [
        ({"kind": "yes", "n": 5}, {"case": "1", "output": "one"}),
        ({"kind": "no", "n": 5}, {"case": "2", "output": "two"}),
        ({"kind": "on", "n": 0}, {"case": "default"}),
    ],
)
async def test_a_choice_runs_its_first_true_case(project, serve, engine, sorted_as, output):
    project.flow(GATE)
    serve(ByNode(sort=submit(sorted_as)))
    assert (await engine.run()).output == output


async def test_a_condition_on_an_absent_field_fails_and_is_not_false(project, serve, engine):
    project.flow(GATE)
    serve(ByNode(sort=submit({"kind": "no"})))
    run = await engine.run()
    assert (run.error.kind, run.path) == ("condition", "gate")


def both(keys=""):
    return f"""
        - id: both
          {keys}
          parallel:
            left: [{{ id: look, agent: a }}]
            right: [{{ id: first, agent: a }}, {{ id: second, agent: a }}]
    """


async def test_parallel_branches_run_at_once(project, serve, engine):
    project.flow(both())
    second_asked = asyncio.Event()

    async def look(_):
        await second_asked.wait()
        return "seen"

    serve(ByNode(look=look, second=lambda _: second_asked.set() or "second"))
    output = {"left": {"ok": True, "output": "seen"}, "right": {"ok": True, "output": "second"}}
    assert (await engine.run()).output == output


async def test_a_failed_branch_lets_the_others_finish(project, serve, engine):
    project.flow(both())
    serve(model := ByNode(look=REFUSED))
    run = await engine.run()
    assert (run.error.kind, run.path, model.asked["second"]) == ("provider", "both/left/look", 1)


async def test_fail_fast_cancels_the_others_and_on_fail_keeps_the_entries(project, serve, engine):
    project.flow(both("fail-fast: true\n          on-fail: continue"))
    serve(ByNode(look=silent(), second=REFUSED))
    output = (await engine.run()).output
    assert [entry["error"]["kind"] for entry in output.values()] == ["cancelled", "provider"]


async def test_a_fail_fast_map_cancels_running_and_waiting_items(project, serve, engine):
    project.flow("""
        - id: each
          map: [slow, bad, never]
          concurrency: 2
          fail-fast: true
          on-fail: continue
          do: [{ id: one, agent: a, reads: [item] }]
    """)
    serve(model := ByNode(one=lambda r: REFUSED if "bad" in user_texts(r)[0] else silent()))
    kinds = [entry["error"]["kind"] for entry in (await engine.run()).output]
    assert kinds == ["cancelled", "provider", "cancelled"]
    assert not any("never" in prompt for prompt in model.prompts("one"))


MAP = """
    - id: each
      map-from: input
      max: 3
      concurrency: 2
      do: [{ id: one, agent: a, reads: [item.n], output: integer, on-fail: continue }]
"""


async def test_a_map_gives_entries_in_item_order_with_caught_failures(project, serve, engine):
    project.flow(MAP, input="[{ n: integer }]")

    def double(request):
        n = int(user_texts(request)[0].split("\n")[5])
        return submit(n * 2) if n != 2 else "Prose."

    serve(ByNode(one=double))
    first, second, third = (await engine.run([{"n": 1}, {"n": 2}, {"n": 3}])).output
    assert (first, third["output"]) == ({"item": {"n": 1}, "ok": True, "output": 2}, 6)
    assert (second["ok"], second["error"]["kind"]) == (False, "schema")


async def test_a_map_of_nothing_and_of_too_many(project, serve, engine):
    project.flow(MAP, input="[{ n: integer }]")
    server = serve([])
    assert (await engine.run([])).output == []
    run = await engine.run([{"n": 1}] * 4)
    assert (run.error.kind, run.path, server.requests) == ("too-many", "each", [])


def loop(keys=""):
    return f"""
        - id: round
          loop: step.output.n >= 3
          give-up: step.output.n < 0
          max: 3
          {keys}
          carry: {{ first: input, next: step.output.n }}
          do:
            - id: step
              agent: a
              reads: [round.carry, round.previous.step.output.n]
              output: {{ n: integer }}
    """


@pytest.mark.parametrize(
    ("answers", "stop"), [([1, 3], "until"), ([1, -1], "give-up"), ([0, 1, 2], "cap")]
)
async def test_how_a_loop_stops(project, serve, engine, answers, stop):
    project.flow(loop("on-fail: continue"), input="integer")
    serve(model := ByNode(step=[submit({"n": n}) for n in answers]))
    assert (await engine.run(77)).output == {
        "converged": stop == "until",
        "stop": stop,
        "iterations": len(answers),
        "last": {"step": {"ok": True, "output": {"n": answers[-1]}}},
    }
    first, second, *_ = model.prompts("step")
    assert "77" in first and "previous" not in first
    assert second.count(f"```json\n{answers[0]}\n```") == 2


@pytest.mark.parametrize(
    ("replies", "kind", "path"),
    [
        ([submit({"n": 0})], "unconverged", "round"),
        ([submit({"n": 0}), "?"], "schema", "round#2/step"),
    ],
)
async def test_how_a_loop_fails(project, serve, engine, replies, kind, path):
    project.flow(loop(), input="integer")
    serve(ByNode(step=replies))
    run = await engine.run(0)
    assert (run.error.kind, run.path) == (kind, path)


def verdict(approved, raised=(), resolved=(), **more):
    resolutions = [{"id": id, "how": "addressed"} for id in resolved]
    arguments = {"approved": approved, "raised": list(raised), "resolved": resolutions, **more}
    return calls(("verdict", arguments))


async def test_an_obligation_stays_open_until_its_raiser_resolves_it(project, serve, engine):
    project.flow("""
        - id: round
          loop: audit.output.approved
          max: 4
          ledger: round
          do:
            - { id: code, agent: a, reads: [round.ledger] }
            - { id: peer, agent: b, verdict: round }
            - { id: audit, agent: b, verdict: round }
    """)
    audits = [
        verdict(False),
        verdict(False, raised=["Add tests", "Add docs"]),
        verdict(True, resolved=["o1", "o9"]),
        verdict(True, resolved=["o2"], remarks="Good."),
    ]
    serve(model := ByNode(audit=audits, peer=verdict(True, resolved=["o2"])))
    output = (await engine.run()).output
    assert output["iterations"] == 3
    assert output["last"]["audit"]["output"] == {"approved": True, "remarks": "Good."}
    assert output["last"]["peer"]["output"] == {"approved": False}
    assert "say why" in model.requests["audit"][1]["messages"][-1]["content"]
    last = model.prompts("code")[2]
    assert '"id": "o2"' in last and "Add tests" not in last
    assert "o2: Add docs" in model.prompts("audit")[-1]


async def test_a_called_flow_sees_its_input_and_has_its_own_memory(project, serve, engine):
    project.flow("- { id: inner, agent: a, memory: flow, reads: [input] }", "callee")
    project.flow("""
        - { id: first, agent: a, memory: flow, output: { n: integer } }
        - { id: spec, flow: callee, input: first }
    """)
    serve(model := ByNode(first=submit({"n": 1}), inner=["Fine.", REFUSED]))
    assert (await engine.run()).output == "Fine."
    [seen] = user_texts(model.requests["inner"][0])
    assert '## input\n\n{\n  "n": 1\n}' in seen
    assert (await engine.run()).path == "spec/inner"


async def test_a_failure_climbs_as_child_until_it_is_caught(project, serve, engine):
    project.flow("""
        - id: gate
          on-fail: continue
          choice: [{ when: "true", do: [{ id: bad, agent: a }, { id: skipped, agent: a }] }]
          default: []
        - id: after
          choice: [{ when: 'gate.error.kind == "child"', do: [{ id: told, agent: a }] }]
          default: []
    """)
    serve(model := ByNode(bad=REFUSED))
    assert (await engine.run()).output == {"case": "1", "output": "told"}
    assert "skipped" not in model.asked


async def test_observers_hear_of_every_visit(project, serve, engine):
    project.flow(GATE)
    serve(ByNode(sort=submit({"kind": "yes"})))
    events = []
    run = await engine.run(observer=events.append)
    flow = [(event.kind, event.visit) for event in events if event.run_id == run.id]
    assert flow == [
        ("flow.started", None),
        ("visit.started", "sort"),
        ("visit.ended", "sort"),
        ("visit.started", "gate"),
        ("visit.started", "gate/one"),
        ("visit.ended", "gate/one"),
        ("visit.ended", "gate"),
        ("flow.ended", None),
    ]
    ends = [(e.visit, e.parent_id, e.tokens.total) for e in events if e.kind == "agent.completed"]
    assert ends == [("sort", run.id, 15), ("gate/one", run.id, 15)]
