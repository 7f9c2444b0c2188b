"""Parsers for option values, and the options that several commands share."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, get_args

import click

_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


def duration(written: str) -> float:
    """Seconds, from `90`, `90s`, `10m`, `1h` or `30d`."""
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?)([smhd]?)", written.strip())
    if not match or not float(match[1]):
        raise click.BadParameter(f"{written!r} is no duration: write it as 90s, 10m or 1h")
    return float(match[1]) * _UNITS[match[2]]


def count(written: str | int) -> int:
    if not re.fullmatch(r"[0-9]{1,15}", str(written)):
        raise click.BadParameter(f"{written!r} is no whole number: write it as 50000")
    return int(written)


def amount(written: str) -> float:
    if not re.fullmatch(r"\d{0,9}\.?\d{1,9}(e-\d{1,2})?", written):
        raise click.BadParameter(f"{written!r} is no amount of dollars: write it as 0.50")
    return float(written)


def _tag(written: str) -> tuple[str, str]:
    name, equals, value = written.partition("=")
    if not (name and equals):
        raise click.BadParameter(f"{written!r} is no tag: write it as user=u1")
    return name, value


def json_value(written: str) -> Any:
    from rabbet.values import load_json

    try:
        return load_json(written)
    except ValueError as error:
        cure = """text goes in quotes, as in '"paid"'"""
        raise click.BadParameter(f"it is not JSON ({error}); {cure}") from None


def tags(help: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    return click.option("--tag", "tags", type=_tag, multiple=True, metavar="NAME=VALUE", help=help)


Ask = Literal["prompt", "park", "default"]
FILE = click.Path(dir_okay=False, readable=False, path_type=Path)
POSITIVE = click.IntRange(min=1)

AS_JSON = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
MODEL = click.option("--model", metavar="PROVIDER/NAME", help="The model for every agent.")
TIMEOUT = click.option("--timeout", type=duration, help="For each agent turn, such as 90s.")
MAX_TOKENS = click.option("--max-tokens", type=count, help="The run's budget in tokens.")
MAX_USD = click.option("--max-usd", type=amount, metavar="N", help="The run's budget in dollars.")
DEPS = click.option(
    "--deps", metavar="FILE.py:NAME", help="A function that makes deps of a run's tags."
)
EVENTS = click.option("--events", type=FILE, help="Write each event there, as JSON Lines.")
ASK = click.option(
    "--ask",
    type=click.Choice(get_args(Ask)),
    help="Put questions to the terminal, park them for `rabbet answer`, or take their defaults. "
    "For a new run: prompt on a terminal, and default elsewhere.",
)
