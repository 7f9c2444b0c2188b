import itertools

import pytest

from rabbet import Agent, load_flow
from rabbet.evals import Case, EvalError, Suite
from rabbet.evals import metrics as m
from tests.support.server import call, error, raw, submit


@pytest.fixture
def file(tmp_path):
    return tmp_path / "replies" / "replies.jsonl"


def go_offline(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    monkeypatch.delenv("OPENAI_BASE_URL")


def outputs(report):
    return [[sample.output for sample in case.samples] for case in report.cases]


async def test_five_repeats_are_five_separate_samples(serve, file, monkeypatch):
    turns = itertools.cycle(["heads", "tails"])
    model = serve(lambda body: next(turns))
    suite = Suite("coin", Agent("tosser"), [Case("Toss", "heads")], repeat=5)
    recorded = await suite.run(record=file)
    go_offline(monkeypatch)
    replayed = await suite.run(replay=file)

    assert len(model.requests) == 5
    assert outputs(replayed) == outputs(recorded)
    assert (replayed.pass_rate, replayed.flaky, replayed.spend) == (0.6, ["Toss"], recorded.spend)
    assert (await suite.run(replay=file, repeat=6)).cases[0].samples[5].error == "run"
    assert "sk-test" not in file.read_text()


async def test_tools_failover_a_judge_and_embeddings_are_replayed(serve, file, monkeypatch):
    def stock() -> int:
        """How many there are."""
        return 3

    vectors = raw({"data": [{"embedding": [1, 0]}, {"embedding": [1, 0]}]})
    serve([error(400), call("stock"), "Three", submit({"reason": "Yes.", "score": 0.8}), vectors])
    agent = Agent("clerk", tools=[stock], failover=["openai-chat/spare"])
    metrics = [m.tools("stock"), m.judge("Right."), m.semantic(model="openai/embedder")]
    suite = Suite("s", agent, [Case("How many?", "3")], metrics=metrics)
    await suite.run(record=file)
    go_offline(monkeypatch)
    [case] = (await suite.run(replay=file)).cases
    assert (case.status, case.score) == ("passed", 0.9)


async def test_an_unrecorded_request_is_an_error_even_if_the_flow_goes_on(
    project, serve, file, monkeypatch
):
    def suite(ask):
        nodes = "- {id: one, agent: a, on-fail: continue}\n- {id: two, agent: b}"
        project.flow(nodes, keys="model: openai-chat/own", one=ask)
        return Suite("s", load_flow("main"), [Case("Go", "Done")])

    model = serve(lambda body: "Done")
    await suite("").run(record=file)
    go_offline(monkeypatch)
    assert (await suite("").run(replay=file)).ok
    [case] = (await suite(" Be brief.").run(replay=file)).cases
    assert case.errored
    assert "a request to openai-chat/own is not recorded" in case.reason
    assert len(model.requests) == 2


async def test_recording_again_replaces_only_the_cases_that_ran(serve, file):
    def suite(*inputs):
        return Suite("s", Agent("a"), map(Case, inputs), concurrency=1)

    serve(["a1", "b1", "b2"])
    await suite("a", "b").run(record=file)
    await suite("b").run(record=file)
    assert outputs(await suite("a", "b").run(replay=file)) == [["a1"], ["b2"]]


async def test_replies_are_kept_by_model_however_it_was_named(serve, file, monkeypatch):
    serve(lambda body: body["model"])
    suite = Suite("s", Agent("a"), [Case("a")])
    for name in ("one", "two"):
        monkeypatch.setenv("RABBET_MODEL", f"openai-chat/{name}")
        await suite.run(record=file)
    replayed = await suite.compare(["openai-chat/one", "openai-chat/two"], replay=file)
    assert [outputs(report) for report in replayed] == [[["one"]], [["two"]]]


async def test_a_file_that_is_no_recording_is_refused_and_left_alone(tmp_path):
    suite, cases = Suite("s", Agent("a"), [Case("a")]), tmp_path / "cases.jsonl"
    with pytest.raises(EvalError, match="make it with --record"):
        await suite.run(replay=cases)
    cases.write_text('{"input": "a"}\n')
    with pytest.raises(EvalError, match="not a recording"):
        await suite.run(record=cases)
    assert cases.read_text() == '{"input": "a"}\n'
