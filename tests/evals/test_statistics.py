import random

import numpy as np
import pytest
from scipy import stats

from rabbet.evals.comparison import Baseline, compare
from rabbet.evals.statistics import EXACT_UP_TO, change_p_value, paired_p_value, pass_rate, wilson


@pytest.mark.parametrize("cases", [1, 2, 7, 10, 30, 1000])
def test_the_interval_is_scipys(cases):
    for passes in range(0, cases + 1, max(1, cases // 30)):
        theirs = stats.binomtest(passes, cases).proportion_ci(method="wilson")
        assert wilson(passes / cases, cases) == pytest.approx(tuple(theirs), abs=1e-12)


def test_no_cases_say_nothing():
    assert (pass_rate([]), wilson(0, 0), paired_p_value([0, 0])) == (None, (0, 1), 1)


def test_the_rate_is_exact_at_a_round_minimum():
    assert pass_rate([(1, 10)] * 10) == 0.1


@pytest.mark.parametrize(
    ("improved", "regressed"), [(1, 0), (5, 0), (0, 6), (3, 3), (9, 2), (14, 27), (530, 470)]
)
def test_with_one_repeat_the_paired_test_is_mcnemars(improved, regressed):
    theirs = stats.binomtest(improved, improved + regressed).pvalue
    assert paired_p_value([1] * improved + [0] * 5 + [-1] * regressed) == pytest.approx(theirs)


@pytest.mark.parametrize("size", [1, 3])
def test_very_many_changes_stay_close_to_the_exact_test(size):
    improved, regressed = EXACT_UP_TO + 90, EXACT_UP_TO
    theirs = stats.binomtest(improved, improved + regressed).pvalue
    ours = paired_p_value([size] * improved + [-size] * regressed)
    assert ours == pytest.approx(theirs, rel=0.002)


@pytest.mark.parametrize("seed", range(8))
def test_with_repeats_it_is_scipys_permutation_test(seed):
    draw = random.Random(seed)
    differences = [draw.randint(-3, 5) for _ in range(draw.randint(2, 11))]
    theirs = stats.permutation_test(
        [differences], np.sum, permutation_type="samples", n_resamples=np.inf
    )
    assert paired_p_value(differences) == pytest.approx(theirs.pvalue)


def _outcomes(draw, chances, repeats):
    return {
        (str(case), repeat): draw.random() < chance
        for case, chance in enumerate(chances)
        for repeat in range(repeats)
    }


def _verdicts(cases, repeats, gain=0.0, runs=1000):
    draw = random.Random(cases)
    for _ in range(runs):
        chances = [draw.betavariate(2, 1) for _ in range(cases)]
        before = _outcomes(draw, chances, repeats[0])
        after = _outcomes(draw, [chance + gain for chance in chances], repeats[1])
        yield compare(after, Baseline("", "", before)).verdict


@pytest.mark.parametrize(
    ("cases", "repeats"), [(10, (1, 1)), (30, (1, 1)), (100, (1, 1)), (30, (5, 5)), (30, (1, 5))]
)
def test_equal_variants_are_called_different_at_most_5_percent_of_the_time(cases, repeats):
    assert sum(verdict != "no evidence" for verdict in _verdicts(cases, repeats)) <= 50


@pytest.mark.parametrize(("gain", "verdict"), [(0.3, "better"), (-0.3, "worse")])
def test_a_real_difference_is_found(gain, verdict):
    assert list(_verdicts(30, (5, 5), gain, runs=100)).count(verdict) >= 90


def test_many_repeats_of_a_few_cases_are_no_evidence():
    draw = random.Random(0)
    before, after = _outcomes(draw, [1] * 3, 50), _outcomes(draw, [0] * 3, 50)
    comparison = compare(after, Baseline("", "", before))
    assert (comparison.verdict, comparison.p_value) == ("no evidence", 0.25)


@pytest.mark.parametrize(
    ("cases", "repeats", "chance"),
    [(30, (1, 10), 0.9), (30, (10, 1), 0.1), (20, (1, 3), 0.8), (15, (2, 7), 0.5)],
)
def test_unequal_repeats_raise_no_more_false_alarms(cases, repeats, chance):
    draw, alarms = random.Random(cases), 0
    for _ in range(400):
        before, after = (_outcomes(draw, [chance] * cases, each) for each in repeats)
        comparison = compare(after, Baseline("", "", before))
        alarms += comparison.verdict != "no evidence"
        assert comparison.verdict != ("worse" if comparison.after > comparison.before else "better")
    assert alarms <= 20


def test_a_lone_sample_that_mostly_passes_is_no_evidence_against_many():
    # Signs alone give p = 0.0005, though twelve lone samples would all pass 28% of the time.
    assert change_p_value([((1, 1), (9, 10))] * 12) == pytest.approx(2 * (10 / 11) ** 12)


def test_a_large_suite_with_unequal_repeats_stays_close_to_the_exact_test():
    cases = [((0, 1), (3, 3))] * 690 + [((1, 1), (2, 3))] * 1910
    assert change_p_value(cases) == pytest.approx(2 * stats.binom.sf(689, 2600, 1 / 4), rel=0.05)


def test_later_repeats_count_against_a_baseline_of_one():
    before = {(str(case), 1): case < 20 for case in range(30)}
    after = {(str(case), n): n == 1 and case < 27 for case in range(30) for n in (1, 2, 3)}
    fell, rose = compare(after, Baseline("", "", before)), compare(before, Baseline("", "", after))
    assert (fell.verdict, fell.before, fell.after) == ("worse", 2 / 3, 0.3)
    assert (rose.verdict, rose.p_value) == ("better", pytest.approx(fell.p_value))


def test_a_metric_that_breaks_on_wrong_answers_does_not_make_a_run_better():
    before = Baseline("", "", {(str(case), 1): case >= 10 for case in range(30)})
    graded = {(str(case), 1): True for case in range(10)}
    assert compare(graded, before, map(str, range(10, 30))).verdict == "no evidence"
    assert compare(graded, before, ["10"]).verdict == "better"
