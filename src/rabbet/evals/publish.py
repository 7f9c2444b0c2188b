"""Publishes each result as it comes: as an event for observers, and as a row in the store."""

from typing import Any

from rabbet.evals.cases import Case
from rabbet.evals.results import Sample
from rabbet.events import EvalCompleted, Spend, observers
from rabbet.store import Store
from rabbet.store.evals import EvalResult, EvalRun
from rabbet.store.recorder import keeps_content


async def publish_result(store: Store, run: EvalRun, case: Case, sample: Sample | None) -> None:
    """Publish a finished sample, or a skipped case if `sample` is None."""
    spend = sample.spend if sample else Spend()
    errored = bool(sample and sample.error)
    shared: dict[str, Any] = {
        "eval_id": run.id,
        "case": case.name,
        "repeat": sample.repeat if sample else 1,
        "status": sample.status if sample else "skipped",
        "score": sample and sample.score,
        "reason": sample.reason if sample else case.skip,
        "tokens": spend.tokens.total,
        "cost": spend.usd,
        "duration": sample.duration if sample else 0.0,
    }
    event = EvalCompleted(
        **shared,
        run_id=sample.run if sample else run.id,
        suite=run.suite,
        model=run.model,
        pass_=bool(sample and sample.passed),
        errored=errored or None,
        cost_partial=spend.partial or None,
    )
    observers.emit(event)
    graded = sample.to_dict() if sample else {}
    detail = {"error": graded["error"]} if errored else {}
    if keeps_content():
        detail |= {"input": case.input, "expect": case.expect}
        detail |= {key: graded[key] for key in ("output", "metrics") if key in graded}
    else:
        shared["reason"] = None
    await store.add_eval_result(
        EvalResult(
            **shared, errored=errored, partial=spend.partial, run=graded.get("run"), detail=detail
        )
    )
