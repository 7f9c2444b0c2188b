"""`batch`: checks a table, a program and a place for the results, and then runs the rows."""

import os
from collections.abc import Callable, Collection, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack

from rabbet.agent import Agent
from rabbet.arguments import check_options, check_type
from rabbet.batches.columns import launch_input, output_type
from rabbet.batches.input_row import digest
from rabbet.batches.output import Output
from rabbet.batches.reading import RowReader
from rabbet.batches.result import Batch
from rabbet.batches.row_runs import REDONE_STATUSES, Edited, RowRuns
from rabbet.batches.runner import Runner
from rabbet.batches.sheet import Sheet
from rabbet.batches.version import version_of
from rabbet.blocking import block_on
from rabbet.durable.approvals import Approver
from rabbet.durable.budget import Budget, Meter
from rabbet.durable.options import InDoubt, checked_tags
from rabbet.durable.questions import Asker
from rabbet.durable.scope import current_scope
from rabbet.errors import Refused
from rabbet.events import Observer
from rabbet.models import Model
from rabbet.runtime import Flow, Workflow
from rabbet.runtime.batch_rows import ROW_RUN
from rabbet.runtime.launch import prepare
from rabbet.runtime.loading import Program, load_program
from rabbet.sandbox import Sandbox
from rabbet.store import Store, open_store
from rabbet.values import as_json

CONCURRENCY = 8

_FOR_EACH_RUN = ("model", "approver", "timeout", "deps", "store", "tree", "sandbox", "observer")


class BatchOptions(TypedDict, total=False):
    """The keywords of `batch`, which describes them."""

    limit: int | None
    concurrency: int | None
    column: str | None
    inputs: Mapping[str, Any] | None
    name: str | None
    edited: Edited | None
    redo: str | Collection[str] | None
    start: str | None
    in_doubt: InDoubt | None
    max_tokens: int | None
    max_usd: float | None
    on_progress: Callable[[Batch], object] | None
    on_problem: Callable[[str], object] | None
    ask: Asker | Literal["park", "default"] | None
    tags: Mapping[str, str]
    model: str | Model | None
    approver: Approver | None
    timeout: float | None
    deps: Any
    store: str | Path | None
    tree: str | Path
    sandbox: Sandbox | bool | None
    observer: Observer | None


async def batch(
    program: Program | str, table: str | Path, out: str | Path, **options: Unpack[BatchOptions]
) -> Batch:
    """Run a program on each row of a table, and write the results in the table's order.

    Each row is a durable run. The same call again does only the rows that failed, changed or are
    missing. A row's failure is a value: see `Batch.ok`.

    Args:
        program: An agent, a flow or a workflow; or a flow's name, or `FILE.py:NAME`.
        table: A CSV or JSON Lines file whose columns are the input's fields, or a folder of files.
        out: The file for the results, named `.csv` or `.jsonl`.
        limit: Do only this many rows, from the top. All are still checked.
        concurrency: How many rows run at once. By default, 8.
        column: The column that holds the whole input, such as an agent's prompt.
        inputs: Fields of the input that are the same for every row. Text is read as a cell is.
        name: The batch's name. By default, it is made from the table's path and the program's
            name. A new name starts afresh.
        edited: For rows from before an edit of the program: "redo" them all, or "keep" those that
            are done. By default, those with no side effects are redone.
        redo: Rows to start afresh, each named by its run's id, or all that are "waiting",
            "failed", "stopped" or "done". One that has had a side effect needs `start`.
        start: With `redo`, the path of a visit: only it and what depends on it are done again.
        in_doubt: "retry" or "fail", for each call that was cut off and is not idempotent.
        max_tokens: The budget in tokens of the whole batch, earlier calls included.
        max_usd: The same in dollars.
        on_progress: A function that is given the `Batch` at the start, and after each row.
        on_problem: A function that is given a message for each row that fails or waits.
        ask: Who answers questions and approvals, as for `Flow.run`. By default, "park".
        tags: More tags for each run.
        model: The model for every agent.
        approver: Who approves calls, before `ask`.
        timeout: Seconds for each agent turn.
        deps: What the tools need. All the rows share it.
        store: The store for the runs, in which the next call finds them again.
        tree: The working tree, which all the rows share.
        sandbox: `True` or a `Sandbox`, to confine `bash` and `check` scripts.
        observer: A function that hears the events of every run.

    Raises:
        FlowFaults: The faults of all the rows, with their lines. No model has been called.
        Refused: The table or the output cannot be used, or no row could be run.
    """
    check_batch_options(options)
    program = load_program(program) if isinstance(program, str) else program
    is_program = isinstance(program, Agent | Flow | Workflow)
    check_type("program", program, is_program, "an Agent, a Flow or a Workflow")
    if options.get("start") and isinstance(program, Agent):
        raise Refused("an agent's run is one visit, and is redone whole: leave out `--from`")
    for label, path in (("table", table), ("out", out)):
        check_type(label, path, isinstance(path, str | os.PathLike), "the path of a file")
    table = Path(os.path.normpath(Path(table).absolute()))
    output = Output(Path(out), table, output_type(program))
    name = options.get("name") or _name_for(table, program)
    tag = {"batch": name}
    reader = RowReader(program, table, options.get("column"), options.get("inputs") or {})
    given: dict[str, Any] = {key: value for key, value in options.items() if key in _FOR_EACH_RUN}
    given |= {"ask": options.get("ask") or "park", "tags": {**options.get("tags", {}), **tag}}
    given["tree"] = Path(given.get("tree", ".")).absolute()
    tokens, usd = options.get("max_tokens"), options.get("max_usd")
    with closing(Sheet(digest(name, program.name), is_folder=table.is_dir())) as sheet:
        for row in reader.rows():
            for file in row.files:
                output.check_is_not(Path(file))
            sheet.add(row)
        output.write_like(reader.delimiter, reader.decimal_mark)
        # What would stop every row, such as a missing key or price, stops the batch here.
        trial = given | {"max_tokens": tokens, "max_usd": usd}
        first = launch_input(program, sheet.row(1).given.input)
        version = version_of(program, *await prepare(program, first, trial))
        store, outer = open_store(options.get("store")), current_scope.get()
        await _check_name_is_free(store, name, program)
        meter = Meter(Budget(tokens=tokens, usd=usd), outer.meter if outer else None)
        meter.carry_over(await store.spent(tag))
        runs = RowRuns(
            program=program,
            store=store,
            version=version,
            options=given,
            edited=options.get("edited"),
            in_doubt=options.get("in_doubt"),
            redo=await _chosen(store, options.get("redo") or ()),
            start=options.get("start"),
        )
        rows = min(sheet.size, options.get("limit") or sheet.size)
        begun = Batch(name=name, out=str(out), rows=rows, notes=tuple(reader.notes))
        runner = Runner(begun, sheet, output, runs, meter)
        runner.on_progress = options.get("on_progress")
        runner.on_problem = options.get("on_problem")
        return await runner.run(options.get("concurrency") or CONCURRENCY)


def batch_sync(
    program: Program | str, table: str | Path, out: str | Path, **options: Unpack[BatchOptions]
) -> Batch:
    """`batch`, for code that is not async.

    Args:
        program: An agent, a flow or a workflow, or its name.
        table: A CSV or JSON Lines file, or a folder of files.
        out: The file for the results.
        **options: As for `batch`.
    """
    program = load_program(program) if isinstance(program, str) else program
    return block_on(batch(program, table, out, **options))


def _name_for(table: Path, program: Program) -> str:
    own = digest(str(table.parent.resolve()), table.name, program.name)
    return f"{as_json(table.stem[:40])}-{own[:8]}"


async def _check_name_is_free(store: Store, name: str, program: Program) -> None:
    """Spend is kept by the batch's name, so two programs cannot share one."""
    for run in await store.runs(tags={"batch": name}):
        if ROW_RUN.fullmatch(run.run) and run.name != program.name:
            raise Refused(f"the batch {name} is one of {run.name}: give this one another name")


async def _chosen(store: Store, redo: str | Collection[str]) -> set[str]:
    given = [redo] if isinstance(redo, str) else redo
    return {each if each in REDONE_STATUSES else await store.find(each) for each in given}


def check_batch_options(options: Mapping[str, Any]) -> None:
    check_options(options, BatchOptions)
    for name in ("limit", "concurrency"):
        given = options.get(name)
        if given is not None and not (isinstance(given, int) and given > 0):
            raise ValueError(f"{name} must be a whole number, 1 or more, and not {given!r}")
    for name, (one, other) in (("edited", ("redo", "keep")), ("in_doubt", ("retry", "fail"))):
        if options.get(name) not in (None, one, other):
            raise ValueError(f"{name} is {one!r} or {other!r}, not {options[name]!r}")
    if options.get("start") and not options.get("redo"):
        raise ValueError("a visit to start from needs rows to redo, as in `--redo waiting`")
    if options.get("name") is not None:
        checked_tags({"batch": options["name"]})
    if "batch" in checked_tags(options.get("tags", {})):
        raise ValueError("the tag `batch` holds the batch's name: give that as its name instead")
