"""The statistics of evals: a pass rate, its interval, and a test of whether two runs differ.

They all count cases and not samples, because repeats of one case are not independent evidence.
"""

import math
from collections.abc import Iterable
from fractions import Fraction

SIGNIFICANCE = 0.05
EXACT_UP_TO = 1000
"""The most changed cases for the exact test. Beyond it, the normal curve is as good and quicker."""

_Z = 1.959963984540054  # The normal quantile that leaves SIGNIFICANCE in the two tails.


def pass_rate(cases: Iterable[tuple[int, int]]) -> float | None:
    """The mean share of passes, from each case's (passes, samples). None if none has a sample."""
    # Summed exactly, so that a rate at a suite's minimum does not come out just under it.
    shares = [Fraction(passes, samples) for passes, samples in cases if samples]
    return float(sum(shares) / len(shares)) if shares else None


def wilson(rate: float, cases: int) -> tuple[float, float]:
    """The 95% Wilson score interval."""
    if not cases:
        return 0.0, 1.0
    weight = _Z * _Z / cases
    centre = (rate + weight / 2) / (1 + weight)
    half = _Z * math.sqrt((rate * (1 - rate) + weight / 4) / cases) / (1 + weight)
    return (0.0 if rate == 0 else centre - half), (1.0 if rate == 1 else centre + half)


def paired_p_value(differences: Iterable[int]) -> float:
    """The two-sided sign-flip test. Each difference is a case's passes in one run minus the other.

    If the runs are alike, each difference is as likely to have either sign. With one repeat, this
    is McNemar's exact test.
    """
    changed = [difference for difference in differences if difference]
    if len(changed) > EXACT_UP_TO:
        beyond = max(0, abs(sum(changed)) - math.gcd(*changed))  # Corrected for continuity.
        return math.erfc(beyond / math.sqrt(2 * sum(size * size for size in changed)))
    lesser_side = (sum(map(abs, changed)) - abs(sum(changed))) // 2
    # `chances[n]` is the probability that the differences with one given sign add up to n.
    chances = [1.0] + [0.0] * lesser_side
    for size in map(abs, changed):
        shifted = [0.0] * size + chances
        chances = [(left + taken) / 2 for left, taken in zip(chances, shifted, strict=False)]
    return min(1.0, 2 * sum(chances))
