"""`/compare`: two runs side by side, with what changed in their prompts, outputs and cost."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct
from starlette.exceptions import HTTPException
from starlette.requests import Request

from rabbet.dashboard import query
from rabbet.dashboard.cards import flow_of
from rabbet.dashboard.differences import differences
from rabbet.dashboard.site import Context, Routes, page
from rabbet.dashboard.transcript import models_that_answered, turns_of
from rabbet.durable.walk import Failed
from rabbet.events import Spend
from rabbet.flow.nodes import CheckedFlow
from rabbet.store import Store, Trace, TurnTrace
from rabbet.tools import SUBMIT_TOOL
from rabbet.values.display import as_text, dollars

PAGE, CHOICES = 20, 50
_WHOLE_RUN = ""

routes = Routes()


class Side(Struct, frozen=True):
    """What one run did at one visit: its texts, by their headings."""

    texts: dict[str, str]
    spend: Spend
    is_reused: bool = False


@routes.get("/compare")
@page("two_runs.html")
async def compare(request: Request, store: Store) -> Context:
    """Without `a`, it offers the other runs of `b`'s program."""
    first, second = query.text(request, "a"), query.text(request, "b")
    if not second:
        raise HTTPException(400, "Name the runs to compare, as in /compare?a=RUN&b=RUN.")
    b = await store.trace(await store.find(second))
    if not first:
        alike = await store.runs(name=b.summary.name, limit=CHOICES + 1)
        return {"a": None, "b": b.summary, "others": [r for r in alike if r.run != b.summary.run]}
    a = await store.trace(await store.find(first))
    before, after = dict(_sides(a)), dict(_sides(b))
    pairs = [(path, before.get(path), after.get(path)) for path in before | after]
    changed = [(path, x, y) for path, x, y in pairs if not (x and y and x.texts == y.texts)]
    skip = query.whole(request, "skip") or 0
    return {
        "a": a.summary,
        "b": b.summary,
        "models": [", ".join(models_that_answered(turns_of(each))) for each in (a, b)],
        "changed": [(*each, _changes(*each[1:])) for each in changed[skip : skip + PAGE]],
        "cost_change": _cost_change(a.summary.spend, b.summary.spend),
        "count": len(changed),
        "same": sum(bool(path and x and y and x.texts == y.texts) for path, x, y in pairs),
        "reused": [[x.reused.saved for x in each.by_path.values() if x.reused] for each in (a, b)],
        "skip": skip,
        "size": PAGE,
    }


def _cost_change(before: Spend, after: Spend) -> str:
    if before.partial or after.partial:
        return "unknown"
    change = round(after.usd - before.usd, 9)
    return f"{'+' if change > 0 else '−'}{dollars(abs(change))}" if change else "none"


def _changes(before: Side | None, after: Side | None) -> list[tuple[str, Any]]:
    old, new = before.texts if before else {}, after.texts if after else {}
    return [
        (name, differences(old.get(name, ""), new.get(name, "")))
        for name in old | new
        if old.get(name) != new.get(name)
    ]


def _sides(trace: Trace) -> Iterator[tuple[str, Side]]:
    run, flow = trace.summary, flow_of(trace.launched.snapshot) if trace.launched else None
    own = _of_turns([trace.turn], flow) if trace.turn else {}
    ends = {"Output": trace.output, "Error": run.error and run.error.message}
    if run.kind == "agent" and not trace.turn:  # Its one visit has the same output.
        del ends["Output"]
    yield _WHOLE_RUN, Side(_texts({"Input": trace.input, **own, "Prompt": None, **ends}), run.spend)
    for path, visit in trace.by_path.items():
        if not (visit.attempts or visit.outcome):
            continue
        parts = {"Arguments": visit.detail.get("args"), **_of_turns(visit.turns, flow)}
        if isinstance(outcome := visit.outcome, Failed):
            parts["Error"] = outcome.message
        elif outcome:
            parts["Output"] = outcome.value
        yield path, Side(_texts(parts), visit.spend, visit.reused is not None)


def _of_turns(turns: list[TurnTrace], flow: CheckedFlow | None) -> dict[str, Any]:
    def instructions(turn: TurnTrace) -> str:
        spec = flow.agents.get(turn.agent) if flow else None
        return turn.instructions or (spec.system_prompt if spec else "")

    calls = (call for turn in turns for step in turn.steps for call in step.tool_calls)
    return {
        "Model": ", ".join(models_that_answered(turns)),
        "Instructions": "\n\n".join(dict.fromkeys(map(instructions, turns))),
        "Prompt": "\n\n".join(prompt for turn in turns for prompt in turn.prompts),
        "Tool calls": "\n\n".join(
            f"{call.name} {as_text(call.args)}\n→ {as_text(call.result)}"
            for call in calls
            if call.name != SUBMIT_TOOL
        ),
    }


def _texts(parts: dict[str, Any]) -> dict[str, str]:
    return {name: as_text(part) for name, part in parts.items() if part not in (None, "")}
