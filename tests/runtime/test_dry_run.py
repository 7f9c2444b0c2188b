import pytest

from rabbet import FlowFaults, load_flow

NODES = """
    - { id: plan, agent: a, output: [string], retry: 1 }
    - id: deliver
      loop: audit.output.approved
      max: 2
      ledger: deliver
      do:
        - id: work
          map-from: plan
          max: 2
          copies: true
          do: [{ id: code, agent: a, reads: [item, diff] }]
        - { id: test, check: missing.sh }
        - { id: audit, agent: b, verdict: deliver }
    - { id: spec, flow: callee, input: plan }
"""
SCRIPT = {
    "plan": [{"fail": "schema"}, ["x", "y"]],
    "deliver/work/code": ["first", "second"],
    "deliver#2/work[2]/code": "exact",
    "deliver/test": {"passed": True, "report": ""},
    "deliver/audit": [{"approved": False, "remarks": "No."}, {"approved": True}],
    "spec/q": {"yes": True},
}


@pytest.fixture
def flow(project):
    project.flow("- { id: q, ask: Sure?, confirm: true }", "callee")
    return load_flow(project.flow(NODES))


def test_a_script_answers_by_address_by_path_and_in_series(flow):
    run = flow.dry_run("go", script=SCRIPT)
    assert (run.ok, run.output, run.tokens.total) == (True, {"yes": True}, 0)
    coded = {visit.path: visit.outcome.value for visit in run.visits if "code" in visit.path}
    assert list(coded.values()) == ["first", "first", "second", "exact"]


def test_a_called_flow_can_be_answered_whole(flow):
    script = {key: answer for key, answer in SCRIPT.items() if key != "spec/q"}
    assert flow.dry_run("go", script=script | {"spec": {"yes": False}}).output == {"yes": False}
    run = flow.dry_run("go", script=script | {"spec": {"fail": "unconverged"}})
    assert (run.error.kind, run.path) == ("unconverged", "spec")


def test_a_visit_without_an_answer_ends_the_run_whatever_on_fail_says(project):
    flow = load_flow(project.flow("- { id: one, agent: a, retry: 1, on-fail: continue }"))
    for script in ({}, {"one": [{"fail": "provider"}]}):
        run = flow.dry_run("go", script=script)
        assert (run.ok, run.unscripted) == (False, "one")


@pytest.mark.parametrize(
    ("line", "code", "words"),
    [
        ("deliver/work/cod: x", "answer-unknown-node", "did you mean `code`"),
        ("deliver/work: x", "answer-unknown-node", "nodes inside it"),
        ("deliver#1/work/code: x", "answer-unknown-node", "work[1]"),
        ("deliver#3/audit: { approved: true }", "answer-past-max", "1 to 2"),
        ("deliver#1/work[0]/code: x", "answer-past-max", "1 to 2"),
        ("deliver/work/code: [x, y, z]", "answer-past-max", "at most 2"),
        ("plan: [x, y]", "answer-off-schema", "inside another"),
        ("deliver/test: { passed: yes, report: '' }", "answer-off-schema", "passed"),
        ("deliver/audit: { approved: false }", "answer-off-schema", "say why"),
        ("plan: { fail: nobody }", "answer-fail-kind", "provider"),
        ("spec/q: { yes: true }", "answer-flow-overlap", "`spec`"),
        ("plan: [", "yaml-syntax", ""),
    ],
)
def test_one_mistake_in_a_script_is_one_fault(project, flow, line, code, words):
    script = project.write("script.yaml", f"spec: {{ yes: true }}\n{line}")
    with pytest.raises(FlowFaults) as raised:
        flow.dry_run("go", script=script)
    [fault] = raised.value.faults
    assert (fault.code, fault.line) == (code, 2)
    assert words in fault.message


def test_with_no_script_answers_are_made_up_and_a_capped_loop_is_passed(project):
    file = project.flow("""
        - id: round
          loop: step.output.n > 1000
          max: 2
          do: [{ id: step, agent: a, reads: [input], output: { n: integer } }]
        - { id: last, agent: a }
    """)
    run = load_flow(file).dry_run("go")
    assert (run.ok, [visit.path for visit in run.visits]) == (
        True,
        ["round#1/step", "round#2/step", "last"],
    )
    assert run.visits[0].prompt.startswith("Do step.\n\n## input\n\ngo")
    assert run.notes[0].startswith("round:")
