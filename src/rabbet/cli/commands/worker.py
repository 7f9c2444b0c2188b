"""The `rabbet worker` command, which performs the visits of runs that Temporal schedules."""

import signal
from pathlib import Path
from typing import Any

import click

from rabbet.cli.errors import command
from rabbet.cli.options import DEPS, POSITIVE, duration
from rabbet.cli.render.output import say
from rabbet.cli.temporal_options import NAMESPACE, QUEUE, credentials, engine_at, temporal


@command
@click.option("--temporal", "address", required=True, metavar="HOST:PORT", help="The server.")
@NAMESPACE
@QUEUE
@credentials
@click.option(
    "--root",
    multiple=True,
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Look for tools/ here first. Repeatable.",
)
@DEPS
@click.option(
    "--concurrency", type=POSITIVE, default=100, metavar="N", help="Visits at once, on each queue."
)
@click.option("--drain", type=duration, default="5m", help="How long visits get after SIGTERM.")
def worker(
    address: str,
    root: tuple[Path, ...],
    deps: str | None,
    concurrency: int,
    drain: float,
    **connection: Any,
) -> None:
    """Work for a Temporal server, until SIGTERM or Ctrl-C."""
    import asyncio
    import logging

    from rabbet.cli.interrupts import on_signals
    from rabbet.runtime.deps import load_deps
    from rabbet.store import open_store

    cluster = engine_at(address, **connection)
    make_deps = None if deps is None else load_deps(deps)
    # Rabbet says in a line why an activity failed, where the SDK would add a traceback.
    logging.getLogger("temporalio.activity").setLevel(logging.ERROR)

    def ready(queues: list[str]) -> None:
        say(f"Worker ready on {' and '.join(queues)} at {address}; store {open_store().target}.")

    async def work() -> None:
        until, task = asyncio.Event(), asyncio.current_task()
        assert task is not None

        def on_signal() -> None:
            if until.is_set():
                task.cancel()
            else:
                say("Finishing the visits in hand. A second signal leaves them to other workers.")
                until.set()

        on_signals((signal.SIGTERM, signal.SIGINT), on_signal)
        await temporal().serve(
            cluster,
            until,
            roots=root,
            deps=make_deps,
            concurrency=concurrency,
            drain=drain,
            ready=ready,
        )

    try:
        asyncio.run(work())
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None
