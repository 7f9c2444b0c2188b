"""The list of commands."""

import atexit
import gc
import io
import sys
from typing import Annotated

import typer

from rabbet.cli import checking, evaluating, init, records, running, serving, ui, worker
from rabbet.cli.mistakes import forgiving

app = typer.Typer(
    help="Run teams of LLM agents: typed answers, flows checked before they cost a token.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

for command in (
    init.init,
    checking.check,
    checking.plan,
    running.run,
    running.resume,
    running.answer,
    running.rerun,
    running.stop,
    evaluating.eval,
    records.runs,
    records.show_run,
    records.export,
    records.prune,
    ui.ui,
    serving.mcp,
    worker.worker,
):
    app.command(command.__name__.partition("_")[0])(forgiving(command))


def _version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"rabbet {version('rabbet')}")
        raise typer.Exit


@app.callback()
def _global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    atexit.register(gc.freeze)  # Spares a last collection, which is a tenth of a short command.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # Whatever the locale: JSON is UTF-8.
    app(prog_name="rabbet")
