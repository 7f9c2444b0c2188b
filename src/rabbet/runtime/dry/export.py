"""A real run's answers as a dry-run script, which makes the run a regression test."""

from collections.abc import Sequence
from typing import Any

from rabbet.durable.facts import NodeLeft, Resumed, VisitBegun, VisitDone
from rabbet.durable.journal import Fact
from rabbet.durable.keys import VisitKey, VisitPath
from rabbet.durable.nested import own_facts
from rabbet.flow.walk import Failed, Ok


def as_answer(outcome: Ok | Failed) -> Any:
    if isinstance(outcome, Ok):
        return outcome.value
    raised = outcome.data.get("raised")
    return {"fail": outcome.kind} | ({"raised": raised} if raised else {})


def script_of(facts: Sequence[Fact]) -> dict[str, Any]:
    attempts: dict[str, dict[str, Any]] = {}
    waits = {fact.key for fact in facts if isinstance(fact, VisitBegun) and fact.kind == "wait"}
    paths = {VisitKey.parse(fact.key).path for fact in facts if isinstance(fact, VisitDone)}
    for fact in own_facts([fact for fact in facts if fact.key not in waits]):
        if isinstance(fact, VisitDone) and not (visited := VisitKey.parse(fact.key).path).chore:
            attempts.setdefault(str(visited), {})[fact.key] = as_answer(fact.outcome)
        elif isinstance(fact, NodeLeft) and fact.output is not None and f"{fact.key}:diff" in paths:
            # A dry run has no working tree, from which to compute this value again.
            attempts[fact.key] = {fact.key: fact.output}
        elif isinstance(fact, Resumed):
            # What a resume set aside is no part of the run's result.
            for key in fact.forgotten:
                path = VisitKey.parse(key).path.removesuffix(":open")
                attempts = {
                    at: each for at, each in attempts.items() if not VisitPath(at).is_within(path)
                }
    series = {path: list(each.values()) for path, each in attempts.items()}
    return {
        path: answers if len(answers) > 1 or isinstance(answers[0], list) else answers[0]
        for path, answers in series.items()
    }
