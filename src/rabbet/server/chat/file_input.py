"""A chat message with attachments, as the input of a flow that takes files."""

from collections.abc import Sequence
from typing import Any

from rabbet.models import Media, UserMessage
from rabbet.runtime.flow import Flow
from rabbet.runtime.flow_input import parse_input
from rabbet.runtime.loading import Program
from rabbet.values import ValueType
from rabbet.values.types import FileType, ListType, ObjectType, StringType, holds


def takes_files(program: Program) -> bool:
    return isinstance(program, Flow) and holds(program.input, FileType)


def input_with_files(flow: Flow, message: UserMessage) -> Any:
    """The attachments fill the files, and the text the rest. Raises `ValueError`."""
    if not isinstance(flow.input, ObjectType):
        return _filled({"input": flow.input}, message.media, flow.name)["input"]
    fields, text = flow.input.fields, message.text.strip()
    places = {name: field.type for name, field in fields.items() if holds(field.type, FileType)}
    files = _filled(places, message.media, flow.name)
    others = [name for name in fields if name not in places]
    if not (text and others):
        return files
    needed = [name for name in others if not fields[name].may_be_left_out]
    strings = [name for name in needed or others if isinstance(fields[name].type, StringType)]
    if text.startswith("{") or len(needed) > 1 or (needed and not strings):
        given = parse_input(flow.checked, text)
        return given | files if isinstance(given, dict) else given
    return {strings[0]: message.text, **files} if strings else files


def _filled(places: dict[str, ValueType], media: Sequence[Media], flow: str) -> dict[str, Any]:
    """In order, each `file` takes one attachment, and a list of files takes all that are left."""
    left, files = list(media), dict[str, Any]()
    for name, type in places.items():
        if isinstance(type, FileType) and left:
            files[name] = left.pop(0)
        elif isinstance(type, ListType) and isinstance(type.item, FileType):
            files[name], left = left, []
    if left:
        raise ValueError(f"{flow} has a place for {len(media) - len(left)} of the attachments")
    return files
