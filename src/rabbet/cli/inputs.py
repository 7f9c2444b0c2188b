"""A flow's input, from the command line or a file."""

import sys
from typing import Any

from rabbet.arguments import MAX_INPUT_BYTES
from rabbet.cli.errors import UsageError
from rabbet.runtime import Flow
from rabbet.runtime.launch import parse_input
from rabbet.values import describe


def read_input(flow: Flow, text: str | None, file: str | None) -> Any:
    if file is not None:
        if text is not None:
            raise UsageError("give INPUT or --input-file, not both")
        text = _read(file)
    if text is None:
        cure = "give it after the flow's name, or with --input-file"
        raise UsageError(f"{flow.name} needs an input, of type {describe(flow.input)}: {cure}")
    return parse_input(flow.checked, text)


def _read(file: str) -> str:
    source = sys.stdin.fileno() if file == "-" else file
    try:
        with open(source, encoding="utf-8-sig", closefd=file != "-") as opened:
            text = opened.read(MAX_INPUT_BYTES + 1)
    except UnicodeDecodeError:
        raise UsageError(f"{file} is not UTF-8 text: save it as UTF-8") from None
    # Past the limit it is left as it is, to be refused and not cut short.
    return text if len(text) > MAX_INPUT_BYTES else text.rstrip()
