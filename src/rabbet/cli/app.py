"""The list of commands."""

import atexit
import gc
import io
import sys

import click

from rabbet.cli import checking, evaluating, init, records, running, serving, ui, worker


class _InOrder(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=_InOrder,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    commands=[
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
