"""The commands that start a run, go on with one, or stop one."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from rabbet.cli import remote
from rabbet.cli.mistakes import Mistake
from rabbet.cli.options import (
    AsJson,
    AskOption,
    Events,
    FlowArgument,
    MaxTokens,
    MaxUsd,
    ModelOption,
    RunArgument,
    Timeout,
)
from rabbet.cli.output import Status, say, say_unlanded


def run(
    flow: FlowArgument,
    input: Annotated[
        str | None,
        typer.Argument(
            metavar="INPUT",
            help="Text, or JSON for a typed input. If it starts with -, put -- before it.",
        ),
    ] = None,
    input_file: Annotated[
        str | None, typer.Option(metavar="FILE", help="Read the input there; - is stdin.")
    ] = None,
    model: ModelOption = None,
    timeout: Timeout = None,
    max_tokens: MaxTokens = None,
    max_usd: MaxUsd = None,
    ask: AskOption = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Walk the flow with no model, script, tool or git.")
    ] = False,
    script: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The dry run's answers, in YAML or JSON.")
    ] = None,
    events: Events = None,
    temporal: remote.Address = None,
    namespace: remote.Namespace = "default",
    queue: remote.Queue = "rabbet",
    tls: remote.Tls = None,
    api_key: remote.ApiKey = None,
    detach: remote.Detach = False,
    as_json: AsJson = False,
) -> Status:
    """Run a flow."""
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
            engine=remote.engine_at(temporal, namespace, queue, tls, api_key, detach),
        )
    )


def resume(
    run: RunArgument,
    in_doubt: Annotated[
        Literal["retry", "fail"] | None,
        typer.Option(help="For a call that was cut off and is not idempotent."),
    ] = None,
    max_tokens: MaxTokens = None,
    max_usd: MaxUsd = None,
    events: Events = None,
    api_key: remote.ApiKey = None,
    as_json: AsJson = False,
) -> Status:
    """Go on with a run at the call that was cut off."""
    from rabbet import runtime
    from rabbet.cli.attending import Attending, go_to_run

    attending, options = Attending(events, as_json), go_to_run(run)
    return attending.see(
        runtime.resume(
            run,
            in_doubt=in_doubt,
            max_tokens=max_tokens,
            max_usd=max_usd,
            ask=attending.same_asker(options),
            engine=remote.engine_of(options, api_key),
        )
    )


def answer(
    run: RunArgument,
    value: Annotated[str, typer.Argument(metavar="VALUE", help="A label, yes or no, or text.")],
    visit: Annotated[
        str | None, typer.Option(metavar="PATH", help="Which visit, if several wait.")
    ] = None,
    events: Events = None,
    api_key: remote.ApiKey = None,
    as_json: AsJson = False,
) -> Status:
    """Answer what a run waits for, and go on with it."""
    from rabbet import runtime
    from rabbet.cli.attending import Attending, go_to_run

    attending, options = Attending(events, as_json), go_to_run(run)
    ask, engine = attending.same_asker(options), remote.engine_of(options, api_key)
    return attending.see(runtime.answer(run, value, visit=visit, ask=ask, engine=engine))


def rerun(
    run: RunArgument,
    start: Annotated[
        str | None,
        typer.Option("--from", metavar="PATH", help="Force this visit and what depends on it."),
    ] = None,
    model: ModelOption = None,
    timeout: Timeout = None,
    max_tokens: MaxTokens = None,
    max_usd: MaxUsd = None,
    ask: AskOption = None,
    events: Events = None,
    api_key: remote.ApiKey = None,
    as_json: AsJson = False,
) -> Status:
    """Run again from today's files, reusing what has not changed."""
    from rabbet import runtime
    from rabbet.cli.attending import Attending, go_to_run

    attending, options = Attending(events, as_json), go_to_run(run)
    return attending.see(
        runtime.rerun(
            run,
            start=start,
            model=model,
            timeout=timeout,
            max_tokens=max_tokens,
            max_usd=max_usd,
            ask=attending.asker(ask) if ask else attending.same_asker(options),
            engine=remote.engine_of(options, api_key),
        )
    )


def stop(run: RunArgument) -> None:
    """End a run, in whatever process it is running."""
    from rabbet import runtime
    from rabbet.cli.watching import until_interrupted

    say_unlanded(until_interrupted(runtime.stop(run)))
    say(f"Run {run} is stopped. `rabbet resume {run}` would go on with it.")
