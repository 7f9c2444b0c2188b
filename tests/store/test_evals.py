"""A real suite's results, on both databases."""

from rabbet import Agent, ScriptedModel, record
from rabbet.evals import Case, Suite
from rabbet.models import ModelError


def suite(*replies):
    cases = [Case("a", "yes"), Case("b\N{SNOWMAN}", "yes"), Case("c", skip="Later")]
    return Suite("s", Agent("a", model=ScriptedModel(replies)), cases, concurrency=1)


async def test_a_suite_is_stored_and_is_the_next_ones_baseline(store):
    with record(store):
        first = await suite("no\0", ModelError("down")).run()
    wrong, crashed, _ = first.cases

    results = {result.case: result for result in await store.eval_results(first.id)}
    assert results["a"].detail["output"] == "no\0"
    assert (await store.summary(results[crashed.name].run)).status == "failed"
    history = [(case.failed, case.errored, case.skipped) for case in await store.case_history("s")]
    assert history == [(1, 0, 0), (1, 1, 0), (0, 0, 1)]

    for baseline in ("last", first.id[:8], wrong.samples[0].run):
        later = await suite("yes", "yes").run(baseline=baseline, store=store.place)
        assert later.comparison.baseline == first.id
        assert later.comparison.improved == [wrong.name, crashed.name]
