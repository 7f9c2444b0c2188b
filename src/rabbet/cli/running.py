"""The commands that start a run, go on with one, or stop one."""

from pathlib import Path
from typing import Any

import click

from rabbet.cli import remote
from rabbet.cli.mistakes import Mistake, command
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
from rabbet.cli.output import Status, say, say_unlanded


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
@remote.NAMESPACE
@remote.QUEUE
@remote.TLS
@remote.API_KEY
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
    from rabbet.cli.attending import Attending
    from rabbet.cli.inputs import read_input
    from rabbet.cli.outcome import report, show_rehearsal
    from rabbet.cli.watching import events_to
    from rabbet.runtime import load_flow

    if script and not dry_run:
        raise Mistake("--script is for a dry run: add --dry-run")
    loaded = load_flow(flow)
    made_up = dry_run and input is None and input_file is None
    value = None if made_up else read_input(loaded, input, input_file)
    if dry_run:
        with events_to(events):
            rehearsal = loaded.dry_run(value, script=script)
        show_rehearsal(rehearsal, prompts=script is None)
        return report(rehearsal, as_json)
    attending = Attending(events, as_json)
    return attending.see(
        loaded.run(
            value,
            model=model,
            timeout=timeout,
            max_tokens=max_tokens,
            max_usd=max_usd,
            ask=attending.asker(ask),
            engine=remote.engine_at(**cluster),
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
@remote.OTHER_ADDRESS
@remote.API_KEY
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
    from rabbet.cli.attending import Attending, go_to_run

    attending, options = Attending(events, as_json), go_to_run(run)
    ask, engine = attending.same_asker(options), remote.engine_of(options, address, api_key)
    return attending.see(runtime.resume(run, ask=ask, engine=engine, **given))


@command
@click.argument("run")
@click.argument("value")
@click.option("--visit", metavar="PATH", help="Which visit, if several wait.")
@EVENTS
@AS_JSON
@remote.OTHER_ADDRESS
@remote.API_KEY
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
    from rabbet.cli.attending import Attending, go_to_run

    attending, options = Attending(events, as_json), go_to_run(run)
    ask, engine = attending.same_asker(options), remote.engine_of(options, address, api_key)
    return attending.see(runtime.answer(run, value, visit=visit, ask=ask, engine=engine))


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
@remote.OTHER_ADDRESS
@remote.API_KEY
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
    from rabbet.cli.attending import Attending, go_to_run

    attending, options = Attending(events, as_json), go_to_run(run)
    asker = attending.asker(ask) if ask else attending.same_asker(options)
    engine = remote.engine_of(options, address, api_key)
    return attending.see(runtime.rerun(run, ask=asker, engine=engine, **given))


@command
@click.argument("run")
def stop(run: str) -> None:
    """End a run, in whatever process it is running."""
    from rabbet import runtime
    from rabbet.cli.watching import until_interrupted

    say_unlanded(until_interrupted(runtime.stop(run)))
    say(f"Run {run} is stopped. `rabbet resume {run}` would go on with it.")
