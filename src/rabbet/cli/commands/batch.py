"""The command that runs a program on each row of a table."""

from pathlib import Path
from typing import Any

import click

from rabbet.cli.errors import UsageError, command
from rabbet.cli.options import AS_JSON, DEPS, EVENTS, MODEL, POSITIVE, TIMEOUT, amount, count, tags
from rabbet.cli.render.output import Status, say, show_json


@command
@click.argument("program")
@click.argument("table")
@click.option("--out", required=True, metavar="FILE", help="For the results: .csv or .jsonl.")
@click.option("--limit", type=POSITIVE, metavar="N", help="Do only the first N rows, as a trial.")
@click.option("--concurrency", type=POSITIVE, metavar="N", help="Rows at once. By default, 8.")
@click.option("--column", metavar="NAME", help="The column that holds the whole input.")
@click.option(
    "--set",
    "inputs",
    multiple=True,
    metavar="NAME=VALUE",
    help="A field of the input that is the same for every row. Repeatable.",
)
@click.option("--name", metavar="NAME", help="The batch's name. A new one starts afresh.")
@MODEL
@TIMEOUT
@click.option("--max-tokens", type=count, metavar="N", help="The whole batch's budget in tokens.")
@click.option("--max-usd", type=amount, metavar="N", help="The whole batch's budget in dollars.")
@click.option(
    "--ask",
    type=click.Choice(["park", "default"]),
    help="Park questions for `rabbet answer`, or take their defaults. By default: park.",
)
@click.option(
    "--in-doubt",
    type=click.Choice(["retry", "fail"]),
    help="For each call that was cut off and is not idempotent.",
)
@click.option(
    "--edited",
    type=click.Choice(["redo", "keep"]),
    help="For rows from before an edit of the program. By default, those with no side effects "
    "are redone.",
)
@click.option(
    "--redo",
    multiple=True,
    metavar="STATUS|RUN",
    help="Start afresh the rows that are waiting, failed, stopped or done, or the row of one run. "
    "Repeatable.",
)
@click.option(
    "--from", "start", metavar="PATH", help="With --redo, only this visit and what depends on it."
)
@tags("Store this with each run. Repeatable.")
@click.option("--sandbox", is_flag=True, help="Confine bash and check scripts to the tree.")
@DEPS
@EVENTS
@AS_JSON
def batch(
    program: str,
    table: str,
    out: str,
    tags: tuple[tuple[str, str], ...],
    sandbox: bool,
    inputs: tuple[str, ...],
    deps: str | None,
    events: Path | None,
    as_json: bool,
    **given: Any,
) -> Status:
    """Run a program on each row of a table.

    TABLE is a CSV or JSON Lines file whose columns are the input's fields, or a folder of files.
    The same command again does only the rows that failed, changed or are missing.
    """
    from rabbet import batch
    from rabbet.batches.batch import check_batch_options
    from rabbet.cli.foreground import Foreground
    from rabbet.cli.render.batch_progress import BatchProgress
    from rabbet.runtime.loading import load_program

    pairs = [each.partition("=") for each in inputs]
    if not all(name and value for name, _, value in pairs):
        raise UsageError("--set takes a name and a value, as in --set limit=100")
    given["inputs"] = {name: value for name, _, value in pairs}
    loaded, progress = load_program(program), BatchProgress()
    given |= {"tags": dict(tags), "sandbox": sandbox or None}
    given |= {"on_progress": progress.update, "on_problem": progress.problem}
    try:
        check_batch_options(given)
    except ValueError as error:
        raise UsageError(str(error)) from None
    if events and events.resolve() in (Path(table).resolve(), Path(out).resolve()):
        raise UsageError(f"--events would overwrite {events}: name another file")
    try:
        with progress:
            result = Foreground(events, as_json, deps).perform(
                lambda deps: batch(loaded, table, out, deps=deps, **given), given["tags"]
            )
    except KeyboardInterrupt:
        say("Interrupted. The same command goes on from here.")
        return Status.INTERRUPTED
    progress.finish(result)
    if as_json:
        show_json(result.to_dict())
    if result.failed or result.pending:
        return Status.FAILED
    return Status.WAITING if result.waiting else Status.DONE
