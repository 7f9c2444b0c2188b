"""The commands that start a run, go on with one, or stop one."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from rabbet.cli import temporal_options
from rabbet.cli.errors import UsageError, command
from rabbet.cli.options import (
    AS_JSON,
    ASK,
    DEPS,
    EVENTS,
    FILE,
    MAX_TOKENS,
    MAX_USD,
    MODEL,
    TIMEOUT,
    Ask,
    json_value,
    tags,
)
from rabbet.cli.render.output import Status, say, say_unlanded


@command
@click.argument("program")
@click.argument("input", required=False)
@click.option("--input-file", metavar="FILE", help="Read the input there; - is stdin.")
@MODEL
@TIMEOUT
@MAX_TOKENS
@MAX_USD
@ASK
@tags("Store this with the run. Repeatable.")
@click.option("--run-id", metavar="ID", help="An id of your own. It joins a run that has it.")
@click.option("--conversation", metavar="ID", help="For an agent: the conversation to go on with.")
@click.option("--media", type=FILE, multiple=True, help="For an agent: an image or a PDF.")
@click.option("--sandbox", is_flag=True, help="Confine bash and check scripts to the tree.")
@click.option(
    "--sandbox-read", metavar="PATH", multiple=True, help="Let the sandbox read this too."
)
@click.option(
    "--sandbox-env", metavar="NAME", multiple=True, help="Give the sandbox this variable."
)
# For the dashboard, which gives the input, the tags and an agent's options as JSON on stdin.
@click.option("--from-form", is_flag=True, hidden=True)
@click.option("--dry-run", is_flag=True, help="Walk the flow with no model, script, tool or git.")
@click.option("--script", type=FILE, help="The dry run's answers, in YAML or JSON.")
@DEPS
@EVENTS
@AS_JSON
@click.option("--temporal", "address", metavar="HOST:PORT", help="Run it on this server's workers.")
@temporal_options.NAMESPACE
@temporal_options.QUEUE
@temporal_options.credentials
@click.option("--detach", is_flag=True, help="Return as soon as the run is on Temporal.")
def run(
    program: str,
    input: str | None,
    input_file: str | None,
    model: str | None,
    timeout: float | None,
    max_tokens: int | None,
    max_usd: float | None,
    ask: Ask | None,
    tags: tuple[tuple[str, str], ...],
    run_id: str | None,
    conversation: str | None,
    media: tuple[Path, ...],
    sandbox: bool,
    sandbox_read: tuple[str, ...],
    sandbox_env: tuple[str, ...],
    from_form: bool,
    dry_run: bool,
    script: Path | None,
    deps: str | None,
    events: Path | None,
    as_json: bool,
    **cluster: Any,
) -> Status:
    """Run a flow, an agent or a workflow.

    PROGRAM is a flow's name or path, or FILE.py:NAME or module:NAME. INPUT is text, or JSON for a
    typed input; if it starts with a dash, put -- before it.
    """
    from rabbet.cli.foreground import Foreground, dry_run_flow
    from rabbet.cli.inputs import agent_options, read_input
    from rabbet.durable.options import RunConfig
    from rabbet.runtime.loading import load_program
    from rabbet.sandbox import Sandbox

    if script and not dry_run:
        raise UsageError("--script is for a dry run: add --dry-run")
    loaded = load_program(program)
    if from_form:
        from rabbet.cli.playground import run_from_form

        return run_from_form(loaded, run_id)
    made_up = dry_run and input is None and input_file is None
    value: Any = None if made_up else read_input(loaded, input, input_file)
    if dry_run:
        return dry_run_flow(loaded, value, script, events, as_json)
    options: dict[str, Any] = {"model": model, "timeout": timeout, "run_id": run_id}
    options |= {"max_tokens": max_tokens, "max_usd": max_usd, "tags": dict(tags)}
    try:
        if sandbox or sandbox_read or sandbox_env:
            paths = [
                each if each[:1] == "~" else str(Path(each).absolute()) for each in sandbox_read
            ]
            options["sandbox"] = Sandbox(read=paths, env=sandbox_env)
        options |= agent_options(loaded, value, conversation, media)
        RunConfig.for_launch(options)
    except ValueError as error:
        raise UsageError(str(error)) from None
    foreground, engine = Foreground(events, as_json, deps), temporal_options.engine_at(**cluster)
    start_run = partial(loaded.run, value, ask=foreground.asker(ask), engine=engine, **options)
    return foreground.drive(start_run, dict(tags))


@command
@click.argument("run")
@click.option(
    "--in-doubt",
    type=click.Choice(["retry", "fail"]),
    help="For a call that was cut off and is not idempotent.",
)
# For the dashboard, whose answer must not undo a stop that came just after it.
@click.option("--unless-over", is_flag=True, hidden=True)
@MAX_TOKENS
@MAX_USD
@ASK
@DEPS
@EVENTS
@AS_JSON
@temporal_options.OTHER_ADDRESS
@temporal_options.credentials
def resume(
    run: str,
    ask: Ask | None,
    unless_over: bool,
    deps: str | None,
    events: Path | None,
    as_json: bool,
    address: str | None,
    credentials: dict[str, Any],
    **given: Any,
) -> Status:
    """Go on with a run at the call that was cut off."""
    from rabbet.cli.foreground import Foreground, go_to_run
    from rabbet.runtime.takeover import go_on

    foreground, stored = Foreground(events, as_json, deps), go_to_run(run)
    given["ask"] = foreground.asker_again(stored.options, ask)
    given["engine"] = temporal_options.engine_of(stored.options, address, credentials)
    return foreground.drive(
        lambda deps: go_on(stored, given | {"deps": deps}, unless_over=unless_over),
        stored.options.tags,
    )


@command
@click.argument("run")
@click.argument("value")
@click.option("--visit", metavar="PATH", help="Which visit, if several wait.")
@click.option("--reason", metavar="TEXT", help="With no: what the model is told.")
@click.option("--args", type=json_value, metavar="JSON", help="With yes: the arguments to use.")
@click.option("--result", type=json_value, metavar="JSON", help="With done: what the call gave.")
@DEPS
@EVENTS
@AS_JSON
@temporal_options.OTHER_ADDRESS
@temporal_options.credentials
def answer(
    run: str,
    value: str,
    visit: str | None,
    reason: str | None,
    args: Any,
    result: Any,
    deps: str | None,
    events: Path | None,
    as_json: bool,
    address: str | None,
    credentials: dict[str, Any],
) -> Status:
    """Answer what a run waits for, and go on with it.

    VALUE is a label, yes or no, or text. For a call in doubt it is retry, fail or done.
    """
    from rabbet import Approve, runtime
    from rabbet.cli.foreground import Foreground, go_to_run

    foreground, stored = Foreground(events, as_json, deps), go_to_run(run)
    ask, engine = (
        foreground.asker_again(stored.options),
        temporal_options.engine_of(stored.options, address, credentials),
    )
    if args is not None and not (isinstance(args, dict) and value.lower() in ("y", "yes", "true")):
        raise UsageError("--args takes a JSON object, and goes only with yes")
    said = value if args is None else Approve(args)
    start_run = partial(
        runtime.answer, run, said, visit=visit, reason=reason, result=result, ask=ask, engine=engine
    )
    return foreground.drive(start_run, stored.options.tags)


@command
@click.argument("run")
@click.option("--from", "start", metavar="PATH", help="Force this visit and what depends on it.")
@click.option("--run-id", metavar="ID", help="An id of your own for the new run.")
@MODEL
@TIMEOUT
@MAX_TOKENS
@MAX_USD
@ASK
@DEPS
@EVENTS
@AS_JSON
@temporal_options.OTHER_ADDRESS
@temporal_options.credentials
def rerun(
    run: str,
    ask: Ask | None,
    deps: str | None,
    events: Path | None,
    as_json: bool,
    address: str | None,
    credentials: dict[str, Any],
    **given: Any,
) -> Status:
    """Run again from today's files, reusing what has not changed."""
    from rabbet import runtime
    from rabbet.cli.foreground import Foreground, go_to_run

    foreground, stored = Foreground(events, as_json, deps), go_to_run(run)
    asker = foreground.asker_again(stored.options, ask)
    engine = temporal_options.engine_of(stored.options, address, credentials)
    start_run = partial(runtime.rerun, run, ask=asker, engine=engine, **given)
    return foreground.drive(start_run, stored.options.tags)


@command
@click.argument("run")
def stop(run: str) -> None:
    """End a run, in whatever process it is running."""
    from rabbet import runtime
    from rabbet.cli.interrupts import until_interrupted
    from rabbet.durable.walk import STOPPED
    from rabbet.runtime.takeover import StoredRun
    from rabbet.store import open_store

    say_unlanded(until_interrupted(runtime.stop(run)))
    stored = until_interrupted(StoredRun.find(open_store(), run))
    error = until_interrupted(stored.store.summary(stored.id)).error
    if error and error != STOPPED:
        say(error.message)
    deps = " --deps FILE.py:NAME" if stored.options.has_deps else ""
    say(f"Run {run} is stopped. `rabbet resume {run}{deps}` would go on with it.")
