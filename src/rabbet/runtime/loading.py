"""A program and its input as a person types them, whatever the kind of program."""

from pathlib import Path
from typing import Any

from rabbet.agent import Agent
from rabbet.errors import Refused
from rabbet.runtime.flow import Flow, load_flow
from rabbet.runtime.flow_input import parse_input
from rabbet.runtime.programs.references import is_reference, load_written, reference_to
from rabbet.runtime.python_workflow import Workflow
from rabbet.values import describe, load_json, value_type_of
from rabbet.values.types import STRING, TEXT, ValueType

Program = Agent[Any] | Flow | Workflow[Any, ...]


def load_program(written: str, folder: Path | None = None) -> Program:
    """By a flow's name, `FILE.py:NAME` or `module:NAME`. Raises `Refused`.

    A file is looked for in `folder`, by default the working directory.
    """
    if written.endswith(".py"):
        raise Refused(f"say which program in {written} is meant, as in {written}:NAME")
    if not is_reference(written):
        return load_flow(written)
    program, module = load_written(written, (Agent, Flow, Workflow), folder or Path.cwd())
    assert isinstance(program, Agent | Flow | Workflow)
    if isinstance(program, Agent | Workflow) and not reference_to(program, program.made_in):
        program.made_in = module  # It was made elsewhere, and has its name only here.
    return program


def types_of(program: Program) -> tuple[ValueType | None, ValueType | None]:
    """The types of a program's input and output, where they are known."""
    if not isinstance(program, Agent):
        return program.input, program.output
    return STRING, TEXT if program.output is None else value_type_of(program.output)


def input_from_text(program: Program, text: str) -> Any:
    """The text itself if the program takes that, and else JSON.

    Raises `ValueError`, or for a flow `FlowFaults`.
    """
    if not isinstance(program, Workflow):
        return parse_input(program.checked, text) if isinstance(program, Flow) else text
    is_by_name = len(program.function.hints) > 1 and text.lstrip().startswith("{")
    if not is_by_name and takes(program, (text,)):
        return text
    try:
        value = load_json(text)
        program.input_from(*(((), value) if is_by_name else ((value,), {})))
    except (TypeError, ValueError) as error:
        wanted = f" of type {describe(program.input)}" if program.input else ""
        raise ValueError(f"the input must be JSON{wanted}: {error}") from None
    return value


def takes(workflow: Workflow[Any, ...], args: tuple[Any, ...]) -> bool:
    try:
        workflow.input_from(args, {})
    except (TypeError, ValueError):
        return False
    return True
