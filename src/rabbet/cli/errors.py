"""Turning a user's mistake into one message and an exit status, never a traceback."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import click

from rabbet.cli.render.output import Status, faults_text, say, show_json
from rabbet.errors import RabbetError
from rabbet.flow.faults import FlowFaults
from rabbet.values.display import counted


class UsageError(RabbetError):
    """Bad usage. The message names the cause and the cure."""


def command(function: Callable[..., Status | None]) -> click.Command:
    """Make a command of a function that returns its exit status. `--json` covers errors too."""

    @click.command(function.__name__.partition("_")[0])
    @functools.wraps(function)
    def wrapped(**arguments: Any) -> None:
        try:
            status = function(**arguments) or Status.DONE
        except KeyboardInterrupt:
            status = Status.INTERRUPTED
        except BrokenPipeError:
            raise
        except (RabbetError, OSError) as error:
            _explain(error, arguments.get("as_json", False))
            status = Status.BAD_USE
        sys.exit(status)

    return wrapped


def _explain(error: Exception, as_json: bool) -> None:
    document: dict[str, Any] = {"run": None, "ok": False}
    if isinstance(error, FlowFaults):
        many = f"\n{counted(len(error.faults), 'fault')}." if len(error.faults) > 1 else ""
        say(faults_text(error.faults) + many)
        document["faults"] = [fault.to_dict() for fault in error.faults]
    else:
        named = isinstance(error, OSError) and error.filename and error
        message = f"{named.filename}: {named.strerror}" if named else str(error)
        say(f"rabbet: {message}")
        document["error"] = {"kind": "unavailable", "message": message}
    if as_json:
        show_json(document | {"tokens": {"prompt": 0, "completion": 0, "total": 0}, "cost": 0})
