"""Defines `Suite`, which checks its cases and metrics against its target and runs them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Unpack

from rabbet.blocking import block_on
from rabbet.durable.approvals import Approver, checked_approver
from rabbet.evals.cases import Case, case_problems, normalise_cases
from rabbet.evals.errors import EvalError
from rabbet.evals.metrics.metric import MetricLike, as_metric, fraction
from rabbet.evals.results import Report
from rabbet.evals.runner import EvalOptions, Evaluation
from rabbet.evals.targets import ModelChoice, Target, as_target, output_type_of
from rabbet.runtime.loading import Program


class Suite:
    """A set of cases for one agent or flow, with the metrics that grade them.

    Args:
        name: The name that groups the suite's runs in the store and the dashboard.
        target: The `Agent` or the loaded flow to test.
        cases: The cases. There must be at least one, and no two may have the same name.
        metrics: The metrics for every case, each a `Metric` or a function of the `Trial`. A case
            passes if all of them do.
        repeat: How many independent samples to take of each case.
        timeout: The seconds allowed for one case's run, and as long again for its metrics.
        min_pass_rate: The lowest pass rate, from 0 to 1, at which a report is `ok`. Without this or
            a baseline, every case must pass.
        concurrency: How many samples run at once. By default 4, or 1 on the embedded model.
        approver: A function of the `PendingCall` that approves or denies it. Without one, a call
            that needs approval is denied, unless its agent has an approver.

    Raises:
        EvalError: A case or a metric does not fit the target's types, or the cases are not as
            above.
    """

    def __init__(
        self,
        name: str,
        target: Program | Target,
        cases: Iterable[Case],
        *,
        metrics: Sequence[MetricLike] = (),
        repeat: int = 1,
        timeout: float | None = None,
        min_pass_rate: float | None = None,
        concurrency: int | None = None,
        approver: Approver | None = None,
    ) -> None:
        if timeout is not None and not timeout > 0:
            raise ValueError(f"timeout must be more than 0 seconds, not {timeout}")
        if min_pass_rate is not None:
            fraction("min_pass_rate", min_pass_rate)
        self.name = name
        self.target = as_target(target)
        self.cases = normalise_cases(list(cases), output_type_of(self.target))
        self.metrics = [as_metric(metric) for metric in metrics]
        self.repeat = repeat
        self.timeout = timeout
        self.min_pass_rate = min_pass_rate
        self.concurrency = concurrency
        self.approver = checked_approver(approver)
        if problems := list(self._problems()):
            raise EvalError("\n".join(problems))

    def _problems(self) -> Iterator[str]:
        if not self.cases:
            yield f"{self.name} has no cases: add one"
        for name, count in Counter(case.name for case in self.cases).items():
            if count > 1:
                yield f"{count} cases are named {name!r}: give each a name of its own"
        own = (as_metric(metric) for case in self.cases for metric in case.metrics)
        for metric in (*self.metrics, *own):
            yield from (f"{metric.name}: {why}" for why in metric.problems(self.target.output))
        for case in self.cases:
            for key, why in case_problems(case, self.target, self.metrics):
                yield f"the {key} of case {case.name!r}: {why}"

    async def run(self, model: ModelChoice = None, **options: Unpack[EvalOptions]) -> Report:
        """Run every case, and return the report. A case that fails or crashes does not raise.

        Args:
            model: The model for every agent under test. By default, each keeps its own.
            **options: `repeat`, `concurrency`, `baseline`, `record`, `replay`, `deps`, `tags` and
                `store`, as `EvalOptions` describes them.

        Raises:
            EvalError: The options cannot be followed, as when the baseline does not exist.
            ModelUnavailable: A model cannot be used at all, as when its key is missing.
        """
        [report] = await self.compare([model], **options)
        return report

    def run_sync(self, model: ModelChoice = None, **options: Unpack[EvalOptions]) -> Report:
        """Call `run` from code that is not async.

        Args:
            model: The model for every agent under test. By default, each keeps its own.
            **options: The same options as `run` takes.
        """
        return block_on(self.run(model, **options))

    async def compare(
        self, models: Sequence[ModelChoice], **options: Unpack[EvalOptions]
    ) -> list[Report]:
        """Run the suite on each model in turn, and return a report for each.

        Args:
            models: The models. None stands for the agents' own.
            **options: The same options as `run` takes.
        """
        return await Evaluation(self, models, options).run()

    def __repr__(self) -> str:
        return f"Suite({self.name!r})"
