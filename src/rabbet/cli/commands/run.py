"""The commands that start a run, go on with one, or stop one."""

from pathlib import Path
from typing import Any

import click

from rabbet.cli import temporal_options
from rabbet.cli.errors import UsageError, command
from rabbet.cli.options import (
    AS_JSON,
    ASK,
    EVENTS,
    FILE,
    MAX_TOKENS,
    MAX_USD,
    MODEL,
    TIMEOUT,
    Ask,
)
from rabbet.cli.render.output import Status, say, say_unlanded


@command
@click.argument("flow")
@click.argument("input", required=False)
@click.option("--input-file", metavar="FILE", help="Read the input there; - is stdin.")
@MODEL
@TIMEOUT
@MAX_TOKENS
@MAX_USD
@ASK
@click.option("--dry-run", is_flag=True, help="Walk the flow with no model, script, tool or git.")
@click.option("--script", type=FILE, help="The dry run's answers, in YAML or JSON.")
@EVENTS
@AS_JSON
@click.option("--temporal", "address", metavar="HOST:PORT", help="Run it on this server's workers.")
@temporal_options.NAMESPACE
@temporal_options.QUEUE
@temporal_options.TLS
@temporal_options.API_KEY
@click.option("--detach", is_flag=True, help="Return as soon as the run is on Temporal.")
def run(
    flow: str,
    input: str | None,
    input_file: str | None,
    model: str | None,
    timeout: float | None,
    max_tokens: int | None,
    max_usd: float | None,
    ask: Ask | None,
    dry_run: bool,
    script: Path | None,
    events: Path | None,
    as_json: bool,
    **cluster: Any,
) -> Status:
    """Run a flow.

    FLOW is a name or a path. INPUT is text, or JSON for a typed input; if it starts with a dash,
    put -- before it.
    """
    from rabbet.cli.foreground import Foreground
    from rabbet.cli.inputs import read_input
    from rabbet.cli.interrupts import events_to
    from rabbet.cli.render.outcome import report, show_rehearsal
    from rabbet.runtime import load_flow

    if script and not dry_run:
        raise UsageError("--script is for a dry run: add --dry-run")
    loaded = load_flow(flow)
    made_up = dry_run and input is None and input_file is None
    value = None if made_up else read_input(loaded, input, input_file)
    if dry_run:
        with events_to(events):
            rehearsal = loaded.dry_run(value, script=script)
        show_rehearsal(rehearsal, prompts=script is None)
        return report(rehearsal, as_json)
    foreground = Foreground(events, as_json)
    return foreground.see(
        loaded.run(
            value,
            model=model,
            timeout=timeout,
            max_tokens=max_tokens,
            max_usd=max_usd,
            ask=foreground.asker(ask),
            engine=temporal_options.engine_at(**cluster),
        )
    )


@command
@click.argument("run")
@click.option(
    "--in-doubt",
    type=click.Choice(["retry", "fail"]),
    help="For a call that was cut off and is not idempotent.",
)
@MAX_TOKENS
@MAX_USD
@EVENTS
@AS_JSON
@temporal_options.OTHER_ADDRESS
@temporal_options.API_KEY
def resume(
    run: str,
    events: Path | None,
    as_json: bool,
    address: str | None,
    api_key: str | None,
    **given: Any,
) -> Status:
    """Go on with a run at the call that was cut off."""
    from rabbet import runtime
    from rabbet.cli.foreground import Foreground, go_to_run

    foreground, options = Foreground(events, as_json), go_to_run(run)
    ask, engine = (
        foreground.same_asker(options),
        temporal_options.engine_of(options, address, api_key),
    )
    return foreground.see(runtime.resume(run, ask=ask, engine=engine, **given))


@command
@click.argument("run")
@click.argument("value")
@click.option("--visit", metavar="PATH", help="Which visit, if several wait.")
@EVENTS
@AS_JSON
@temporal_options.OTHER_ADDRESS
@temporal_options.API_KEY
def answer(
    run: str,
    value: str,
    visit: str | None,
    events: Path | None,
    as_json: bool,
    address: str | None,
    api_key: str | None,
) -> Status:
    """Answer what a run waits for, and go on with it.

    VALUE is a label, yes or no, or text.
    """
    from rabbet import runtime
    from rabbet.cli.foreground import Foreground, go_to_run

    foreground, options = Foreground(events, as_json), go_to_run(run)
    ask, engine = (
        foreground.same_asker(options),
        temporal_options.engine_of(options, address, api_key),
    )
    return foreground.see(runtime.answer(run, value, visit=visit, ask=ask, engine=engine))


@command
@click.argument("run")
@click.option("--from", "start", metavar="PATH", help="Force this visit and what depends on it.")
@MODEL
@TIMEOUT
@MAX_TOKENS
@MAX_USD
@ASK
@EVENTS
@AS_JSON
@temporal_options.OTHER_ADDRESS
@temporal_options.API_KEY
def rerun(
    run: str,
    ask: Ask | None,
    events: Path | None,
    as_json: bool,
    address: str | None,
    api_key: str | None,
    **given: Any,
) -> Status:
    """Run again from today's files, reusing what has not changed."""
    from rabbet import runtime
    from rabbet.cli.foreground import Foreground, go_to_run

    foreground, options = Foreground(events, as_json), go_to_run(run)
    asker = foreground.asker(ask) if ask else foreground.same_asker(options)
    engine = temporal_options.engine_of(options, address, api_key)
    return foreground.see(runtime.rerun(run, ask=asker, engine=engine, **given))


@command
@click.argument("run")
def stop(run: str) -> None:
    """End a run, in whatever process it is running."""
    from rabbet import runtime
    from rabbet.cli.interrupts import until_interrupted

    say_unlanded(until_interrupted(runtime.stop(run)))
    say(f"Run {run} is stopped. `rabbet resume {run}` would go on with it.")
