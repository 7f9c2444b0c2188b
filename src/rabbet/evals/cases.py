"""A case, its name, and what can be known to be wrong with it before a model is called."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct

from rabbet.arguments import MAX_INPUT_BYTES
from rabbet.evals.matching import comparable, text_of
from rabbet.evals.metrics.metric import Metric, MetricLike, as_metric
from rabbet.evals.metrics.output import as_expected
from rabbet.evals.targets import Target
from rabbet.values import as_json, mismatch
from rabbet.values.types import StringType

NAME_LENGTH = 60


class Case(Struct, frozen=True):
    input: Any
    expect: Any = None
    name: str = ""
    """What pairs it with the same case in a baseline. By default, made from the input."""
    skip: str | None = None
    """Why it is not run."""
    metrics: Sequence[MetricLike] = ()
    """Besides the suite's."""


def settled(cases: Sequence[Case]) -> list[Case]:
    """Each with JSON data and a name. Names do not change when other cases come and go."""
    taken = Counter(case.name for case in cases)
    done = []
    for case in cases:
        input = as_json(case.input)
        name = case.name or _name_for(text_of(input), taken)
        skip = str(case.skip) if case.skip else None
        done.append(Case(input, as_json(case.expect), as_json(str(name)), skip, case.metrics))
    return done


def _name_for(input: str, taken: Counter[str]) -> str:
    name = " ".join(comparable(input).split()) or "(empty)"
    if len(name) > NAME_LENGTH:
        name = f"{name[: NAME_LENGTH - 8]}… {hashlib.sha256(name.encode()).hexdigest()[:6]}"
    taken[name] += 1
    return name if taken[name] == 1 else _name_for(f"{name} ({taken[name]})", taken)


def metrics_for(case: Case, shared: Sequence[Metric]) -> list[Metric]:
    """An `expect` that no metric reads is never ignored: it has its plain meaning."""
    metrics = [*shared, *map(as_metric, case.metrics)]
    if case.expect is not None and not any(metric.reads_expect for metric in metrics):
        return [as_expected(), *metrics]
    return metrics


def case_problems(
    case: Case, target: Target, shared: Sequence[Metric]
) -> Iterator[tuple[str, str]]:
    """Each with the key that it is about. A skipped case may be as wrong as it likes."""
    if case.skip:
        return
    if why := mismatch(case.input, target.input):
        is_bare = isinstance(case.input, int | float) and isinstance(target.input, StringType)
        cure = "; put it in quotes" if is_bare else ""
        yield "input", f"{target.name} does not take this input: {why}{cure}"
    elif len(text_of(case.input).encode(errors="replace")) > MAX_INPUT_BYTES:
        yield "input", f"the input is over the limit of {MAX_INPUT_BYTES:,} bytes"
    whys = (
        why
        for metric in metrics_for(case, shared)
        for why in metric.expect_problems(case.expect, target.output)
    )
    yield from (("expect", why) for why in dict.fromkeys(whys))
