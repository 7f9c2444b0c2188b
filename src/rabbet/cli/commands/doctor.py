"""The command that checks an install, or tries a model."""

import click

from rabbet.cli.errors import command
from rabbet.cli.options import AS_JSON, POSITIVE, duration
from rabbet.cli.render.output import Status, say, show, show_json


@command
@click.argument("model", required=False)
@click.option("--max-tokens", type=POSITIVE, default=1024, help="For each reply; 1024 by default.")
@click.option("--timeout", type=duration, default="60s", help="For each request; 60s by default.")
@AS_JSON
def doctor(model: str | None, max_tokens: int, timeout: float, as_json: bool) -> Status:
    """Check the install, or try a model, and print a table for a bug report.

    With MODEL, as PROVIDER/NAME, it says what it will spend and then tries text, streaming, tools,
    parallel calls, a typed answer, a second turn, reasoning and an image. Without it, it checks the
    install, the keys and the store, and sends nothing to any provider.
    """
    if model is None:
        from rabbet.cli.doctor.install import examine_install

        report = examine_install()
    else:
        from rabbet.cli.doctor.model import examine_model
        from rabbet.cli.interrupts import until_interrupted

        report = until_interrupted(examine_model(model, max_tokens, timeout, say))
    if as_json:
        show_json(report.to_dict())
    else:
        show("\n".join(report.lines()))
    if "settings" in report.findings:
        return Status.BAD_USE
    return Status.DONE if report.is_ok else Status.FAILED
