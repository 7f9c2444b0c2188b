"""Each program in examples/, run against a scripted server or the embedded model."""

import io
import runpy
import subprocess
import sys

import pytest

from tests.support.llama import SMALL_MODEL, cached_model
from tests.support.pages import ROOT
from tests.support.project import COMMAND
from tests.support.server import call, calls, submit, text


@pytest.fixture
def python(monkeypatch, capsys):
    """Run an example as a script, and give the lines that it printed."""

    def run(name, *arguments, typed=""):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
        runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
        return capsys.readouterr().out.splitlines()

    return run


def test_typed_agent(serve, python):
    quote = {"lines": [{"item": "hinge", "count": 4, "cents_each": 450}]}
    server = serve([calls(("price", {"item": "hinge"})), submit(quote)])
    assert python("typed_agent.py") == ["4 x hinge: $18.00", "2 model calls, 30 tokens"]
    assert server.requests[1]["messages"][-1]["content"] == "450"


def test_streaming(serve, python):
    server = serve([call("weekday", day="2030-03-01"), "It is a Friday.", "A Saturday."])
    assert python("streaming.py")[1:] == [
        "[weekday: Friday]",
        "It is a Friday.",
        "> And the day after?",
        "A Saturday.",
    ]
    assert "It is a Friday." in str(server.requests[2])


@pytest.mark.parametrize(("typed", "paid"), [("y\n", ["Paid 4000 cents to c-17."]), ("n\n", [])])
def test_approvals(serve, python, typed, paid):
    serve([call("policy", task="What is due?"), "All of it.", call("refund", cents=4000), "Done."])
    assert python("approvals.py", typed=typed) == [*paid, "Done. (60 tokens)"]


def test_approvals_stops_when_the_delegate_spends_the_budget(serve, python):
    usage = {"prompt_tokens": 20_000, "completion_tokens": 1, "total_tokens": 20_001}
    serve([call("policy", task="What is due?"), text("All of it.", usage=usage)])
    with pytest.raises(SystemExit, match=r"^budget: "):
        python("approvals.py")


def test_parked_question(serve, python):
    server = serve([submit({"purpose": "Hotel", "dollars": 340}), "It is refused."])
    [asked] = python("parked_question.py")
    run, question = asked.split(" asks: ")
    assert question == "Pay this claim? (pay or refuse)"
    assert python("parked_question.py", run, "refuse") == ["It is refused."]
    assert "answer\n\nrefuse" in server.requests[1]["messages"][-1]["content"]


def test_parked_approval_on_the_embedded_model(folder, monkeypatch):
    cached_model()
    monkeypatch.setenv("RABBET_MODEL", SMALL_MODEL)
    asked = subprocess.check_output(
        [sys.executable, ROOT / "examples/parked_approval.py"], text=True
    )
    question, _, command = asked.partition("? rabbet ")
    assert question == "May refund run with {'order': 17}"
    assert not (folder / "refunds.txt").exists()
    subprocess.run([*COMMAND, *command.split()], cwd=folder.parent, check=True)
    assert (folder / "refunds.txt").read_text() == "order 17\n"


def test_without_a_model():
    command = [sys.executable, "-m", "pytest", "-q", "examples/test_without_a_model.py"]
    ran = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert "3 passed" in ran.stdout, ran.stdout
