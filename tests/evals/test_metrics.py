import json
from dataclasses import dataclass

import pytest

from rabbet import Agent, ScriptedModel
from rabbet.evals import Case, EvalError, Grade, Suite
from rabbet.evals import metrics as m
from rabbet.models import ModelError, call, set_price, submit
from tests.support import server
from tests.support.llama import cached_model


@dataclass
class Order:
    item: str
    count: int
    note: str | None = None


def stock(item: str) -> int:
    """How many are in stock."""
    return 3


def refund(item: str) -> str:
    """Pay it back."""
    return "done"


async def graded(replies, *metrics, expect=None, output=None, name="model"):
    model = ScriptedModel(replies if isinstance(replies, list) else [replies], name)
    agent = Agent("clerk", model=model, output=output, tools=[stock, refund])
    report = await Suite("s", agent, [Case("Go", expect)], metrics=metrics).run()
    return report.cases[0]


@pytest.mark.parametrize(
    ("metric", "expect", "answer", "passes"),
    [
        (None, "Café", " Cafe\u0301\n", True),
        (None, "a\nb", "a\r\nb", True),
        (None, "Paris", "paris", False),
        (None, "Paris", "Paris, France", False),
        (m.exact(ignore_case=True), "STRASSE", "straße", True),
        (m.exact("yes"), None, "no", False),
        (m.contains(), "Paris", "It is Paris.", True),
        (m.contains(["a", "z"]), None, "abc", False),
        (m.regex(r"^\d+$"), None, "42\n", True),
        (m.regex(), "^no", "I said no", False),
        (~m.contains("sorry"), None, "Done", True),
        (m.contains("x") | m.contains("y"), None, "y", True),
        (m.contains("x") & m.contains("y"), None, "y", False),
        (m.max_tokens(100), "Paris", "Rome", False),
        (m.max_tokens(3), None, "one two", True),
        (m.max_tokens(2), None, "one two", False),
        (m.max_time(0), None, "quick", False),
        (m.max_time(1000), None, "quick", True),
    ],
)
async def test_metrics_over_text(metric, expect, answer, passes):
    case = await graded(answer, *filter(None, [metric]), expect=expect)
    assert (case.status == "passed", case.errored, case.score) == (passes, False, None)
    assert bool(case.reason) != passes


@pytest.mark.parametrize(
    ("metric", "expect", "passes"),
    [
        (None, {"count": 2.0}, True),
        (None, {"count": 2, "note": None}, True),
        (None, {"count": 2, "item": "ink"}, False),
        (None, Order("pen", 2), True),
        (m.exact(), {"item": "pen", "count": 2}, True),
        (m.exact(), {"item": "pen", "count": 2, "note": "x"}, False),
        (m.fields("count"), {"count": 2, "item": "ink"}, True),
        (m.condition('output.count > 1 && output.item == "pen"'), None, True),
        (m.condition("output.count >= expect.count"), {"count": 3}, False),
        (lambda trial: trial.output == Order("pen", 2), None, True),
    ],
)
async def test_metrics_over_a_typed_output(metric, expect, passes):
    answer = submit({"item": "pen", "count": 2})
    case = await graded(answer, *filter(None, [metric]), expect=expect, output=Order)
    assert (case.status == "passed", case.errored) == (passes, False)


@pytest.mark.parametrize(
    ("metric", "reason"),
    [
        (m.tools("stock", "refund", in_order=True, only=True), None),
        (m.tools("refund", "stock"), None),
        (m.tools("refund", "stock", in_order=True), "the calls came as stock, refund"),
        (m.tools("search"), "search was not called"),
        (m.tools(never=["refund"]), "refund was called"),
        (m.tools("stock", only=True), "refund was called"),
    ],
)
async def test_which_tools_were_called(metric, reason):
    case = await graded([call("stock", item="a"), call("refund", item="a"), "Done"], metric)
    assert case.reason.startswith(reason) if reason else case.status == "passed"


async def test_a_limit_in_dollars_needs_a_price():
    set_price("scripted/dear", input=1e6, output=1e6)
    assert (await graded("a b", m.max_usd(3), name="dear")).status == "passed"
    assert (await graded("a b", m.max_usd(2), name="dear")).reason == "$3 is over the limit of $2"
    unknown = await graded("a b", m.max_usd(3))
    assert unknown.errored
    assert "price is unknown" in unknown.reason


async def _half(trial):
    return 0.5


@pytest.mark.parametrize(
    ("function", "label", "score"),
    [
        (lambda trial: True, "passed", None),
        (lambda trial: False, "failed", None),
        (_half, "passed", 0.5),
        (m.function(_half, threshold=0.6), "failed", 0.5),
        (lambda trial: Grade(False, "No.", 0.25), "failed", 0.25),
        (lambda trial: None, "error", None),
        (lambda trial: "False", "error", None),
        (lambda trial: float("nan"), "error", None),
        (lambda trial: 7, "error", None),
        (lambda trial: 1 / 0, "error", None),
        (~m.function(lambda trial: 1 / 0), "error", None),
    ],
)
async def test_any_function_is_a_metric(function, label, score):
    case = await graded("Hello", function)
    assert (case.label, case.score) == (label, score)


async def test_the_judge_submits_a_score_and_its_tokens_count(serve):
    set_price("openai-chat/judge", input=1000, output=1000)
    judged = serve(
        [
            server.submit({"reason": "Curt.", "score": 7}),
            server.submit({"reason": "Curt.", "score": 0.4}),
        ]
    )
    judge = m.judge("It is polite.", model="openai-chat/judge")
    case = await graded("Go away", judge, m.max_tokens(3), expect="Goodbye")

    assert (case.label, case.score) == ("failed", 0.4)
    assert case.reason == "scored 0.40, under 0.7: Curt."
    assert (case.spend.tokens.total, case.spend.usd) == (3 + 2 * 15, pytest.approx(0.03))
    system, asked = (message["content"] for message in judged.requests[0]["messages"])
    assert "It is polite." in system
    assert json.loads(asked) == {"input": "Go", "answer": "Go away", "reference": "Goodbye"}


async def test_a_judge_that_does_not_submit_is_an_error_and_is_paid_for(serve):
    serve(lambda body: '{"reason": "Fine.", "score": 1}')
    case = await graded("Hello", m.judge("It is polite."), _half)
    assert (case.label, case.score) == ("error", None)
    assert "the metric judge failed: schema" in case.reason
    assert case.spend.tokens.total >= 2 + 15


async def test_a_failed_check_spares_the_judge_after_it():
    judge = ScriptedModel([ModelError("down")])
    case = await graded("Hello", m.contains("x") & m.judge("Good.", model=judge))
    assert (case.label, judge.requests) == ("failed", [])


async def test_semantic_match_on_a_providers_embeddings(serve):
    vectors = [{"index": 0, "embedding": [3, 4]}, {"index": 1, "embedding": [4, 3]}]
    embedder = serve([server.raw({"data": vectors, "usage": {"prompt_tokens": 8}})])
    case = await graded("Hi", m.semantic(model="openai/embedder"), expect="Hello")
    assert (case.status, case.score, case.spend.tokens.total) == ("passed", 0.96, 2 + 8)
    assert embedder.requests[0]["input"] == ["Hi", "Hello"]


async def test_semantic_match_on_the_local_sentence_model():
    cached_model("sentence-transformers/all-MiniLM-L6-v2", "embedding")
    expect = "Your refund has been sent."
    alike = await graded("We have sent you the refund.", m.semantic(), expect=expect)
    unlike = await graded("Penguins live in Antarctica.", m.semantic(), expect=expect)
    assert (alike.label, unlike.label) == ("passed", "failed")


@pytest.mark.parametrize(
    ("metric", "expect", "output", "message"),
    [
        (None, {"cuont": 1}, Order, "did you mean count"),
        (None, {"count": "2"}, Order, "count: expected an integer"),
        (None, {"count": 1}, None, "untyped text"),
        (m.exact(), None, None, "give the case an `expect`"),
        (m.exact(), {"count": 1}, Order, "item"),
        (m.fields("cuont"), {"count": 1}, Order, "did you mean `count`"),
        (m.fields("item"), {"count": 1}, Order, "nothing to compare"),
        (m.contains(""), None, None, "needs text"),
        (m.regex("("), None, None, "no regular expression"),
        (m.condition("output.cuont > 1"), None, Order, "did you mean `count`"),
        (~m.condition("output.count > 1"), None, None, "untyped text"),
    ],
)
def test_a_suite_is_checked_against_its_targets_types(metric, expect, output, message):
    with pytest.raises(EvalError, match=message):
        Suite(
            "s", Agent("a", output=output), [Case("Go", expect)], metrics=[*filter(None, [metric])]
        )
