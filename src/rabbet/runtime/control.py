"""Going on with a stored run, and answering it. Any process can do either."""

import re
from typing import Any, Protocol, Unpack

from msgspec.structs import replace

from rabbet.arguments import check_options
from rabbet.blocking import block_on
from rabbet.durable.approvals import Approve, Deny
from rabbet.durable.importing import refuse_while_importing
from rabbet.durable.options import CommonOptions, InDoubt, RunConfig
from rabbet.durable.result import Run
from rabbet.errors import Refused
from rabbet.flow.faults import FlowFaults
from rabbet.runtime.answers import Answer, record_answer
from rabbet.runtime.batch_rows import ROW_RUN
from rabbet.runtime.programs import Source
from rabbet.runtime.takeover import StoredRun, engine_of, go_on, stored_run
from rabbet.runtime.workflows.replay import Diverged
from rabbet.store import RunHeld, open_store


class ResumeOptions(CommonOptions, total=False):
    """The keywords of `resume`, which describes them."""

    deps: Any
    in_doubt: InDoubt | None
    program: Source | None


class RunControl(Protocol):
    """What the dashboard may do to runs. Each call returns at once, or raises `Refused`.

    `answer` may also name the keywords `args`, `reason` and `result`. The dashboard then offers
    to edit an approval's arguments, to say why it is denied, and to give the result of a call in
    doubt. An async `check_resume(run)` may raise `Refused`, whose message takes Resume's place.
    """

    async def answer(self, run: str, wait: str, value: str | bool) -> None:
        """Answer a wait, and have the run go on.

        Args:
            run: The run's id.
            wait: The wait's id.
            value: The answer.
        """

    async def resume(self, run: str) -> None:
        """Have a run go on.

        Args:
            run: The run's id.
        """

    async def stop(self, run: str) -> None:
        """Stop a run.

        Args:
            run: The run's id.
        """


async def resume(run: str, **options: Unpack[ResumeOptions]) -> Run:
    """Go on with a run at the very call that was cut off.

    Functions and objects are not stored with a run, so give them again.

    Args:
        run: The run's id, or a unique prefix of it.
        store: The store that has the run.
        in_doubt: "retry" or "fail", for each call that was cut off and is not idempotent.
        max_tokens: A new budget in tokens.
        max_usd: A new budget in dollars.
        ask: Who answers questions. Without one, a run that had somebody to ask parks them.
        approver: Who approves calls. Without one, a run that had an approver parks them.
        model: The same `Model` again, for a run that was given an object and not a name.
        deps: What the tools need. A run that was launched with `deps` needs them again.
        program: The run's agent or workflow, if it has no name at the top level of a file.
        observer: A function that hears the run's events.
        engine: For a run that is on Temporal, a `rabbet.temporal.Temporal` that reaches it.

    Raises:
        Refused: The run cannot go on. The message says what would let it.
        RunHeld: A live process is driving it.
    """
    check_options(options, ResumeOptions)
    stored = await StoredRun.find(open_store(options.get("store")), run)
    return await go_on(stored, options, unless_over=False)


def resume_sync(run: str, **options: Unpack[ResumeOptions]) -> Run:
    """`resume`, for code that is not async.

    Args:
        run: The run's id, or a unique prefix of it.
        **options: As for `resume`.
    """
    return block_on(resume(run, **options))


async def answer(
    run: str,
    value: str | bool | Approve | Deny,
    *,
    visit: str | None = None,
    reason: str | None = None,
    result: Any = None,
    **options: Unpack[ResumeOptions],
) -> Run:
    """Answer what a run waits for, and go on with it unless a live process is doing so.

    Args:
        run: The run's id, or a unique prefix of one that Rabbet made.
        value: For an approval, `Approve()`, `Deny()` or a boolean. For a question, a label, text
            or a boolean. For a call in doubt, "retry", "fail" or "done".
        visit: The path of the visit, or the id of the wait, that the answer is for. It is needed
            if several wait.
        reason: With a no to an approval, what the model is told.
        result: With "done", what the call gave.
        **options: As for `resume`.

    Raises:
        Refused: The answer does not fit. Or it is recorded, and the run cannot go on in this
            process; the message says which.
    """
    refuse_while_importing()
    check_options(options, ResumeOptions)
    stored = await StoredRun.find(open_store(options.get("store")), run)
    is_ours = re.fullmatch("[0-9a-f]{16}", stored.id) or ROW_RUN.fullmatch(stored.id)
    if stored.id != run and not is_ours:
        # Ids of the user's own have a meaning, and `order-2` is not short for `order-27`.
        raise Refused(f"there is no run {run}. To answer run {stored.id}, give its whole id")
    engine_of(stored, RunConfig.for_resume(stored.options, options))
    program = stored.program(options.get("program"))
    await record_answer(program, Answer(value, visit, reason, result))
    try:
        return await go_on(stored, options, unless_over=True)
    except RunHeld:
        note = "The answer is recorded, and the process that holds the run goes on with it."
        return replace(await stored_run(stored.store, stored.id), status="running", notes=(note,))
    except (Refused, FlowFaults) as refusal:
        kind = Diverged if isinstance(refusal, Diverged) else Refused
        raise kind(f"the answer is recorded, but the run cannot go on yet: {refusal}") from None


def answer_sync(
    run: str,
    value: str | bool | Approve | Deny,
    *,
    visit: str | None = None,
    reason: str | None = None,
    result: Any = None,
    **options: Unpack[ResumeOptions],
) -> Run:
    """`answer`, for code that is not async.

    Args:
        run: The run's id, or a unique prefix of it.
        value: The answer.
        visit: Which visit it is for.
        reason: With a no, what the model is told.
        result: With "done", what the call gave.
        **options: As for `resume`.
    """
    return block_on(answer(run, value, visit=visit, reason=reason, result=result, **options))
