"""The command that performs the visits of runs on Temporal."""

import signal
from pathlib import Path
from typing import Annotated

import typer

from rabbet.cli.options import duration
from rabbet.cli.output import say
from rabbet.cli.remote import ApiKey, Namespace, Queue, Tls, engine_at, temporal


def worker(
    address: Annotated[
        str, typer.Option("--temporal", metavar="HOST:PORT", help="The Temporal server.")
    ],
    namespace: Namespace = "default",
    queue: Queue = "rabbet",
    tls: Tls = None,
    api_key: ApiKey = None,
    root: Annotated[
        list[Path] | None,
        typer.Option(exists=True, file_okay=False, help="Look for tools/ here first. Repeatable."),
    ] = None,
    concurrency: Annotated[int, typer.Option(min=1, help="Visits at once, on each queue.")] = 100,
    drain: Annotated[
        float,
        typer.Option(
            parser=duration, metavar="DURATION", help="How long visits get after SIGTERM."
        ),
    ] = "5m",  # type: ignore[assignment]
) -> None:
    """Work for a Temporal server, until SIGTERM or Ctrl-C."""
    import asyncio
    import logging

    from rabbet.store import open_store

    cluster = engine_at(address, namespace, queue, tls, api_key)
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

        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, on_signal)
        roots = [each.absolute() for each in root or ()]
        await temporal().serve(
            cluster, until, roots=roots, concurrency=concurrency, drain=drain, ready=ready
        )

    try:
        asyncio.run(work())
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None
