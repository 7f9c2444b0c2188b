"""The methods of `Store` that record and list evals."""

import time

from rabbet.store import evals
from rabbet.store.backends.channel import Channel
from rabbet.store.evals import CaseRecord, EvalResult, EvalRun


class EvalMethods:
    writer: Channel
    _reader: Channel

    async def begin_eval(self, run: EvalRun) -> None:
        """Record that an eval has started.

        Args:
            run: The eval. It replaces any that has its id.
        """
        await self.writer.submit(lambda db: evals.begin(db, run, replace=True))

    async def add_eval_result(self, result: EvalResult) -> None:
        """Record one result of an eval.

        Args:
            result: It replaces any earlier result of the same eval, case and repeat.
        """
        now = time.time()
        await self.writer.submit(lambda db: evals.add(db, result, now, replace=True))

    async def end_eval(self, eval_id: str, *, interrupted: bool = False) -> None:
        """Record that an eval has ended.

        Args:
            eval_id: The eval's id.
            interrupted: Whether it ended before all its cases had run.
        """
        await self.writer.submit(lambda db: evals.end(db, eval_id, time.time(), interrupted))

    async def evals(self, suite: str | None = None) -> list[EvalRun]:
        """The evals, newest first.

        Args:
            suite: Only those of the suite with this name.
        """
        return await self._reader.submit(lambda db: evals.listed(db, suite))

    async def find_eval(self, prefix: str) -> EvalRun:
        """One eval. Raises `UnknownRun`.

        Args:
            prefix: The id of the eval or of one of its cases' runs, or its first characters.
        """
        return await self._reader.submit(lambda db: evals.find(db, prefix))

    async def eval_results(self, eval_id: str) -> list[EvalResult]:
        """An eval's results, in the order written.

        Args:
            eval_id: The eval's id.
        """
        return await self._reader.submit(lambda db: evals.results(db, eval_id))

    async def eval_result_of(self, run: str) -> EvalResult | None:
        """The result that a run gave, if it was made for a case of an eval.

        Args:
            run: The run's id.
        """
        found = await self._reader.submit(lambda db: evals.results(db, run, of="run"))
        return found[0] if found else None

    async def case_history(self, suite: str, limit: int = 100) -> list[CaseRecord]:
        """How each case did in each of a suite's latest evals, oldest first.

        Args:
            suite: The suite's name.
            limit: How many evals to cover.
        """
        return await self._reader.submit(lambda db: evals.case_history(db, suite, limit))
