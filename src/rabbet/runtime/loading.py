"""A program and its input as a person types them, whatever the kind of program."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from rabbet.agent import Agent
from rabbet.errors import Refused
from rabbet.runtime.flow import Flow, load_flow
from rabbet.runtime.flow_input import parse_input
from rabbet.runtime.programs.references import is_reference, load_written, reference_to
from rabbet.runtime.python_workflow import Workflow
from rabbet.values import describe, shape_of, value_type_of
from rabbet.values.classes import taken_type
from rabbet.values.numbers import load_written as load_numbers
from rabbet.values.numbers import with_decimals
from rabbet.values.schema_parts import Schema
from rabbet.values.types import STRING, TEXT, Field, JsonType, ObjectType, ValueType, holds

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


def input_type(program: Program) -> ValueType:
    """Unlike `types_of`, it has a workflow's dates and decimals, and JSON for what is unknown."""
    if not isinstance(program, Workflow):
        return program.input if isinstance(program, Flow) else STRING
    schemas = parameter_schemas(program)
    fields = {
        name: Field(taken_type(schemas[name]), each.default is not each.empty)
        for name, each in program.function.signature.parameters.items()
    }
    return next(iter(fields.values())).type if len(fields) == 1 else ObjectType(fields)


def known_input_type(program: Program) -> ValueType | None:
    """None only if a part of it has no type. A workflow's `input` has none for a decimal too."""
    if type := types_of(program)[0]:
        return type
    return None if holds(type := input_type(program), JsonType) else type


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
        value = input_from_json(program, load_numbers(text))
        program.input_from(*(((), value) if is_by_name else ((value,), {})))
    except (TypeError, ValueError) as error:
        wanted = f" of type {describe(program.input)}" if program.input else ""
        raise ValueError(f"the input must be JSON{wanted}: {error}") from None
    return value


def input_from_json(program: Program, value: Any) -> Any:
    """Plain data from what `numbers.load_written` gave, in which decimals keep every digit."""
    if not isinstance(program, Workflow):
        schema = shape_of(program.input).schema if isinstance(program, Flow) else {}
        return with_decimals(value, schema)
    schemas = parameter_schemas(program)
    if len(schemas) > 1 and isinstance(value, dict) and value.keys() <= schemas.keys():
        return {name: with_decimals(each, schemas[name]) for name, each in value.items()}
    return with_decimals(value, next(iter(schemas.values()), {}))


def parameter_schemas(workflow: Workflow[Any, ...]) -> dict[str, Schema]:
    """Each parameter's JSON Schema, which is empty if pydantic can make none."""
    schemas: dict[str, Schema] = {name: {} for name in workflow.function.hints}
    for name, hint in workflow.function.hints.items():
        with suppress(TypeError):
            schemas[name] = shape_of(hint).schema
    return schemas


def only_field(type: ValueType, given: Collection[str] = ()) -> tuple[str | None, ValueType]:
    """The one field that an object needs besides those `given`, with its type. Else the type."""
    fields = type.fields if isinstance(type, ObjectType) else {}
    needed = [name for name in fields if not (fields[name].may_be_left_out or name in given)]
    return (needed[0], fields[needed[0]].type) if len(needed) == 1 else (None, type)


def takes(workflow: Workflow[Any, ...], args: tuple[Any, ...]) -> bool:
    try:
        workflow.input_from(args, {})
    except (TypeError, ValueError):
        return False
    return True
