"""No metric passes a wrong answer, and no reader changes what a case expects."""

import sys
from decimal import Decimal
from textwrap import dedent

import pytest
from pydantic import BaseModel, Field

from rabbet import Agent, FlowFaults, ScriptedModel, workflow
from rabbet.evals import Case, EvalError, Suite, load_suite
from rabbet.evals import metrics as m
from rabbet.events import ToolCall
from rabbet.models import ModelError, submit
from rabbet.values import parse_type


class Invoice(BaseModel):
    total: Decimal = Field(serialization_alias="sum")
    code: str = "1.50"


async def passes(metric, expect, output, **more):
    return (await metric.grade(m.Trial(input="", expect=expect, output=output, **more))).passed


@pytest.mark.parametrize(
    ("expect", "answer"),
    [
        (12500000.01, 12500000.00),
        (9999999999999.99, 9999999999999.98),
        (1e-20, 0),
        (1.0, 1.0000000001),
        (2**53 + 1, float(2**53)),
        (10**400, 1.5),
        (10**30, 10**30 + 1),
        (True, 1),
        (0, False),
        (1.0, True),
        ("1", 1),
        ("x²", "x2"),
        ("", None),
        ([1, 2], [2, 1]),
        ([1], [1, 1]),
        ([], {}),
        ({}, {"a": 1}),
        ("12345678901234567.89", Decimal("12345678901234567.88")),
        (0.3, Decimal("0.30000000000000001")),
        (True, Decimal(1)),
    ],
)
async def test_different_values_are_never_equal(expect, answer):
    for metric in (m.exact(), m.exact(ignore_case=True), m.fields()):
        assert not await passes(metric, {"a": expect}, {"a": answer})
        assert not await passes(metric, {"a": [expect]}, {"a": [answer]})


@pytest.mark.parametrize(
    ("expect", "answer"),
    [(0.3, 0.1 + 0.2), (2, 2.0), (10**23, 1e23), (12.5, Decimal("12.50")), ("1e2", Decimal(100))],
)
async def test_one_value_in_two_spellings_is_equal(expect, answer):
    assert await passes(m.exact(), expect, answer)


async def test_a_condition_computes_by_the_outputs_type():
    type = parse_type({"n": "number", "net": "decimal", "at": "datetime"})
    output = {"n": 3, "net": "0.10", "at": "2031-01-31T01:00:00+02:00"}
    metric = m.condition(
        "output.n / 2 == 1.5 && output.net + expect.net == 0.3 && output.at < expect.at"
    )
    assert await passes(metric, {"net": 0.2, "at": "2031-01-31T00:00:00Z"}, output, value_type=type)


async def test_a_decimal_is_compared_by_value_and_a_text_is_not():
    invoice = Invoice(total="100.00")
    assert not await passes(m.condition("output.sum <= expect.sum"), {"sum": "20.00"}, invoice)
    assert not await passes(m.condition("expect.sum != output.sum"), {"sum": "100"}, invoice)
    assert await passes(m.condition("99.9 < output.sum"), None, invoice)
    assert not await passes(m.fields(), {"code": "1.5"}, invoice)


@pytest.mark.parametrize(
    "source", ["output.n == true", "output.flag in [1]", "output.flags == [1]", "output.word"]
)
async def test_a_condition_on_an_output_of_unknown_type_takes_only_true_for_true(source):
    output = {"n": 1, "flag": True, "flags": [True], "word": "no"}
    assert not await passes(m.condition(source), None, output)


@pytest.mark.parametrize(
    ("expect", "wrong", "right"),
    [
        ("42", ["142", "420", "-42", "is -42", "42.5", "0.42", ".42", "42,000"], ["42.", "$42.00"]),
        (234, ["1,234", "234.05"], ["1, 234", "100-234", "(234)"]),
        ("3.1", ["3.14", "13.1"], ["3.10", "v3.1, at last"]),
        (-5, ["5", "-50"], ["It is -5."]),
        ("j", ["ǰ"], ["J"]),
        (42, ["42 000", "42\u202f000", "42'000", "42e3", "1e42", "42k", "42½"], ["42 kg", "42%"]),
        (42, ["-$42", "$-42", "\u201342", "1/42", "42/7", "42,5"], ["- 42", "42,00"]),
        (2, ["1/2", "1,2", "1,20,3", "2 million"], ["1,2,3", "1/2/2026", "so\u20142"]),
        (42, ["$42B", "42M", "42 Million", "42-million", "42 mn", "42万"], ["42 m", "42mm"]),
        (42, ["42{,}000", "42\\,000", "\\frac{1}{42}", "2^{42}", "2^-42"], ["\\boxed{42}"]),
        (42, ["-**42**", "minus 42", "-USD 42", "\uff0d42", "42 1/2", "42 ½", "0x42"], ["**42**"]),
        (-42, ["minus 420"], ["minus 42", "-**42**"]),
        (100, ["5 100"], ["In 2020 100 left"]),
        (-42, ["42", "40-42", "-42e3"], ["\u221242", "-$42.00"]),
        ("$42", ["$420", "-$42", "$42.50"], ["$42.", "$42.00"]),
        ("42%", ["142%", "0.42%", "-42%"], ["(42%)"]),
        ("1,250", ["11,250", "1,2500", "1,250,000"], ["$1,250.00"]),
        (12, ["12,50 €", "12:30"], ["12 €"]),
        (1e-5, ["11e-05", "1e-050", "-1e-05", "0.000011"], ["1e-05", "1E-5", "0.00001"]),
        ("Route 6", ["Route 66"], ["Route 6, west"]),
    ],
)
async def test_an_expected_answer_is_not_found_inside_another(expect, wrong, right):
    metric = m.contains(ignore_case=True)
    assert [text for text in wrong + right if await passes(metric, expect, text)] == right


async def test_a_metrics_own_text_is_sought_as_it_is_written():
    assert not await passes(m.contains(" no "), None, "I know")
    assert await passes(m.contains(" no "), None, "no thanks")
    assert not await passes(~m.contains("4111"), None, "4111111111111111")
    assert not await passes(~m.regex("cafe\u0301"), None, "café")


async def test_a_tool_that_is_named_twice_must_be_called_twice():
    pay = ToolCall(id="1", name="pay", args={}, result="", duration=0, needs_approval=False)
    assert not await passes(m.tools("pay", "pay"), None, "", calls=(pay,))
    assert await passes(m.tools("pay", "pay"), None, "", calls=(pay, pay))


async def test_a_case_that_lacks_what_a_negated_condition_reads_is_an_error():
    agent = Agent("a", model=ScriptedModel([submit({"a": 1})]), output=dict[str, int])
    metric = ~m.condition("output.a > expect.a")
    [case] = (await Suite("s", agent, [Case("Go", {"b": 1})], metrics=[metric]).run()).cases
    assert case.errored and "`expect.a` is absent" in case.reason


@pytest.mark.parametrize(
    ("metric", "expect"),
    [(m.regex(), ""), (m.contains(), [None]), (m.contains(), " "), (m.max_time(9), float("nan"))],
)
def test_an_expectation_that_says_nothing_is_refused(metric, expect):
    with pytest.raises((EvalError, ValueError)):
        Suite("s", Agent("a"), [Case("Go", expect)], metrics=[metric])


@pytest.fixture
def cases(project):
    project.flow("- {id: x, agent: a, output: { n: integer, x: number, xs?: [number] }}")

    def load(file, text, target="flow: main"):
        project.write(f".rabbet/evals/{file}", text)
        listed = dedent(text) if file.endswith(".yaml") else f"cases: {file}"
        project.write(".rabbet/evals/s.yaml", f"name: s\n{target}\n{listed}")
        return load_suite("s").cases

    return load


def test_a_big_whole_number_keeps_its_digits(cases):
    found = cases("c.csv", "input,expect.n\na,9007199254740993.0\nb,1e23\n")
    assert [case.expect["n"] for case in found] == [9007199254740993, 10**23]


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("c.csv", "input,expect.x\na,12345678901234567.89\n"),
        ("c.csv", "input,expect.n\na,9007199254740992.5\n"),
        ("c.csv", "input,expect.xs\na,[12345678901234567.89]\n"),
        ("c.jsonl", '{"input": "a", "expect": {"x": 9007199254740993.0}}'),
        ("c.jsonl", '{"input": "a", "expect": {"n": 1}, "expect": {"x": 2}}'),
        ("s.yaml", "cases: [{input: a, expect: {xs: [12345678901234567.89]}}]"),
        ("s.yaml", "cases: [{input: a, metrics: [exact: {value: {n: 1, x: 9007199254740993.0}}]}]"),
    ],
)
def test_what_would_be_lost_in_reading_is_a_fault(cases, file, text):
    with pytest.raises(FlowFaults, match=r"more digits than a float|has two values"):
        cases(file, text)


def test_null_for_an_optional_field_expects_no_value(cases):
    [case] = cases("c.jsonl", '{"input": "a", "expect.xs": null, "expect.n": null}')
    assert case.expect == {"xs": None}


async def test_numbers_that_are_sought_in_text_keep_their_spelling(cases):
    text = "cases: [{input: a, expect: [3.10, 007], metrics: [contains, contains: 3.10]}]"
    [case] = cases("s.yaml", text, "agent: a")
    assert case.expect == ["3.10", "007"] and not await passes(case.metrics[1], None, "3.14")


def test_a_limit_does_not_hide_a_case_that_expects_nothing(cases, caplog):
    cases("c.csv", "input,expect.n\na,1\nb,\n", "flow: main\nmetrics: [max-tokens: 90]")
    assert "pass on any answer" in caplog.text


class Yes(BaseModel):
    reason: str = ""


class No(Yes):
    pass


class Unsure(BaseModel):
    reason: str = ""
    doubt: str | None = None


class Votes(BaseModel):
    by_seat: dict[int, list[Yes | No]]


async def rate(output, answer, expect, *metrics):
    agent = Agent("a", model=ScriptedModel([submit(answer)]), output=output)
    report = await Suite("s", agent, [Case("Go", expect)], metrics=metrics).run()
    assert not report.cases[0].errored
    return report.pass_rate


@pytest.mark.parametrize("metrics", [[], [m.exact()], [m.fields()], [lambda t: t.data == t.expect]])
async def test_the_wrong_class_of_a_union_fails(metrics):
    assert await rate(Yes | No, No(), Yes(), *metrics) == 0
    assert await rate(Yes | No, No(), No(), *metrics) == 1
    assert await rate(Yes | Unsure, Unsure(), Yes(), *metrics) == 0


async def test_a_class_counts_wherever_it_is_expected():
    answer = {"by_seat": {"1": [{"type": "No"}]}}
    assert await rate(Votes, answer, Votes(by_seat={1: [Yes()]})) == 0
    assert await rate(Votes, answer, Votes(by_seat={1: [No()]})) == 1
    assert [await rate(Yes | No, No(), None, m.exact(each())) for each in (Yes, No)] == [0, 1]
    assert [await rate(Yes | No, No(), {"type": each}) for each in ("Yes", "No")] == [0, 1]
    assert await rate(Yes | No, No(), {"reason": ""}, m.exact()) == 0
    assert await rate(Yes | Unsure, Unsure(doubt="?"), {"reason": "", "doubt": "?"}, m.exact()) == 1


async def test_the_class_of_a_workflows_output_counts():
    @workflow
    async def vote(motion: str) -> Yes | No:
        return No()

    report = await Suite("s", vote, [Case("a", Yes()), Case("b", No())]).run()
    assert [case.status for case in report.cases] == ["failed", "passed"]


async def test_a_set_has_no_order():
    class Labels(BaseModel):
        words: set[str]
        prices: frozenset[Decimal] = frozenset()

    letters = list("hgfedcba")
    answer = Labels(words=letters, prices=["1.50", "10"])
    assert await passes(m.exact(), {"words": letters, "prices": [10, "1.5"]}, answer)
    assert not await passes(m.fields(), {"words": [*letters[1:], "a"]}, answer)
    assert m.Trial(input="", output=answer).data["words"] == sorted(letters)


async def test_a_failovers_answer_is_not_credited_to_the_model_under_test():
    down = ScriptedModel(lambda request: ModelError("It is down."), name="test/down")
    spare = ScriptedModel(lambda request: "Paris", name="test/spare")
    suite = Suite("s", Agent("a", model=down, failover=[spare]), [Case("France", "Paris")])
    named, as_it_is = await suite.compare([down, None])
    assert (named.model, named.pass_rate) == ("test/down", 0) and "down" in named.cases[0].reason
    assert (as_it_is.model, as_it_is.pass_rate) == ("test/down (failover: test/spare)", 1)


@pytest.mark.parametrize("source", ["capital_cases", ".capital_cases"])
def test_a_suite_imports_its_neighbours(project, monkeypatch, source):
    monkeypatch.setattr(sys, "path", list(sys.path))
    if source.startswith("."):
        project.write("capital_checks/__init__.py", "")
    project.write("capital_checks/capital_cases.py", "INPUT = 'Peru'")
    head = f"from rabbet import Agent, evals\nfrom {source} import INPUT\n"
    project.write(
        "capital_checks/s.py", head + "suite = evals.Suite('s', Agent('a'), [evals.Case(INPUT)])"
    )
    assert load_suite("capital_checks/s.py").cases[0].input == "Peru"
