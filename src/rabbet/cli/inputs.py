"""A program's input, from the command line or a file."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rabbet.agent.agent import Agent
from rabbet.agent.inputs import user_message
from rabbet.arguments import MAX_INPUT_BYTES
from rabbet.cli.errors import UsageError
from rabbet.models import Media
from rabbet.runtime import Flow
from rabbet.runtime.loading import Program, input_from_text, only_field, takes
from rabbet.runtime.python_workflow import Workflow
from rabbet.runtime.workflows.definition import NO_INPUT
from rabbet.values import describe
from rabbet.values.types import FileType


def read_input(program: Program, text: str | None, file: str | None) -> Any:
    if file is not None:
        if text is not None:
            raise UsageError("give INPUT or --input-file, not both")
        text = _read(file)
    if text is None:
        if isinstance(program, Workflow) and takes(program, ()):
            return NO_INPUT
        wanted = (
            "string" if isinstance(program, Agent) else program.input and describe(program.input)
        )
        cure = "give it after the program's name, or with --input-file"
        raise UsageError(f"{program.name} needs an input, of type {wanted or 'JSON'}: {cure}")
    if isinstance(program, Flow) and file is None and not text.lstrip().startswith("{"):
        field, wanted = only_field(program.input)
        if field and isinstance(wanted, FileType):
            return {field: text}
    try:
        return input_from_text(program, text)
    except ValueError as error:
        raise UsageError(str(error)) from None


def agent_options(
    program: Program, text: Any, conversation: str | None, media: Sequence[Path]
) -> dict[str, Any]:
    """The options that only an agent's run takes."""
    if not isinstance(program, Agent):
        if conversation or media:
            raise UsageError("--conversation and --media are only for an agent")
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
