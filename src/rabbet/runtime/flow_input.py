"""A flow's input, from what a caller gives to the value that the flow reads."""

from typing import Any, NamedTuple

import msgspec

from rabbet.arguments import MAX_INPUT_BYTES
from rabbet.flow.faults import FlowFaults
from rabbet.flow.nodes import CheckedFlow
from rabbet.runtime.files import Intake
from rabbet.values import as_json, describe, normalised, shape_of
from rabbet.values.classes import shape_with_classes, without_computed
from rabbet.values.files import input_mismatch, map_files
from rabbet.values.numbers import load_written, with_decimals
from rabbet.values.refining import refuse_rounded
from rabbet.values.types import (
    DateTimeType,
    DateType,
    DecimalType,
    EnumType,
    FileType,
    StringType,
    has_class,
    holds,
)


class FlowInput(NamedTuple):
    value: Any
    given: Any
    """The value before its classes changed it, or None if they did not."""
    files: Intake


def parse_input(flow: CheckedFlow, text: str) -> Any:
    """An input as it is typed: JSON for a number, a boolean, a list or an object, and else text."""
    _limit(flow, len(text))
    wanted = flow.input
    is_word = isinstance(wanted, EnumType | DateType | DateTimeType | DecimalType | FileType)
    if isinstance(wanted, StringType) or (is_word and text[:1] != '"'):
        return text
    try:
        return with_decimals(load_written(text), shape_of(wanted).schema)
    except ValueError as error:
        raise _mismatch(flow, f"it must be JSON, and is not: {error}") from None


def read_input(flow: CheckedFlow, input: Any) -> FlowInput:
    """Check an input, read its files and run its classes' validators. Raises `FlowFaults`."""
    files = Intake()
    try:
        data = map_files(as_json(input), flow.input, files.take)
        refuse_rounded(data, flow.input)
        _limit(flow, len(data.encode() if isinstance(data, str) else msgspec.json.encode(data)))
        if not has_class(flow.input):
            return FlowInput(normalised(data, flow.input), None, files)
        from rabbet.runtime.catalogue.python_classes import find_class

        shape = shape_with_classes(flow.input, lambda each: find_class([each.root], each.name))
        value = shape.accept(data := without_computed(data, flow.input))
        return FlowInput(value, None if data == value else data, files)
    except (ValueError, LookupError) as error:
        if files.is_too_large:
            raise FlowFaults([flow.input_place.fault("too-large", str(error))]) from None
        raise _mismatch(flow, str(error)) from None


def checked_input(flow: CheckedFlow, input: Any) -> Any:
    return read_input(flow, input).value


def unread_input(flow: CheckedFlow, input: Any) -> Any:
    """`checked_input` for a workflow's code, whose replay must not depend on files or clocks."""
    if not (holds(flow.input, FileType) or has_class(flow.input)):
        return checked_input(flow, input)
    try:
        data = without_computed(as_json(input), flow.input)
    except ValueError as error:
        raise _mismatch(flow, str(error)) from None
    if why := input_mismatch(data, flow.input):
        raise _mismatch(flow, why)
    return data


def _limit(flow: CheckedFlow, size: int) -> None:
    if size > MAX_INPUT_BYTES:
        why = "the input is larger than 10 MB; pass a path instead, for an agent or a tool to read"
        raise FlowFaults([flow.input_place.fault("too-large", why)])


def _mismatch(flow: CheckedFlow, why: str) -> FlowFaults:
    message = f"the input does not fit `{describe(flow.input)}`: {why}"
    return FlowFaults([flow.input_place.fault("input-mismatch", message)])
