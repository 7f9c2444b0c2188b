"""Arguments and options that several commands share."""

import re
from pathlib import Path
from typing import Annotated, Literal

import typer

_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


def duration(written: str) -> float:
    """Seconds, from `90`, `90s`, `10m`, `1h` or `30d`."""
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?)([smhd]?)", written.strip())
    if not match or not float(match[1]):
        raise typer.BadParameter(f"{written!r} is no duration: write it as 90s, 10m or 1h")
    return float(match[1]) * _UNITS[match[2]]


def _count(written: str) -> int:
    if not re.fullmatch(r"[0-9]{1,15}", written):
        raise typer.BadParameter(f"{written!r} is no number of tokens: write it as 50000")
    return int(written)


def _amount(written: str) -> float:
    if not re.fullmatch(r"\d{0,9}\.?\d{1,9}(e-\d{1,2})?", written):
        raise typer.BadParameter(f"{written!r} is no amount of dollars: write it as 0.50")
    return float(written)


Ask = Literal["prompt", "park", "default"]

FlowArgument = Annotated[str, typer.Argument(metavar="FLOW", help="A flow's name, or its path.")]
RunArgument = Annotated[str, typer.Argument(metavar="RUN", help="A run's id, or its start.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
ModelOption = Annotated[
    str | None, typer.Option(metavar="PROVIDER/NAME", help="The model for every agent.")
]
Timeout = Annotated[
    float | None,
    typer.Option(parser=duration, metavar="DURATION", help="For each agent turn, such as 90s."),
]
MaxTokens = Annotated[
    int | None, typer.Option(parser=_count, metavar="N", help="The run's budget in tokens.")
]
MaxUsd = Annotated[
    float | None,
    typer.Option(parser=_amount, metavar="DOLLARS", help="The run's budget in dollars."),
]
Events = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Write each event there, as JSON Lines.")
]
AskOption = Annotated[
    Ask | None,
    typer.Option(
        help="Put questions to the terminal, park them for `rabbet answer`, or take their "
        "defaults. By default: prompt on a terminal, and default elsewhere."
    ),
]
