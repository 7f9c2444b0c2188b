"""A real run's answers as a dry-run script, which makes the run a regression test."""

from collections.abc import Sequence
from typing import Any

from rabbet.durable.journal import Fact
from rabbet.flow.survey import is_within
from rabbet.flow.walk import Failed, Ok
from rabbet.flow.walk.keys import is_a_nodes, path_of
from rabbet.store.facts import Resumed, VisitDone


def as_answer(outcome: Ok | Failed) -> Any:
    return outcome.value if isinstance(outcome, Ok) else {"fail": outcome.kind}


def script_of(facts: Sequence[Fact]) -> dict[str, Any]:
    attempts: dict[str, dict[str, Any]] = {}
    for fact in facts:
        if isinstance(fact, VisitDone) and is_a_nodes(fact.key):
            attempts.setdefault(path_of(fact.key), {})[fact.key] = as_answer(fact.outcome)
        elif isinstance(fact, Resumed):
            # What a resume set aside is no part of the run's result.
            for key in fact.forgotten:
                path = path_of(key).removesuffix(":open")
                attempts = {at: each for at, each in attempts.items() if not is_within(at, path)}
    series = {path: list(each.values()) for path, each in attempts.items()}
    return {
        path: answers if len(answers) > 1 or isinstance(answers[0], list) else answers[0]
        for path, answers in series.items()
    }
