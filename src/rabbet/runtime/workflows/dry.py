"""A workflow's dry run: its real code, with a script or made-up values in place of its calls."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from rabbet.durable.keys import VisitPath
from rabbet.durable.questions import checked_answer, labels
from rabbet.durable.report import RunReporter
from rabbet.durable.result import concluded
from rabbet.durable.walk import Failed, Ok
from rabbet.flow.faults import FlowFaults, Place
from rabbet.runtime.dry.run import DryRun, Rehearsed
from rabbet.runtime.dry.script import read_answers
from rabbet.runtime.workflows import codec
from rabbet.runtime.workflows.exceptions import describe
from rabbet.runtime.workflows.visits import (
    AskRequest,
    FlowRequest,
    PromptRequest,
    Request,
    StepRequest,
    TimerRequest,
)
from rabbet.runtime.workflows.walk import FunctionWalk
from rabbet.values import example, mismatch, value_type_of
from rabbet.values.classes import exact_type
from rabbet.values.types import TEXT

MOST_VISITS = 10_000


class _Script:
    """A key is a call's name or its exact path. A list has one answer for each call."""

    def __init__(self, written: Mapping[str, Any] | str | Path) -> None:
        if isinstance(written, Mapping):
            written = {key: _with_exceptions_as_data(answer) for key, answer in written.items()}
        self.answers, self._places = read_answers(written)
        self._order = {key: position for position, key in enumerate(self.answers)}
        self._taken: Counter[str] = Counter()

    def key_for(self, visit: Request) -> str | None:
        name = VisitPath(visit.path).address
        # An exported path holds a digest of the arguments, which differs if they hold the time.
        alike = (key for key in self.answers if VisitPath(key).address == name)
        for key in (visit.path, name, *alike):
            answer = self.answers.get(key, [])
            if self._taken[key] < (
                len(answer) if isinstance(answer, list) else key != name or 2**62
            ):
                return key
        return None

    def next_of(self, visits: list[Request]) -> tuple[Request, str] | None:
        """Exact paths are answered in the order written, so that a race ends as it did."""
        exact = [(self._order[v.path], v) for v in visits if v.path in self._order]
        ordered = [visit for _, visit in sorted(exact, key=lambda each: each[0])]
        for visit in ordered or visits:
            if key := self.key_for(visit):
                return visit, key
        return None

    def unused(self) -> list[str]:
        return [key for key in self.answers if not self._taken[key]]

    def take(self, visit: Request, key: str) -> Ok | Failed:
        answer = self.answers[key]
        answer = answer[self._taken[key]] if isinstance(answer, list) else answer
        self._taken[key] += 1
        try:
            return _failure(answer) or Ok(_checked(visit, answer))
        except ValueError as error:
            place = self._places.get(key) or Place("script", at=key)
            why = f"this is no answer for `{visit.name}`: {error}"
            raise FlowFaults([place.fault("answer-off-schema", why)]) from None


def dry_run(
    walk: FunctionWalk, name: str, input: Any, written: Mapping[str, Any] | str | Path | None
) -> DryRun:
    script = None if written is None else _Script(written)
    report, visits = RunReporter(name, (walk.run,)), list[Rehearsed]()
    report.started(input, resumed=False)
    unscripted = None
    try:
        while len(visits) < MOST_VISITS:
            for change in walk.take_changes():
                report.tell(change)
            if walk.result:
                break
            if (chosen := _next(list(walk.pending.values()), script)) is None:
                unscripted = next(iter(walk.pending.values())).path
                break
            visit, outcome = chosen
            at = visit.due if isinstance(visit, TimerRequest) else walk.now
            prompt = visit.job.message.text if isinstance(visit, PromptRequest) else None
            visits.append(Rehearsed(visit.path, visit.kind, prompt, outcome))
            walk.feed(visit.key, replace(outcome, data=outcome.data | {"at": at}))
        fields = concluded(walk.result) if walk.result else {"status": "failed"}
    finally:
        walk.close()
    notes: tuple[str, ...] = (
        () if walk.result or unscripted else (f"It had not ended after {MOST_VISITS:,} calls.",)
    )
    if script and (unused := script.unused()):
        notes += (f"No call took the script's answer for {', '.join(unused)}.",)
    run = DryRun(id=walk.run, visits=tuple(visits), unscripted=unscripted, notes=notes, **fields)
    report.ended(run)
    return run


def _next(pending: list[Request], script: _Script | None) -> tuple[Request, Ok | Failed] | None:
    """Calls take no time, so a time limit passes only if the script says so."""
    calls = [visit for visit in pending if not isinstance(visit, TimerRequest)]
    if script and (found := script.next_of(pending)):
        return found[0], script.take(*found)
    if calls and not script:
        return calls[0], _made_up(calls[0])
    timers = [visit for visit in pending if isinstance(visit, TimerRequest)]
    timers = [timer for timer in timers if timer.name == "sleep" or not calls]
    return (min(timers, key=lambda timer: timer.due), Ok()) if timers else None


def _with_exceptions_as_data(answer: Any) -> Any:
    if isinstance(answer, type) and issubclass(answer, Exception):
        return {"raise": codec.name_of_class(answer)}
    if isinstance(answer, Exception):
        return {"fail": "raised", "raised": describe(answer)}
    return list(map(_with_exceptions_as_data, answer)) if isinstance(answer, list) else answer


def _failure(answer: Any) -> Failed | None:
    """`{ fail: KIND }`, or `{ raise: ValueError, message: TEXT }`."""
    if not isinstance(answer, dict):
        return None
    if "raise" in answer and answer.keys() <= {"raise", "message"}:
        name, text = str(answer["raise"]), str(answer.get("message", "the script says so"))
        classes = [name] if ":" in name else [f"builtins:{name}", f"__main__:{name}"]
        if not any(codec.class_named(each, Exception) for each in classes):
            raise ValueError(f"no exception class is named {name}")
        raised = {"classes": classes, "text": text, "summary": f"{name}: {text}", "args": [text]}
        return Failed("raised", raised["summary"], data={"raised": raised})  # type: ignore[arg-type]
    if "fail" in answer and answer.keys() <= {"fail", "raised"}:
        data = {"raised": answer["raised"]} if "raised" in answer else {}
        return Failed(answer["fail"], "the script says so", data=data)
    return None


def _checked(visit: Request, answer: Any) -> Any:
    match visit:
        case StepRequest():
            codec.decode(answer, visit.function.returns)
        case AskRequest():
            return checked_answer(visit.question, answer)
        case PromptRequest() | FlowRequest() if (type := _type_of(visit)) is not None:
            if wrong := mismatch(answer, type):
                raise ValueError(wrong)
    return answer


def _type_of(visit: PromptRequest | FlowRequest) -> Any:
    if isinstance(visit, FlowRequest):
        return visit.flow.checked.output
    return TEXT if visit.agent.output is None else visit.agent.output


def _made_up(visit: Request) -> Ok | Failed:
    if isinstance(visit, AskRequest):
        return Ok(visit.question.confirm or [*labels(visit.question), "an answer"][0])
    if isinstance(visit, StepRequest):
        wanted = visit.function.returns
    else:
        assert isinstance(visit, PromptRequest | FlowRequest)
        wanted = _type_of(visit)
    if wanted in (Any, None, type(None)):
        return Ok()
    # The first has no dates or decimals, and the second is what is written and not what is read.
    for find_type in (value_type_of, exact_type):
        with suppress(TypeError, ValueError):
            if (flow_type := find_type(wanted)) is not None:
                return Ok(_checked(visit, example(flow_type)))
    why = f"no value can be made up for {visit.name}: answer it in a script"
    return Failed("schema", why, data={"is_fatal": True})
