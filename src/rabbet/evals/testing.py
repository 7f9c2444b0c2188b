"""Runs a suite as pytest tests: one for each case, and one for the suite as a whole."""

import copy
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Unpack

import pytest

from rabbet.evals.files.lookup import load_suite
from rabbet.evals.reports.junit import failure_text
from rabbet.evals.results import Report
from rabbet.evals.runner import EvalOptions
from rabbet.evals.suite import Suite
from rabbet.evals.targets import ModelChoice

WHOLE_SUITE = "(suite)"


def as_tests(
    suite: Suite | str | Path, model: ModelChoice = None, **options: Unpack[EvalOptions]
) -> Callable[..., None]:
    """Make a pytest test of a suite. Assign the result to a name that starts with `test_`.

    The cases that pytest selects run together, once. With a minimum pass rate or a baseline, a
    failed case is `xfail`, and a last test applies that rule.

    Args:
        suite: A `Suite`, or a name or path for `load_suite`.
        model: The model for every agent under test. By default, each keeps its own.
        **options: The same options as `Suite.run` takes.
    """
    loaded = suite if isinstance(suite, Suite) else load_suite(suite)
    is_gated = loaded.min_pass_rate is not None or options.get("baseline") is not None
    names = [case.name for case in loaded.cases]

    @cache
    def report(session: pytest.Session) -> Report:
        selected = {
            item.callspec.params["case"]
            for item in session.items
            if isinstance(item, pytest.Function) and item.function is test
        }
        part = copy.copy(loaded)
        part.cases = [case for case in loaded.cases if not selected.isdisjoint((case.name, None))]
        return part.run_sync(model, **options)

    @pytest.mark.parametrize("case", [*names, *[pytest.param(None, id=WHOLE_SUITE)] * is_gated])
    def test(case: str | None, request: pytest.FixtureRequest) -> None:
        whole = report(request.session)
        if case is None:
            if whole.shortfall:
                pytest.fail(whole.shortfall, pytrace=False)
            return
        result = next(each for each in whole.cases if each.name == case)
        if result.skip:
            pytest.skip(result.skip)
        if result.status == "failed" and is_gated:
            pytest.xfail(result.reason or "")
        if result.status == "failed":
            pytest.fail(failure_text(result), pytrace=False)

    return test
