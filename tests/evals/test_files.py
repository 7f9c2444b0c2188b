import random
from textwrap import dedent

import pytest

from rabbet import FlowFaults
from rabbet.evals import load_suite
from rabbet.evals.files.case_reader import MAX_TABLE_BYTES
from tests.support.needs import PROJECT
from tests.support.server import submit

OUTPUT = "{ kind: bug | other, urgent: boolean, hours: number, n?: integer, tags?: [string] }"
CLEAN = (
    "name,input,expect.kind,expect.urgent,expect.hours,skip\n"
    'one,"Café, ""down""; help\nnow",bug,true,1.5,\n'
    "two,Thanks,other,false,,later\n"
)
CASES = [
    ("one", 'Café, "down"; help\nnow', {"kind": "bug", "urgent": True, "hours": 1.5}, None),
    ("two", "Thanks", {"kind": "other", "urgent": False}, "later"),
]


def delimited(mark):
    return CLEAN.replace("é,", "é@").replace(",", mark).replace("@", ",")


@pytest.fixture
def suite(project):
    project.flow(f"- {{id: sort, agent: a, reads: [input], output: {OUTPUT}}}")

    def load(text):
        project.write(".rabbet/evals/s.yaml", dedent(text))
        return load_suite("s")

    return load


@pytest.fixture
def table(project, suite):
    def load(data, file="my cases.csv", target="flow: main"):
        path = project.write(f".rabbet/evals/{file}", "")
        path.write_bytes(data.encode() if isinstance(data, str) else data)
        cases = suite(f"name: s\n{target}\ncases: {file}").cases
        return [(case.name, case.input, case.expect, case.skip) for case in cases]

    return load


def faults(load, *arguments):
    with pytest.raises(FlowFaults) as refusal:
        load(*arguments)
    return refusal.value.faults


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        delimited(";").replace("1.5", "1,5"),
        "sep=;\n" + delimited(";"),
        delimited("\t"),
        delimited(" , "),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        CLEAN.replace("skip\n", "skip\n\n,,,,,\n  \n") + "\n\n",
        CLEAN.replace("name,input,expect.kind,", " Name , INPUT,Expect . Kind,"),
        'Input for the 5" screen,,\nExported, today\n\n' + CLEAN,
        "Input\n" + CLEAN,
        "input.csv;;;\n" + delimited(";"),
        "Tickets, input, and labels\n" + CLEAN,
        CLEAN.replace("true", "TRUE").replace("false", "No").replace("bug", "Bug"),
        CLEAN.replace("skip\n", "skip,Notes,,\n").replace("later\n", "later,ask Sam,,\n"),
        CLEAN.replace("1.5,\n", "1.5,FALSE\n"),
        CLEAN.replace("1.5,\n", "1.5\n"),
    ],
)
def test_a_table_as_a_spreadsheet_saves_it(table, saved):
    assert table(saved) == CASES


def test_json_lines(table):
    saved = (
        '\ufeff{"Name": "one", "input": "Café, \\"down\\"; help\\nnow", "skip": null, '
        '"expect": {"kind": "bug", "urgent": true, "hours": 1.5}}\r\n\r\n'
        '{"name": "two", "input": "Thanks", "expect.kind": "other", "expect.urgent": false, '
        '"skip": "later"} '
    )
    assert table(saved, "cases.jsonl") == CASES


def test_cells_are_read_as_their_columns_type(project, table):
    project.flow("- {id: x, agent: a}", name="typed", input="{ zip: string, due_in: integer }")
    [(_, input, expect, _)] = table(
        "input.zip,Input.Due In,expect\n007,3.0,1.50", "t.csv", "flow: typed"
    )
    assert (input, expect) == ({"zip": "007", "due_in": 3}, "1.50")
    assert table('input,expect.tags\nx,"[""a""]"')[0][2] == {"tags": ["a"]}
    assert table("input\nHello, you; there")[0][1] == "Hello, you; there"
    assert table("input\n" + "x" * 200_000)[0][1] == "x" * 200_000


@pytest.mark.parametrize(
    ("saved", "line", "message"),
    [
        ("", 1, "names an `input` column"),
        ("question,answer\na,b", 1, "such as `input,expect.kind`"),
        ("input,expect\na,bug", 2, "a column `expect.kind`"),
        ("input,expect.kind\n", 1, "has no cases"),
        ("input,expected\na,b", 1, "did you mean `expect`"),
        ("input,answer\na,b", 1, "nothing would be checked"),
        ("Title\ninput,expect.knid\na,bug", 2, "did you mean `kind`"),
        ("input,expect.kind,Expect.Kind\na,bug,bug", 1, "give the same value"),
        ("input,expect,expect.kind\na,,bug", 1, "give the same value"),
        ("input,expect.kind\nHello, you,bug", 2, "more cells than the header"),
        ('input,expect.kind\n"a,bug\n"b",bug', 2, "does not close its cell"),
        ('input,expect.kind\n"a\nb",bug\n,bug', 4, "has no `input`"),
        ("input,expect.kind\na,feature", 2, '"feature"'),
        ("input,expect.urgent\na,maybe", 2, "write true or false"),
        ('input,expect.hours\na,"1,234"', 2, "write 1234 or 1.2340"),
        ("input;expect.hours\na;1.234", 2, "thousands or decimals"),
        ("input,expect.n\na,1.000", 2, "thousands or decimals"),
        ("input,expect.hours\na,nan", 2, "is not a number"),
        ("input,expect.tags\na,b", 2, "is not JSON"),
        ("name,input\nx,a\nx,b", 3, "line 2 has this name too"),
        ("input\nCafé".encode("cp1252"), 3, "CSV UTF-8"),
    ],
)
def test_a_bad_table_names_the_line_and_the_cause(table, saved, line, message):
    [fault] = faults(table, saved)
    assert message in fault.message
    assert fault.line == line


@pytest.mark.parametrize(
    ("cell", "number"),
    [
        ("1.234", 1.234),
        ("0,125", 0.125),
        ("1,250.75", 1250.75),
        ("1.250,75", 1250.75),
        ("1\N{NO-BREAK SPACE}400", 1400),
        ("1,234,567", 1234567),
        ("\N{MINUS SIGN}2.5E-1", -0.25),
    ],
)
def test_numbers_that_can_mean_only_one_thing(table, cell, number):
    assert table(f'input,expect.hours\na,"{cell}"')[0][2] == {"hours": number}


def test_a_table_over_the_limit_is_not_read(project, suite):
    with project.write(".rabbet/evals/big.csv", "").open("w") as file:
        file.truncate(MAX_TABLE_BYTES + 1)
    [fault] = faults(suite, "name: s\nflow: main\ncases: big.csv")
    assert "larger than 32 MB" in fault.message


@pytest.mark.parametrize(
    ("file", "sample"),
    [("f.csv", CLEAN), ("f.jsonl", '{"input": "a", "expect": {"n": 1}, "skip": 0}\n' * 2)],
)
def test_a_mangled_table_gives_cases_or_faults(table, file, sample):
    pieces = [*',;\t|"\n\r .{}[]:\\\x00\x1f\ufeff²', "input", "expect.", "1e999", "9" * 400, "null"]
    draw, results = random.Random(6), set()
    for _ in range(150):
        text = sample
        for _ in range(draw.randint(1, 4)):
            at = draw.randrange(len(text) + 1)
            text = text[:at] + draw.choice(["", *pieces]) + text[at + draw.choice([0, 0, 1, 9]) :]
        try:
            results.add(bool(table(text, file)))
        except FlowFaults as refusal:
            results.add("faults" if refusal.faults else "nothing")
    assert results == {True, "faults"}


def test_all_faults_come_at_once_with_their_lines(suite):
    text = """\
        name: s
        flow: main
        repeat: 0
        min-pass-rate: 80
        timeuot: 5s
        cases:
          - {input: {a: 1}}
          - {input: a, expect: {knid: bug}}
          - {inptu: a}
          - {expect: {kind: bug}}
          - just text
          - {input: a, metrics: [exatc, {regex: "("}, judge, {condition: output.kind == "bgu"}]}
          - {input: a, metrics: [{python: "no.py:f"}, {any: []}, {judge: {criteria: x, modle: y}}]}
          - {input: a, expect: {hours: .nan}}
          - {input: 3, skip: being rewritten}
    """
    assert [(fault.line, fault.code) for fault in faults(suite, text)] == [
        (3, "key-type"),
        (4, "key-type"),
        (5, "unknown-key"),
        (7, "input-mismatch"),
        (8, "expect-mismatch"),
        (9, "unknown-key"),
        (10, "missing-key"),
        (11, "key-type"),
        (12, "unknown-metric"),
        (12, "metric-invalid"),
        (12, "missing-key"),
        (12, "metric-invalid"),
        (13, "metric-invalid"),
        (13, "metric-invalid"),
        (13, "unknown-key"),
        (14, "key-type"),
    ]


@pytest.mark.parametrize(
    ("text", "code", "line"),
    [
        ("", "not-a-suite", 1),
        ("name: s\nname: t", "yaml-syntax", 2),
        ("name: s\ncases: [{input: a}]", "missing-key", 1),
        ("name: s\nflow: main\nagent: a\ncases: [{input: a}]", "twin-keys", 3),
        ("name: s\nflow: mian\ncases: [{input: a}]", "unknown-flow", 2),
        ("name: s\nagent: nobody\ncases: [{input: a}]", "unknown-agent", 2),
        ("name: s\nagent: a\ncases: []", "key-type", 3),
        ("name: s\nagent: a\ncases: gone.csv", "broken-table", 3),
        ("name: s\nagent: a\ncases: book.xlsx", "broken-table", 3),
    ],
)
def test_one_mistake_is_one_fault(suite, text, code, line):
    [fault] = faults(suite, text)
    assert (fault.code, fault.line, fault.file.endswith("s.yaml")) == (code, line, True)


def test_a_bare_number_is_expected_as_it_is_written(suite):
    [case] = suite("name: s\nagent: a\ncases: [{name: 007, input: v, expect: 3.10}]").cases
    assert (case.name, case.expect) == ("007", "3.10")


def test_a_bare_number_is_no_text_input(suite):
    [fault] = faults(suite, "name: s\nagent: a\ncases: [{input: 42}]")
    assert fault.message.endswith("put it in quotes")


def test_a_case_that_checks_nothing_among_others_that_do_is_named(table, caplog):
    table("input\na\nb")
    table("input,expect.kind,skip\na,bug\nb,,later")
    assert caplog.text == ""
    table("input,expect.kind\na,bug\nExported on Monday")
    assert "pass on any answer: `Exported on Monday`" in caplog.text


async def test_each_metric_can_be_written_in_yaml(project, suite, serve):
    project.write(".rabbet/evals/checks.py", "def brief(trial):\n    return 0.6")
    answer = {"kind": "bug", "urgent": True, "hours": 2}
    serve([submit(answer), submit({"reason": "Right.", "score": 1})])
    text = """
        name: s
        flow: main
        metrics:
          - fields: [kind]
          - exact: {value: {kind: bug, urgent: true, hours: 2}}
          - contains: {value: BUG, ignore-case: true}
          - any: [{regex: nothing}, {condition: output.hours < 3}]
          - not: {tools: [refund]}
          - all: [{max-tokens: 15}, {max-time: 1h}]
          - judge: It is right
          - python: {function: "checks.py:brief", threshold: 0.6}
        cases:
          - {input: a, expect: {kind: bug, urgent: false}, metrics: [{max-tokens: 14}]}
    """
    [case] = (await suite(text).run()).cases
    assert [grade.passed for _, grade in case.samples[0].grades] == [True] * 8 + [False]
    assert case.score == 0.8


@pytest.mark.parametrize("path", ["other/evals/s.yml", "other/evals/slow/s.yml", "other/s.yml"])
def test_a_suite_by_path_finds_its_target_in_its_own_root(project, path):
    project.write("other/agents/a.md", "---\nname: a\ndescription: x\nmodel: openai/own\n---\nGo.")
    project.write(path, "name: s\nagent: a\ncases: [{input: a}]")
    assert load_suite(path).target.models(None) == ["openai/own"]


def test_a_suite_in_python(project):
    head = "from rabbet import Agent\nfrom rabbet.evals import Case, Suite\n"
    project.write("evals/mine.py", head + "suite = Suite('mine', Agent('a'), [Case('x')])")
    assert load_suite("mine").name == "mine"
    project.write("evals/mine.py", head + "suite = Suite('mine', Agent('a'), [Case(3)])")
    [fault] = faults(load_suite, "mine")
    assert "mine.py failed at line 3" in fault.message


def test_the_shipped_suite_covers_each_kind_of_ticket(project):
    cases = load_suite("triage").cases
    assert len(cases) == 30
    assert {case.expect["kind"] for case in cases} == {"bug", "billing", "other"}
    assert "did you mean `triage`" in faults(load_suite, "traige")[0].message


async def test_the_manuals_suites_run(project, serve):
    def answer(body):
        wanted = body["tools"][0]["function"]["parameters"]["required"] if "tools" in body else []
        said = {"kind": "bug", "urgent": True, "reply": "Sorry", "reason": "Fine", "score": 1}
        return submit({key: said[key] for key in wanted}) if wanted else "Paris or Lima"

    serve(answer)
    manual = (PROJECT / "docs/evals.md").read_text()
    for language, file in (("yaml", "tickets.yaml"), ("python", "capitals.py")):
        path = project.write(file, manual.split(f"```{language}\n")[1].split("```")[0])
        assert (await load_suite(path).run()).pass_rate == 1
