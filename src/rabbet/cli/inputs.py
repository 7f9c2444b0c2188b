"""A program's input, from the command line or a file."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rabbet.agent.agent import Agent, user_message
from rabbet.arguments import MAX_INPUT_BYTES
from rabbet.cli.errors import UsageError
from rabbet.models import Media
from rabbet.runtime import Flow
from rabbet.runtime.preflight import parse_input
from rabbet.values import describe


def read_input(program: Agent[Any] | Flow, text: str | None, file: str | None) -> Any:
    if file is not None:
        if text is not None:
            raise UsageError("give INPUT or --input-file, not both")
        text = _read(file)
    if text is None:
        wanted = describe(program.input) if isinstance(program, Flow) else "string"
        cure = "give it after the program's name, or with --input-file"
        raise UsageError(f"{program.name} needs an input, of type {wanted}: {cure}")
    return parse_input(program.checked, text) if isinstance(program, Flow) else text


def agent_options(
    program: Agent[Any] | Flow, text: Any, conversation: str | None, media: Sequence[Path]
) -> dict[str, Any]:
    """The options that only an agent's run takes."""
    if isinstance(program, Flow):
        if conversation or media:
            raise UsageError("--conversation and --media are for an agent, and this is a flow")
        return {}
    options = {"conversation": conversation, "media": [Media.from_file(path) for path in media]}
    user_message(text, options)
    return options


def _read(file: str) -> str:
    source = sys.stdin.fileno() if file == "-" else file
    try:
        with open(source, encoding="utf-8-sig", closefd=file != "-") as opened:
            text = opened.read(MAX_INPUT_BYTES + 1)
    except UnicodeDecodeError:
        raise UsageError(f"{file} is not UTF-8 text: save it as UTF-8") from None
    # Past the limit it is left as it is, to be refused and not cut short.
    return text if len(text) > MAX_INPUT_BYTES else text.rstrip()
