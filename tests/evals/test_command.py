import json
import signal
import subprocess
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

from rabbet.evals.statistics import wilson
from tests.support.project import user_texts, wait_until
from tests.support.server import error, silent

HOSTILE = '<script>alert(1)</script> ]]> & [bold]"x"[/] \x1b[31m\x00 {{ 7*7 }}'
SUITE = f"""
name: echo
agent: a
cases:
  - {{name: right, input: a, expect: a}}
  - {{name: {json.dumps(HOSTILE)}, input: {json.dumps(HOSTILE)}, expect: b}}
  - {{name: broken, input: crash}}
  - {{name: later, input: d, skip: not yet}}
"""
ESCAPED = HOSTILE.replace("\x1b", "\\u001b").replace("\x00", "\\u0000")


def echo(body):
    text = user_texts(body)[-1]
    return {"crash": error(400), "hang": silent()}.get(text, text)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attrs}

    def handle_data(self, data):
        self.text += data


def test_every_report_of_one_run(project, serve):
    serve(echo)
    project.write(".rabbet/evals/echo.yaml", SUITE)
    files = ["--junit", "out/j.xml", "--html", "out/r.html", "--events", "e.jsonl"]
    report = project.json("eval", "echo", *files, status=1)

    counts = [
        report[key] for key in ("suite", "passed", "failed", "errored", "skipped", "passRate")
    ]
    assert counts == ["echo", 1, 2, 1, 1, 1 / 3]
    assert [(case["name"], case["status"]) for case in report["cases"]] == [
        ("right", "passed"),
        (HOSTILE, "failed"),
        ("broken", "failed"),
        ("later", "skipped"),
    ]
    kinds = [json.loads(line)["kind"] for line in project.read("e.jsonl").splitlines()]
    assert kinds.count("agent.eval.completed") == 4
    assert project.json("show", report["cases"][0]["run"])

    [junit] = ElementTree.parse(project.path / "out/j.xml").getroot()
    assert [junit.get(key) for key in ("tests", "failures", "errors", "skipped")] == list("4111")
    assert [(case.get("name"), [part.tag for part in case]) for case in junit.iter("testcase")] == [
        ("right", []),
        (ESCAPED, ["failure"]),
        ("broken", ["error"]),
        ("later", ["skipped"]),
    ]

    page = Page(project.read("out/r.html"))
    assert ESCAPED in page.text
    assert "33.3%" in page.text
    assert "script" not in page.tags
    assert page.attributes.isdisjoint({"src", "href"})


def test_models_side_by_side_and_against_a_baseline(project, serve):
    serve(lambda body: "wrong" if body["model"] == "bad" else echo(body))
    project.write("evals/cases.csv", "input,expect\n" + "".join(f"{n},{n}\n" for n in range(6)))
    project.write("evals/s.yaml", "name: s\nagent: a\ncases: cases.csv")
    project.write("before.json", json.dumps(project.json("eval", "evals/s.yaml")))
    models = ["--model", "openai-chat/good", "--model", "openai-chat/bad"]
    both = project.json("eval", "evals/s.yaml", *models, "--baseline", "before.json", status=1)

    sums = [both[key] for key in ("suite", "passed", "failed", "errored", "skipped", "passRate")]
    assert sums == ["s", 6, 6, 0, 0, 0.5]
    assert both["interval"] == list(wilson(0.5, 6))
    assert [(case["model"], case["status"]) for case in both["cases"] if case["name"] == "0"] == [
        ("openai-chat/good", "passed"),
        ("openai-chat/bad", "failed"),
    ]
    good, bad = both["models"]
    assert (good["ok"], good["baseline"]["verdict"]) == (True, "no evidence")
    assert (bad["ok"], bad["baseline"]["verdict"]) == (False, "worse")
    assert bad["versusFirst"]["pValue"] == 1 / 32


def test_the_table_shows_text_as_text(project, serve):
    serve(echo)
    project.write(".rabbet/evals/echo.yaml", SUITE + "min-pass-rate: 0.3")
    ran = project.rabbet("eval", "echo", "--repeat", "2")
    assert ran.returncode == 0
    assert "pass rate 33.3%, 95% interval 6.1% to 79.2%" in ran.stdout
    assert "1 passed, 2 failed (1 error), 1 skipped; 2 of 6 samples passed" in ran.stdout
    assert '[bold]"x"[/]' in ran.stdout
    assert "\x1b" not in ran.stdout + ran.stderr


def test_mistakes_are_refused_before_any_model_call(project, serve):
    model = serve(echo)
    project.write(".rabbet/evals/echo.yaml", SUITE)
    project.write(".rabbet/evals/bad.yaml", SUITE + "  - {input: a, expect: {kind: bug}}")
    assert project.json("eval", "bad", status=2)["faults"][0]["line"] == 9
    for flags, message in [
        (["--baseline", "abc123"], "there is no eval"),
        (["--html", ".rabbet"], "is a directory"),
    ]:
        ran = project.rabbet("eval", "echo", *flags)
        assert (ran.returncode, message in ran.stderr) == (2, True)
    assert model.requests == []


def test_ctrl_c_keeps_what_finished(project, serve):
    model = serve(echo)
    project.write("s.yaml", "name: s\nagent: a\ncases: [{input: a}, {input: hang}, {input: c}]")
    flags = ["--concurrency", "1", "--json", "--record", "r.jsonl"]
    with project.start("eval", "s.yaml", *flags) as running:
        wait_until(lambda: len(model.requests) == 2)
        running.send_signal(signal.SIGINT)
        report = json.loads(running.communicate()[0])
    assert (running.returncode, report["interrupted"], report["ok"]) == (130, True, False)
    assert [case["name"] for case in report["cases"]] == ["a"]
    assert len(project.read("r.jsonl").splitlines()) == 1


def test_a_suite_as_pytest_tests(project, serve):
    model = serve(echo)
    project.write(".rabbet/evals/echo.yaml", SUITE)
    project.write(".rabbet/evals/lenient.yaml", SUITE + "min-pass-rate: 0.3")
    project.write(
        "test_mine.py",
        "from rabbet.evals.testing import as_tests\n"
        "test_strict, test_lenient = as_tests('echo'), as_tests('lenient')",
    )
    command = [sys.executable, "-m", "pytest", "-q", "--disable-plugin-autoload"]
    ran = subprocess.run([*command, "-k", "lenient or not broken"], capture_output=True, text=True)
    assert "1 failed, 3 passed, 2 skipped, 1 deselected, 2 xfailed" in ran.stdout
    assert len(model.requests) == 2 + 3
