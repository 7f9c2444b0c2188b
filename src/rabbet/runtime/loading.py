"""Loading a program by what a person types: a flow's name, `FILE.py:NAME` or `module:NAME`."""

from pathlib import Path
from typing import Any

from rabbet.agent import Agent
from rabbet.errors import Refused
from rabbet.runtime.flow import Flow, load_flow
from rabbet.runtime.programs.references import is_reference, load_written, reference_to
from rabbet.runtime.python_workflow import Workflow

Program = Agent[Any] | Flow | Workflow[Any, ...]


def load_program(written: str, folder: Path | None = None) -> Program:
    """A file is looked for in `folder`, by default the working directory. Raises `Refused`."""
    if written.endswith(".py"):
        raise Refused(f"say which program in {written} is meant, as in {written}:NAME")
    if not is_reference(written):
        return load_flow(written)
    program, module = load_written(written, (Agent, Flow, Workflow), folder or Path.cwd())
    assert isinstance(program, Agent | Flow | Workflow)
    if isinstance(program, Agent | Workflow) and not reference_to(program, program.made_in):
        program.made_in = module  # It was made elsewhere, and has its name only here.
    return program
