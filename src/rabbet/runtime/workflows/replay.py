"""Bringing a workflow back to where its journal ends, or finding that its code no longer fits."""

from collections.abc import Sequence

import msgspec

from rabbet.durable.facts import Resumed, Retried, VisitBegun, VisitDone
from rabbet.durable.journal import Fact
from rabbet.durable.keys import VisitKey
from rabbet.durable.walk import HALTS, Failed
from rabbet.errors import Refused
from rabbet.runtime.workflows.walk import FunctionWalk
from rabbet.values.display import brief

_MOST_NAMED = 3


class Diverged(Refused):
    """A workflow's code no longer makes the calls that its journal holds. Nothing was run."""

    kind = "diverged"


def replay(walk: FunctionWalk, facts: Sequence[Fact]) -> FunctionWalk:
    """`facts` are the walk's own. Raises `Diverged`, and has then closed the walk."""
    resumes = (fact for fact in facts if isinstance(fact, Resumed | Retried))
    forgotten = {key for fact in resumes for key in fact.forgotten}
    begun: dict[str, VisitBegun] = {}
    for fact in facts:
        if isinstance(fact, VisitBegun):
            begun[fact.key] = fact
        elif isinstance(fact, VisitDone):
            if isinstance(fact.outcome, Failed) and fact.outcome.kind in HALTS:
                continue  # It was only held up, and goes on where it was.
            if fact.key not in walk.pending:
                raise _diverged(walk, fact.key, begun)
            begun.pop(fact.key, None)
            (walk.try_again if fact.key in forgotten else walk.feed)(fact.key, fact.outcome)
            walk.take_changes()
    # A call that began may have taken effect, so the code may not now make another in its place.
    for key in begun:
        if key not in walk.pending and key not in walk.withdrawn:
            raise _diverged(walk, key, begun)
    if len(facts) > 1:
        walk.restate()
    return walk


def _diverged(walk: FunctionWalk, key: str, begun: dict[str, VisitBegun]) -> Diverged:
    recorded = _call(key, begun[key].detail if key in begun else {})
    visits = sorted(walk.pending.values(), key=lambda visit: visit.key in begun)
    asked = [
        _call(visit.key, visit.detail) + (f" at {visit.line}" if visit.line else "")
        for visit in visits[:_MOST_NAMED]
    ]
    if walk.result is None:
        instead = f"asks for {', '.join(asked)}"
        if any(each.startswith(recorded) for each in asked):
            instead += " (of another file, object or closure, or with values of other classes)"
    else:
        instead = f"fails ({walk.result.error.message})" if walk.result.error else "returns"
    walk.close()
    return Diverged(
        f"run {walk.run} has diverged: its journal has {recorded}, where the code now {instead}. "
        "The code was edited, or it depends on the clock, on chance or on outside state. Nothing "
        f"was run. Put the code back and resume, or use `rabbet rerun {walk.run}`, which reuses "
        "every call that is unchanged and makes the others again, even one that has taken effect."
    )


def _call(key: str, detail: dict[str, object]) -> str:
    name = VisitKey.parse(key).path.address.rpartition("/")[2]
    shown = detail.get("args", {k: v for k, v in detail.items() if k not in ("agent", "flow")})
    assert isinstance(shown, dict)
    args = ", ".join(f"{k}={msgspec.json.encode(value).decode()}" for k, value in shown.items())
    return f"{name}({brief(args, 200)})" if args or "agent" not in detail else f"{key} (a prompt)"
