"""`rabbet serve`: programs behind HTTP, for chat front ends and for other services."""

import gc
import os
import secrets
import signal
import socket
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

from rabbet.cli.errors import command
from rabbet.cli.listening import HOST, listen, port_option
from rabbet.cli.options import DEPS, MAX_TOKENS, MAX_USD, MODEL, POSITIVE, duration
from rabbet.cli.render.output import say, show
from rabbet.cli.temporal_options import NAMESPACE, QUEUE, credentials, engine_at

if TYPE_CHECKING:
    from rabbet.server import App

USUAL_PORT = 7723


@command
@click.argument("programs", metavar="PROGRAM...", nargs=-1, required=True)
@port_option(USUAL_PORT)
@HOST
@MODEL
@MAX_TOKENS
@MAX_USD
@DEPS
@click.option("--tree", type=click.Path(file_okay=False), help="Where built-in tools work.")
@click.option(
    "--busy",
    type=click.Choice(["queue", "reject", "interrupt"]),
    default="queue",
    help="What a second message does during a turn. By default it queues.",
)
@click.option("--cors", multiple=True, metavar="ORIGIN", help="A site whose pages may call.")
@click.option("--ai-sdk", type=POSITIVE, metavar="N", help="The pages' version of the Vercel SDK.")
@click.option("--max-runs", type=POSITIVE, metavar="N", help="Runs in hand. By default 4000.")
@click.option("--max-body", type=POSITIVE, metavar="BYTES", help="By default 10 MiB.")
@click.option("--drain", type=duration, help="How long runs get after SIGTERM. By default 8s.")
@click.option("--reload", is_flag=True, help="Start again when a file in this folder changes.")
@click.option("--temporal", "address", metavar="HOST:PORT", help="Have its workers do the runs.")
@NAMESPACE
@QUEUE
@credentials
def serve(
    programs: tuple[str, ...],
    port: int | None,
    host: str,
    deps: str | None,
    reload: bool,
    **given: Any,
) -> None:
    """Serve agents, flows and workflows over HTTP, and print the URL.

    PROGRAM is a flow's name or path, or FILE.py:NAME. Requests carry `Authorization: Bearer` with
    RABBET_SERVE_TOKEN, or else with a random token that is printed.
    """
    import asyncio

    from rabbet.cli.reloading import inherited_listener, keep_reloading
    from rabbet.runtime.deps import load_deps
    from rabbet.runtime.loading import load_program
    from rabbet.server import create_app
    from rabbet.server.auth import TOKEN_VARIABLE

    engine = engine_at(*map(given.pop, ("address", "namespace", "queue", "credentials")))
    options = {name: value for name, value in given.items() if value is not None}
    token = os.environ.get(TOKEN_VARIABLE, "").strip() or secrets.token_urlsafe(24)
    inherited = inherited_listener()
    with inherited or listen(host, port, USUAL_PORT) as listener:
        if reload and not inherited:
            _announce(listener, token)
            keep_reloading(listener, {TOKEN_VARIABLE: token})
            return
        if inherited:
            options.setdefault("drain", 0.5)
        served = [load_program(program) for program in programs]
        made_deps = None if deps is None else load_deps(deps)
        app = create_app(served, token=token, deps=made_deps, engine=engine, **options)
        if not inherited:
            _announce(listener, token)
        say(f"Serving {', '.join(program.name for program in served)}.")
        _allow_many_connections()
        gc.freeze()  # What has been imported stays, so the collector need not walk it.
        gc.set_threshold(20_000)
        with suppress(asyncio.CancelledError):
            asyncio.run(_until_signalled(app, listener))


def _announce(listener: socket.socket, token: str) -> None:
    from rabbet.hosting import url_of
    from rabbet.server.auth import TOKEN_VARIABLE

    show(url_of(listener))
    if token != os.environ.get(TOKEN_VARIABLE, "").strip():
        show(f"Authorization: Bearer {token}")


def _allow_many_connections() -> None:
    """The usual limit of 1,024 open files would be that of 500 streams."""
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 2**16 if hard == resource.RLIM_INFINITY else min(hard, 2**16)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


async def _until_signalled(app: "App", listener: socket.socket) -> None:
    import asyncio

    from rabbet.cli.interrupts import on_signals
    from rabbet.hosting import hosted

    until, task = asyncio.Event(), asyncio.current_task()
    assert task is not None
    on_signals(
        (signal.SIGTERM, signal.SIGINT), lambda: task.cancel() if until.is_set() else until.set()
    )
    async with hosted(app, listener) as stop_listening, app.lifespan():
        await until.wait()
        stop_listening()
        say("Stopping. The next server on this store takes up any runs that are under way.")
