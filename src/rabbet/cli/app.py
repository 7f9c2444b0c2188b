"""The list of commands."""

import atexit
import gc
import io
import sys

import click

from rabbet.cli.commands import (
    batch,
    check,
    doctor,
    eval,
    init,
    listing,
    mcp,
    run,
    runs,
    serve,
    ui,
    worker,
)


class _InOrder(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=_InOrder,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    commands=[
        init.init,
        listing.list_all,
        check.check,
        check.plan,
        run.run,
        run.resume,
        run.answer,
        run.rerun,
        run.stop,
        batch.batch,
        eval.eval,
        runs.runs,
        runs.show_run,
        runs.export,
        runs.prune,
        runs.erase,
        serve.serve,
        ui.ui,
        mcp.mcp,
        worker.worker,
        doctor.doctor,
    ],
)
@click.version_option(package_name="rabbet", message="rabbet %(version)s")
def app() -> None:
    """Run teams of LLM agents: typed answers, flows checked before they cost a token."""


def main() -> None:
    atexit.register(gc.freeze)  # Spares a last collection, which is a tenth of a short command.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # Whatever the locale: JSON is UTF-8.
    app(prog_name="rabbet")
