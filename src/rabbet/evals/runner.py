"""Runs a suite: takes its samples concurrently, publishes each, and builds the reports."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, Protocol, TypedDict

from msgspec.structs import replace

from rabbet.arguments import check_options
from rabbet.durable.approvals import Approver
from rabbet.durable.options import checked_tags
from rabbet.evals.baseline import find_baseline, last_baseline
from rabbet.evals.cases import Case, metrics_for
from rabbet.evals.comparison import Baseline, compare
from rabbet.evals.errors import EvalError
from rabbet.evals.metrics import Metric
from rabbet.evals.publish import publish_result
from rabbet.evals.results import CaseResult, Report, Sample
from rabbet.evals.sampling import take_sample
from rabbet.evals.targets import ModelChoice, Target, failover_of
from rabbet.events import new_run_id
from rabbet.models import name_of, resolve_model
from rabbet.models.replay import Cassette, Take
from rabbet.models.resolve import without_failover
from rabbet.store import open_store
from rabbet.store.evals import EvalRun
from rabbet.store.recorder import current_recorder

CONCURRENCY = 4


class EvalOptions(TypedDict, total=False):
    """The options of `Suite.run` and `Suite.compare`.

    Attributes:
        repeat: How many samples to take of each case, in place of the suite's `repeat`.
        concurrency: How many samples run at once, in place of the suite's `concurrency`.
        baseline: An earlier eval to compare with: its `Report`, its id, the path of its JSON
            report, or `"last"`.
        record: A file in which to save the models' replies.
        replay: A file from which to take every reply, so that no model is called.
        deps: What the tools and steps need. A function is called for each sample, with
            `tags` and `{"case": name}`.
        tags: The tags of every sample's run, for an agent with a `Memory` or a `TagBudget`.
        store: Where to store the results. By default it is the store that `record()` writes to, if
            that is on, and otherwise the usual one.
    """

    repeat: int | None
    concurrency: int | None
    baseline: str | Path | Report | None
    record: str | Path | None
    replay: str | Path | None
    store: str | Path | None
    deps: Any
    tags: Mapping[str, str] | None


class SuiteDefinition(Protocol):
    """What the runner reads of a `Suite`, whose module imports this one."""

    name: str
    target: Target
    cases: list[Case]
    metrics: list[Metric]
    repeat: int
    timeout: float | None
    min_pass_rate: float | None
    approver: Approver | None
    concurrency: int | None


class Evaluation:
    """One run of a suite, on one model or on several in turn.

    If `run` is cancelled, `reports` still has the results that were finished.
    """

    def __init__(
        self, suite: SuiteDefinition, models: Sequence[ModelChoice], options: EvalOptions
    ) -> None:
        check_options(options, EvalOptions)
        self.reports: list[Report] = []
        self._suite = suite
        self._models = models
        self._repeat = _count("repeat", options.get("repeat"), suite.repeat) or 1
        self._concurrency = _count("concurrency", options.get("concurrency"), suite.concurrency)
        self._baseline = options.get("baseline")
        self._cassette = _cassette(options)
        recorder = current_recorder()
        self._place = options.get("store") or (recorder.store.place if recorder else None)
        self._deps = options.get("deps")
        self._tags = checked_tags(options.get("tags") or {})
        self._store = open_store(self._place)
        self._cases = [case for case in suite.cases if not case.skip]

    @property
    def events(self) -> int:
        """How many `agent.eval.completed` events the run will emit."""
        skipped = len(self._suite.cases) - len(self._cases)
        return len(self._models) * (len(self._cases) * self._repeat + skipped)

    async def run(self) -> list[Report]:
        baselines = [await self._find_baseline(model) for model in self._models]
        await self._check()
        try:
            for model, baseline in zip(self._models, baselines, strict=True):
                await self._run_on(model, baseline)
        finally:
            self._save_recording()
        return self.reports

    async def _find_baseline(self, model: ModelChoice) -> Baseline | None:
        given, suite = self._baseline, self._suite
        if given is None:
            return None
        if isinstance(given, Report):
            found = given.as_baseline()
        elif given == "last":
            # One model is compared with the latest run on any model. When there are several,
            # each is compared with its own latest run.
            own = self._label(model) if len(self._models) > 1 else None
            found = await last_baseline(suite.name, self._store, own)
        else:
            found = await find_baseline(given, self._label(model), self._store)
        if {name for name, _ in found.outcomes}.isdisjoint(case.name for case in self._cases):
            raise EvalError(
                f"the baseline {found.id or given} has no graded case that {suite.name} has: cases "
                "are paired by name, so name an earlier run of this suite"
            )
        return found

    async def _check(self) -> None:
        """Raise what would fail every case, such as a missing key, before anything is spent."""
        shared = self._suite.metrics
        with self._take():
            for model in self._models if self._cases else ():
                with without_failover(model):
                    await self._suite.target.check(self._cases[0].input, model)
            for metric in dict.fromkeys(m for c in self._cases for m in metrics_for(c, shared)):
                await metric.prepare()
        self._save_recording()

    async def _run_on(self, model: ModelChoice, baseline: Baseline | None) -> None:
        suite = self._suite
        with self._take():
            for each in suite.target.models(model) if self._cases else ():
                if prepare := getattr(resolve_model(each), "prepare", None):
                    await prepare()  # So that a download is not timed as part of the first case.
        run = EvalRun(
            id=new_run_id(),
            suite=suite.name,
            model=self._label(model),
            target=suite.target.name,
            repeat=self._repeat,
            started=time.time(),
        )
        samples: dict[str, list[Sample]] = {case.name: [] for case in suite.cases}
        interrupted = True
        try:
            await self._store.begin_eval(run)
            for case in suite.cases:
                if case.skip:
                    await publish_result(self._store, run, case, None)
            await self._sample_all(run, model, samples)
            interrupted = False
        finally:
            self.reports.append(self._report(run, samples, interrupted, baseline))
            await self._store.end_eval(run.id, interrupted=interrupted)

    async def _sample_all(
        self, run: EvalRun, model: ModelChoice, samples: dict[str, list[Sample]]
    ) -> None:
        async def work(jobs: Iterator[tuple[Case, int]]) -> None:
            for case, repeat in jobs:
                sample = await self._sample(case, repeat, model)
                samples[case.name].append(sample)
                await publish_result(self._store, run, case, sample)

        # Every case runs once before any is repeated, so an interrupted run covers the most cases.
        jobs = ((case, repeat) for repeat in range(1, self._repeat + 1) for case in self._cases)
        # The embedded model serves one request at a time, and queueing would count as case time.
        at_once = self._concurrency or (1 if run.model.startswith("local/") else CONCURRENCY)
        try:
            async with asyncio.TaskGroup() as workers:
                for _ in range(min(at_once, self.events)):
                    workers.create_task(work(jobs))
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None

    async def _sample(self, case: Case, repeat: int, model: ModelChoice) -> Sample:
        suite = self._suite
        with self._take(suite.name, self._names(model), case.name, str(repeat)) as take:
            sample = await take_sample(
                case,
                repeat,
                target=suite.target,
                model=model,
                metrics=metrics_for(case, suite.metrics),
                timeout=suite.timeout,
                store=self._place,
                deps=self._deps,
                tags=self._tags,
                approver=suite.approver,
            )
        if take and take.missed:
            return replace(sample, passed=False, error="run", reason=take.missed)
        return sample

    def _report(
        self,
        run: EvalRun,
        samples: dict[str, list[Sample]],
        interrupted: bool,
        baseline: Baseline | None,
    ) -> Report:
        cases = [
            CaseResult(
                name=case.name,
                input=case.input,
                expect=case.expect,
                skip=case.skip,
                samples=sorted(samples[case.name], key=lambda sample: sample.repeat),
            )
            for case in self._suite.cases
            if case.skip or samples[case.name]
        ]
        report = Report(
            id=run.id,
            suite=run.suite,
            target=run.target,
            model=run.model,
            repeat=run.repeat,
            cases=cases,
            duration=(time.time() - run.started) * 1000,
            interrupted=interrupted,
            min_pass_rate=self._suite.min_pass_rate,
        )
        comparison = baseline and compare(report.outcomes, baseline, report.ungraded)
        return replace(report, comparison=comparison)

    def _label(self, model: ModelChoice) -> str:
        """Who gets the credit. A model that is named for the eval never fails over."""
        others = "" if model else ", ".join(failover_of(self._suite.target))
        return self._names(model) + (f" (failover: {others})" if others else "")

    def _names(self, model: ModelChoice) -> str:
        return ", ".join(map(name_of, self._suite.target.models(model)))

    def _take(self, *label: str) -> AbstractContextManager[Take | None]:
        """A context that records or replays model replies under this label, if asked to."""
        return self._cassette.take(*label) if self._cassette else nullcontext()

    def _save_recording(self) -> None:
        if self._cassette and self._cassette.recording:
            self._cassette.save()


def _count(name: str, given: int | None, otherwise: int | None) -> int | None:
    count = otherwise if given is None else given
    if count is not None and count < 1:
        raise EvalError(f"{name} must be 1 or more, not {count}")
    return count


def _cassette(options: EvalOptions) -> Cassette | None:
    record, replay = options.get("record"), options.get("replay")
    if record and replay:
        raise EvalError("replies cannot be recorded and replayed at once: choose one")
    if replay and not Path(replay).exists():
        raise EvalError(f"there is no recording {replay}: make it with --record")
    try:
        return Cassette(path, recording=bool(record)) if (path := record or replay) else None
    except ValueError as error:
        raise EvalError(str(error)) from None
