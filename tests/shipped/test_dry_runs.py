"""The shipped flows with no model: what each is allowed, and the paths that it takes."""

import json

import pytest
from click.testing import CliRunner

from rabbet import load_flow
from rabbet.cli.app import app

YES = {"approved": True}
QUESTION = {"question": {"question": "Which?", "options": [{"label": "CSV"}, {"label": "TSV"}]}}
SMOOTH_BUILD = {
    "rounds/plan": {"tasks": ["One", "Two"]},
    "rounds/work/pair/code": "Done.",
    "rounds/work/pair/review": YES,
    "rounds/tests": {"passed": True, "report": ""},
    "rounds/audit": YES,
    "message": "Add it",
    "consent": {"yes": True},
    "gate/save": {"committed": True, "sha": "abc", "branch": "rabbet/go"},
}

pytestmark = pytest.mark.usefixtures("project")


def rehearse(name, script):
    """The run, and the prompt of each visit by its path."""
    run = load_flow(name).dry_run("Go", script=script)
    assert run.unscripted is None
    return run, {visit.path: visit.prompt for visit in run.visits}


@pytest.mark.parametrize("name", ["build", "debate", "explore", "interview", "review", "triage"])
def test_it_checks_plans_and_rehearses(name):
    def rabbet(*arguments):
        ran = CliRunner().invoke(app, [*arguments, "--json"])
        assert ran.exit_code == 0, ran.output
        return json.loads(ran.stdout)

    assert rabbet("check", name) == {"faults": []}
    assert rabbet("plan", name)["turns"] > 0
    assert rabbet("run", name, "Any text", "--dry-run")["ok"]


def test_explore_answers_though_a_reader_fails():
    run, prompts = rehearse(
        "explore",
        {
            "split": {"leads": ["The client", "The server"]},
            "readers[1]/follow": {"fail": "timeout"},
            "readers[2]/follow": "It is in server.py:12.",
            "answer": "In the server.",
        },
    )
    assert run.output == "In the server."
    assert "The client" not in prompts["readers[2]/follow"]
    assert "server.py:12" in prompts["answer"] and '"kind": "timeout"' in prompts["answer"]


def test_review_verifies_each_finding_by_itself():
    findings = [{"file": "a.py", "severity": "low", "problem": text} for text in ("Leak", "Race")]
    run, prompts = rehearse(
        "review",
        {
            "changed": True,
            "gate/find": {"findings": findings},
            "gate/findings/verify": {"evidence": "None.", "confirmed": False},
            "result": {"changed": True, "confirmed": [], "dismissed": []},
        },
    )
    first, second = (prompts[f"gate/findings[{n}]/verify"] for n in (1, 2))
    assert run.ok and "Leak" in first and "Race" in second and "Race" not in first


def test_review_shows_its_prompts_with_no_script():
    assert "gate/find" in rehearse("review", None)[1]


@pytest.mark.parametrize("urgent", [True, False])
def test_triage_gives_a_draft_only_for_an_urgent_ticket(urgent):
    ticket = {"kind": "bug", "urgent": urgent}
    run, _ = rehearse("triage", {"sort": ticket, "gate/reply": {"reply": "Sorry."}})
    assert run.output == ticket | ({"draft": "Sorry."} if urgent else {})


async def test_a_flow_that_names_the_former_tools_still_runs(project):
    project.flow("""
        - { id: changed, tool: diff_has_changes, args: { diff: input } }
        - { id: gate, value: { case: "'default'" } }
        - { id: review, tool: sift_findings, args: { gate: gate } }
        - id: ticket
          tool: attach_draft
          args: { ticket: { kind: "'bug'", urgent: changed }, gate: gate }
    """)
    assert (await load_flow("main").run("+")).output == {"kind": "bug", "urgent": True}


def test_interview_passes_on_each_answer_and_stops_when_it_knows_enough():
    run, prompts = rehearse(
        "interview",
        {
            "rounds/next": [QUESTION, {}],
            "rounds/gate/person": {"answered": True, "answer": "Parquet", "custom": True},
            "specify": "The specification.",
        },
    )
    assert list(prompts) == ["rounds#1/next", "rounds#1/gate/person", "rounds#2/next", "specify"]
    assert "Parquet" in prompts["rounds#2/next"] and run.output == "The specification."


def test_interview_keeps_the_answer_to_its_last_allowed_question():
    answers = [{"answered": True, "answer": f"Answer {n}", "custom": True} for n in range(1, 9)]
    script = {"rounds/next": QUESTION, "rounds/gate/person": answers, "specify": "It."}
    run, prompts = rehearse("interview", script)
    assert run.ok and "Answer 8" in prompts["specify"]


def test_build_sends_a_reviewers_objection_back_to_its_coder_alone():
    objection = {"approved": False, "raised": ["Close the file"]}
    settled = {**YES, "resolved": [{"id": "o1", "how": "addressed"}]}
    run, prompts = rehearse(
        "build",
        SMOOTH_BUILD
        | {"rounds#1/work[1]/pair#1/review": objection, "rounds#1/work[1]/pair#2/review": settled},
    )
    assert run.output["output"]["committed"]
    assert "Close the file" in prompts["rounds#1/work[1]/pair#2/code"]
    assert "rounds#1/work[2]/pair#2/code" not in prompts and "rounds#2/plan" not in prompts


def test_build_goes_on_while_an_obligation_is_open():
    audits = [
        {"approved": False, "raised": ["Document the flag"]},
        YES,
        {**YES, "resolved": [{"id": "o1", "how": "addressed"}]},
    ]
    run, prompts = rehearse("build", SMOOTH_BUILD | {"rounds/audit": audits})
    assert run.ok and "Document the flag" in prompts["rounds#3/plan"]


def test_build_never_offers_to_commit_what_fails_the_check():
    failing = {"rounds/tests": {"passed": False, "report": "1 failed"}}
    run, prompts = rehearse("build", SMOOTH_BUILD | failing)
    assert (run.error.kind, run.path) == ("unconverged", "rounds")
    assert "1 failed" in prompts["rounds#3/plan"] and "consent" not in prompts
