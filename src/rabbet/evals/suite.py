"""`Suite`: cases, a target and metrics, checked against each other."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Unpack

from rabbet.agent import Agent
from rabbet.blocking import block_on
from rabbet.evals.cases import Case, case_problems, settled
from rabbet.evals.errors import EvalError
from rabbet.evals.metrics.metric import MetricLike, as_metric, fraction
from rabbet.evals.results import Report
from rabbet.evals.runner import EvalOptions, Evaluation
from rabbet.evals.targets import ModelChoice, Target, as_target
from rabbet.runtime import Flow


class Suite:
    """`timeout` is seconds for one case's run, and as long again for its metrics."""

    def __init__(
        self,
        name: str,
        target: Agent[Any] | Flow | Target,
        cases: Iterable[Case],
        *,
        metrics: Sequence[MetricLike] = (),
        repeat: int = 1,
        timeout: float | None = None,
        min_pass_rate: float | None = None,
        concurrency: int | None = None,
    ) -> None:
        if timeout is not None and not timeout > 0:
            raise ValueError(f"timeout must be more than 0 seconds, not {timeout}")
        if min_pass_rate is not None:
            fraction("min_pass_rate", min_pass_rate)
        self.name = name
        self.target = as_target(target)
        self.cases = settled(list(cases))
        self.metrics = [as_metric(metric) for metric in metrics]
        self.repeat = repeat
        self.timeout = timeout
        self.min_pass_rate = min_pass_rate
        self.concurrency = concurrency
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
        """Run every case. What fails is in the report; only what stops all of it raises."""
        [report] = await self.compare([model], **options)
        return report

    def run_sync(self, model: ModelChoice = None, **options: Unpack[EvalOptions]) -> Report:
        return block_on(self.run(model, **options))

    async def compare(
        self, models: Sequence[ModelChoice], **options: Unpack[EvalOptions]
    ) -> list[Report]:
        """Run it on each model in turn."""
        return await Evaluation(self, models, options).run()

    def __repr__(self) -> str:
        return f"Suite({self.name!r})"
