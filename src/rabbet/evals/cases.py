"""Defines a test case, names it, and finds its mistakes before any model is called."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct

from rabbet.arguments import MAX_INPUT_BYTES
from rabbet.evals.matching import text_of, why_no_date
from rabbet.evals.metrics.metric import Metric, MetricLike, as_metric
from rabbet.evals.metrics.output import as_expected, exact
from rabbet.evals.targets import Target, exact_output_of
from rabbet.evals.typed_data import plain_data
from rabbet.tables.text import comparable
from rabbet.values import as_json
from rabbet.values.files import input_mismatch
from rabbet.values.types import StringType

NAME_LENGTH = 60


class Case(Struct, frozen=True):
    """One input to test the target with, and what is expected of the output.

    Attributes:
        input: What the agent or flow is given.
        expect: The expected output. Unless a metric reads it, the output must have equal text, or
            equal values in the fields that are given.
        name: The name that pairs it with the same case in a baseline. By default it is made from
            the input.
        skip: A reason not to run the case.
        metrics: Metrics for this case alone, which apply in addition to the suite's.
    """

    input: Any
    expect: Any = None
    name: str = ""
    skip: str | None = None
    metrics: Sequence[MetricLike] = ()


def normalise_cases(cases: Sequence[Case], output_type: Any = None) -> list[Case]:
    """Convert the cases' values to JSON data, and name those that have no name.

    A name comes from the case's input, so it stays the same when other cases are added or removed.
    """
    taken = Counter(case.name for case in cases)
    done = []
    for case in cases:
        input, expect = plain_data(case.input), plain_data(case.expect, output_type)
        name = case.name or _name_for(text_of(input), taken)
        skip = str(case.skip) if case.skip else None
        done.append(Case(input, expect, as_json(str(name)), skip, case.metrics))
    return done


def _name_for(input: str, taken: Counter[str]) -> str:
    name = " ".join(comparable(input).split()) or "(empty)"
    if len(name) > NAME_LENGTH:
        name = f"{name[: NAME_LENGTH - 8]}… {hashlib.sha256(name.encode()).hexdigest()[:6]}"
    taken[name] += 1
    return name if taken[name] == 1 else _name_for(f"{name} ({taken[name]})", taken)


def metrics_for(case: Case, shared: Sequence[Metric]) -> list[Metric]:
    """The metrics that grade a case: the suite's, which are `shared`, and then its own.

    If none of them reads the case's `expect`, a plain comparison is added so that it is not
    ignored.
    """
    metrics = [*shared, *map(as_metric, case.metrics)]
    if case.expect is not None and not any(metric.reads_expect for metric in metrics):
        return [as_expected(), *metrics]
    return metrics


def case_problems(
    case: Case, target: Target, shared: Sequence[Metric]
) -> Iterator[tuple[str, str]]:
    """Yield each mistake in a case as (key, message). A skipped case is not checked."""
    if case.skip:
        return
    if why := input_mismatch(case.input, target.input):
        is_bare = isinstance(case.input, int | float) and isinstance(target.input, StringType)
        cure = "; put it in quotes" if is_bare else ""
        yield "input", f"{target.name} does not take this input: {why}{cure}"
    elif len(text_of(case.input).encode(errors="replace")) > MAX_INPUT_BYTES:
        yield "input", f"the input is over the limit of {MAX_INPUT_BYTES:,} bytes"
    metrics = metrics_for(case, shared)
    whys = [why for each in metrics for why in each.expect_problems(case.expect, target.output)]
    if not whys and any(isinstance(m, exact) and m.reads_expect for m in metrics):
        whys += filter(None, [why_no_date(case.expect, exact_output_of(target))])
    yield from (("expect", why) for why in dict.fromkeys(whys))
