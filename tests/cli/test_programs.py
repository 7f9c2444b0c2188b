"""Python agents on the command line, named `FILE.py:NAME` or `module:NAME`."""

import subprocess
import sys

import pytest

from tests.support.server import call, submit

SUPPORT = '''
from dataclasses import dataclass
from rabbet import Agent, tool

print("imported")

@dataclass
class Receipt:
    cents: int

@tool(needs_approval=True)
def refund(cents: int) -> str:
    """Pay money back."""
    with open("paid", "a") as file:
        print(cents, file=file)
    return "paid"

support = Agent("support", tools=[refund], output=Receipt)
'''
MAIN = '\nprint(support.run_sync("Go", ask="park", run_id="r"%s).status)\n'
GUARDED = '\nif __name__ == "__main__":\n    ' + MAIN.strip()


def run_script(project, source):
    subprocess.run(
        [sys.executable, project.write("app.py", source)], check=True, capture_output=True
    )


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("my app.py", "my app.py:support"),
        ("shop/email.py", "shop.email:support"),
        ("json.py", "json.py:support"),
    ],
)
def test_an_agent_parks_and_is_found_again(project, serve, file, name):
    folder = "code/" if file == "json.py" else ""
    project.write(folder + file, SUPPORT)
    server = serve([call("refund", cents=5), submit({"cents": 3})])
    more = "--ask", "park", "--tag", "user=u1", "--conversation", "c"
    run = project.json("run", folder + name, "Refund me", *more, status=3)["run"]
    assert project.json("answer", run, "yes", "--args", '{"cents": 3}')["output"] == {"cents": 3}
    assert (project.read("paid"), len(server.requests)) == ("3\n", 2)
    [listed] = project.json("runs", "--tag", "user=u1", "--conversation", "c")
    assert (listed["kind"], listed["tags"]) == ("agent", {"user": "u1"})
    assert project.json("rerun", run)["reused"] == ["support"]
    assert "calls refund" in project.rabbet("show", run).stdout


def test_a_no_can_have_a_reason(project, serve):
    server = serve([call("refund", cents=5), submit({"cents": 0})])
    run_script(project, SUPPORT + GUARDED % "")
    assert project.json("answer", "r", "no", "--reason", "Too late.")["ok"]
    assert server.requests[1]["messages"][-1]["content"].endswith("Too late.")


@pytest.mark.parametrize(
    ("launched", "later", "cure"),
    [
        (SUPPORT + MAIN % "", None, 'under `if __name__ == "__main__":`'),
        (SUPPORT + GUARDED % "", "import gone", "app.py:1 cannot be imported"),
        (SUPPORT + GUARDED % "", "x = (", "SyntaxError"),
        (SUPPORT + GUARDED % "", SUPPORT.replace("support =", "suport ="), "did you mean suport"),
        (SUPPORT + GUARDED % "", "", "put the file back"),
    ],
)
def test_a_program_that_cannot_be_loaded_says_the_cure_and_the_answer_is_kept(
    project, serve, launched, later, cure
):
    server = serve([call("refund", cents=5), submit({"cents": 5})])
    run_script(project, launched)
    if later is not None:
        file = project.write("app.py", later)
        if not later:
            file.unlink()
    refused = project.rabbet("answer", "r", "yes")
    assert (refused.returncode, len(server.requests)) == (2, 1)
    assert "answer is recorded" in refused.stderr and cure in refused.stderr
    project.write("app.py", SUPPORT)
    assert (project.json("resume", "r")["ok"], project.read("paid")) == (True, "5\n")


def test_a_run_with_deps_is_left_to_its_application(project, serve):
    serve([call("refund", cents=5)])
    run_script(project, SUPPORT + GUARDED % ", deps={}")
    refused = project.rabbet("answer", "r", "yes")
    assert refused.returncode == 2 and "answer is recorded" in refused.stderr
    assert "deps" in refused.stderr and project.read("paid") == ""


@pytest.mark.parametrize(
    ("arguments", "cure"),
    [
        (["none.py:a", "x"], "check the path"),
        (["app.py", "x"], "app.py:NAME"),
        (["app.py:refund", "x"], "It has support"),
        (["none:a", "x"], "No module named 'none'"),
        (["app.py:support"], "needs an input"),
        (["app.py:support", "x", "--dry-run"], "ScriptedModel"),
        (["app.py:support", "x", "--media", "app"], "names no type"),
    ],
)
def test_a_mistake_is_one_message(project, arguments, cure):
    project.write("app.py", SUPPORT)
    refused = project.rabbet("run", *arguments)
    assert (refused.returncode, cure in refused.stderr, "Traceback" in refused.stderr) == (
        2,
        True,
        False,
    )


def test_a_suite_names_a_python_agent(project, serve):
    serve(lambda _: submit({"cents": 5}))
    project.write("app.py", SUPPORT)
    project.write(
        "evals/s.yaml",
        "name: s\nagent: app.py:support\ncases: [{ input: Go, expect: { cents: 5 } }]\n",
    )
    assert project.rabbet("eval", "s").returncode == 0
