import random

import numpy as np
import pytest
from scipy import stats

from rabbet.evals.comparison import Baseline, compare
from rabbet.evals.statistics import EXACT_UP_TO, paired_p_value, pass_rate, wilson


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
