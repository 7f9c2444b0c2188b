"""Stored runs, as text and as JSON."""

import time
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from textwrap import indent
from typing import Any

from rabbet.agent.turn import shown_arguments
from rabbet.cli.interrupts import until_interrupted
from rabbet.cli.render.output import seconds, spent
from rabbet.durable.call_results import result_text
from rabbet.durable.calls import CallState
from rabbet.durable.result import wait_dict
from rabbet.events import ToolCall
from rabbet.flow.walk import Failed, Ok
from rabbet.store import RunSummary, open_store
from rabbet.store.views.asides import Aside
from rabbet.store.views.timeline import Timeline
from rabbet.store.views.trace import Attempt, Trace, VisitTrace
from rabbet.store.views.turns import TurnTrace
from rabbet.values.display import as_text, brief, counted, dollars

_LONGEST_SHOWN = 2000


def read_trace(run: str) -> Trace:
    store = open_store()
    return until_interrupted(store.trace(until_interrupted(store.find(run))))


def runs_table(runs: Sequence[RunSummary]) -> str:
    rows = [("RUN", "NAME", "STATUS", "STARTED", "TIME", "TOKENS", "COST", "INPUT")]
    rows += (
        (
            run.run,
            brief(run.name, 30),
            run.status,
            _clock(run.started),
            "" if run.duration is None else seconds(run.duration),
            f"{run.spend.tokens.total:,}",
            "unknown" if run.spend.cost is None else dollars(run.spend.cost, run.spend.partial),
            brief(run.input, 40),
        )
        for run in runs
    )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _clock(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(moment))


def trace_text(trace: Trace, *, whole: bool) -> str:
    from rabbet.cli.render.outcome import waiting_text  # Late, since it loads the whole runtime.

    summary = trace.summary
    lines = [f"run {summary.run}: {summary.name}, {summary.status}"]
    if trace.failed_visits:
        lines[0] += f", but {counted(trace.failed_visits, 'visit')} failed"
    took = "" if summary.duration is None else f"{seconds(summary.duration)}, "
    lines.append(f"{_clock(summary.started)}, {took}{spent(summary.spend)}")
    if summary.conversation:
        lines.append(f"conversation: {brief(summary.conversation)}")
    lines += (f"tag: {brief(name)}={brief(value)}" for name, value in summary.tags.items())
    if error := summary.error:
        lines.append(
            f"{error.kind}{f' at {summary.path}' if summary.path else ''}: {error.message}"
        )
    lines += (waiting_text(summary.run, each.wait) for each in trace.waits)
    lines += ["", _said("input", trace.input, whole), ""]
    timeline = Timeline(trace)
    lines += (line for visit in trace.visits for line in _tree(visit, timeline))
    if trace.turn:
        lines += _transcript(trace.turn, whole)
    for visit in (
        inner for outer in trace.visits for inner in outer.walk() if inner.attempts or inner.outcome
    ):
        lines += ["", f"--- {visit.path}"]
        lines += (line for attempt in visit.attempts for line in _attempt(attempt, whole))
        for id in visit.answers:
            answer = visit.answer_in_words(id)
            lines.append(_said(f"answer to the {visit.waits[id].kind}", answer, whole))
        if visit.kind != "agent":
            lines += (_said(name, value, whole) for name, value in visit.detail.items())
            if visit.attempts and (decided := visit.attempts[-1].decided) and decided.args:
                lines.append(_said("approved with", decided.args, whole))
            if isinstance(visit.outcome, Ok) and visit.outcome.value is not None:
                lines.append(_said("gave", visit.outcome.value, whole))
    if trace.output is not None:
        lines += ["", _said("output", trace.output, whole=True)]
    return "\n".join(lines)


def _tree(visit: VisitTrace, timeline: Timeline, depth: int = 0) -> Iterator[str]:
    figures = [visit.kind, "reused" if visit.reused else visit.status]
    if visit.ended is not None:
        figures.append(seconds(timeline.bar(visit.started, visit.ended).duration))
    if visit.spend.tokens.total:
        figures.append(spent(visit.spend))
    failure = f"  {brief(f'{visit.error.kind}: {visit.error.message}')}" if visit.error else ""
    args = f"  {brief(result_text(visit.detail['args']), 60)}" if visit.kind == "step" else ""
    yield f"{'  ' * depth}{visit.path}  ({', '.join(figures)}){args}{failure}"
    for child in visit.children:
        yield from _tree(child, timeline, depth + 1)


def _attempt(attempt: Attempt, whole: bool) -> Iterator[str]:
    for turn in attempt.turns:
        yield from _transcript(turn, whole)
    if (part := attempt.blocked) and isinstance(attempt.outcome, Failed):
        yield _said(f"blocked {part}", attempt.outcome.message, whole)


def _transcript(turn: TurnTrace, whole: bool) -> Iterator[str]:
    for agent, prompt in zip(turn.prompted, turn.prompts, strict=True):
        yield _said(f"to {agent}", prompt, whole)
    yield from (_said("lost attempt", lost.reason, whole) for lost in turn.lost)
    yield from (_aside(each, whole) for each in turn.asides_after(0))
    has_changed_hands = any(each.kind == "handoff" for each in turn.asides)
    for step, exchange in zip_longest(turn.steps, turn.exchanges[: len(turn.steps)]):
        who = f"{turn.agent_of(step)} on " if has_changed_hands else ""
        yield f"step {step.iteration}: {who}{step.model}, {step.tokens.total:,} tokens"
        if step.text:
            yield indent(_said("says", step.text, whole), "  ")
        for index, call in enumerate(step.tool_calls):
            args = shown_arguments(exchange.calls[index]) if exchange else call.args
            yield indent(_said(f"calls {call.name}", result_text(args), whole), "  ")
            state = exchange.states[index] if exchange else None
            yield from (indent(line, "    ") for line in _call_outcome(call, state, whole))
        yield from (_aside(each, whole) for each in turn.asides_after(step.iteration))
    for delegate in turn.delegates:
        yield from (indent(line, "    ") for line in _transcript(delegate, whole))
    if turn.ending and (error := turn.ending.error) and error.kind == "blocked":
        yield _said(f"blocked {turn.blocked}", error.message, whole)


def _aside(aside: Aside, whole: bool) -> str:
    used = f" ({aside.model}, {spent(aside.spend)})" if aside.spend else ""
    match aside.kind:
        case "handoff":
            return f"handed off to {aside.agent}"
        case "summary":
            return _said(f"summary{used}", aside.text or "(none was written)", whole)
        case "cleared":
            return "old tool results were cleared"
        case "middleware":
            return f"a middleware asked a model{used}"
        case "changed":
            return _said("a middleware changed the answer to", aside.text, whole)


def _call_outcome(call: ToolCall, state: CallState | None, whole: bool) -> Iterator[str]:
    if state and state.decided and state.decided.approved:
        changed = state.decided.args is not None
        yield _said("approved with", result_text(call.args), whole) if changed else "approved"
    if state and state.decided and not state.decided.approved:
        yield _said("denied", state.decided.reason, whole) if state.decided.reason else "denied"
    elif state and not state.ended:
        yield "started, and has no result" if state.is_open else "not run so far"
    else:
        yield _said("error" if call.is_error else "result", result_text(call.result), whole)


def _said(label: str, value: Any, whole: bool) -> str:
    text = as_text(value)
    if not whole and len(text) > _LONGEST_SHOWN:
        text = f"{text[:_LONGEST_SHOWN]}… (cut; --visit or --json shows all)"
    return (
        f"{label}:\n{indent(text, '  | ', lambda _: True)}" if "\n" in text else f"{label}: {text}"
    )


def trace_dict(trace: Trace) -> dict[str, Any]:
    return trace.summary.to_dict() | {
        "ok": trace.summary.status == "done",
        "input": trace.input,
        **({} if trace.output is None else {"output": trace.output}),
        **({"failedVisits": trace.failed_visits} if trace.failed_visits else {}),
        "waiting": [wait_dict(each.wait) for each in trace.waits],
        "visits": [_visit_dict(visit) for visit in trace.visits],
        **({"turn": _turn_dict(trace.turn)} if trace.turn else {}),
    }


def _visit_dict(visit: VisitTrace) -> dict[str, Any]:
    return {
        "visit": visit.path,
        "kind": visit.kind,
        "status": visit.status,
        "started": visit.started,
        "ended": visit.ended,
        "reused": visit.reused is not None,
        **({"output": visit.outcome.value} if isinstance(visit.outcome, Ok) else {}),
        **({"error": visit.error.to_dict()} if visit.error else {}),
        **({"blocked": part} if visit.attempts and (part := visit.attempts[-1].blocked) else {}),
        "tokens": visit.spend.tokens.to_dict(),
        "cost": visit.spend.cost,
        "detail": visit.detail,
        "turns": [_turn_dict(turn) for turn in visit.turns],
        "visits": [_visit_dict(child) for child in visit.children],
    }


def _aside_dict(aside: Aside) -> dict[str, Any]:
    spend = aside.spend
    return {
        "kind": aside.kind,
        "afterStep": aside.after,
        "agent": aside.agent,
        **({"model": aside.model} if aside.model else {}),
        **({"text": aside.text} if aside.text and aside.kind != "handoff" else {}),
        **({"tokens": spend.tokens.to_dict(), "cost": spend.cost} if spend else {}),
    }


def _turn_dict(turn: TurnTrace) -> dict[str, Any]:
    return {
        "agent": turn.agent,
        "prompts": turn.prompts,
        "steps": [
            step.to_dict() | {"text": step.text, "agent": turn.agent_of(step)}
            for step in turn.steps
        ],
        "asides": [_aside_dict(aside) for aside in turn.asides],
        "delegates": [_turn_dict(delegate) for delegate in turn.delegates],
    }
