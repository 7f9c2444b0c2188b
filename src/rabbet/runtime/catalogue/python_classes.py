"""Finding a class that a flow uses as a type, by its name in the roots' `tools/` folders."""

import dataclasses
import json
from collections.abc import Sequence
from contextlib import suppress
from enum import Enum
from pathlib import Path

from msgspec.structs import replace

from rabbet.flow.check import Missing
from rabbet.flow.faults import FlowFaults
from rabbet.runtime.catalogue.python_tools import PythonTools, import_fault
from rabbet.runtime.catalogue.tool_digest import code_of, digest
from rabbet.runtime.catalogue.tool_modules import ToolFolder
from rabbet.values import ValueType, nearest, shape_of
from rabbet.values.classes import exact_type, lost_field, names_a_path
from rabbet.values.notation import BUILT_IN
from rabbet.values.types import PythonClass

_KINDS = "a pydantic model, a dataclass, a TypedDict or an enum of strings"


def find_class(roots: Sequence[str | Path], name: str) -> type:
    """Raises a `LookupError` that says what to do."""
    try:
        return _definition(PythonTools(roots), name)[2]
    except Missing as missing:
        raise Missing(str(missing) or f"no file of `tools/` has the class {name}") from None


def class_type(tools: PythonTools, name: str) -> ValueType:
    """Raises `Missing`, with no message if there is nothing of that name or like it."""
    folder, stem, cls = _definition(tools, name)
    try:
        takes, type = shape_of(cls).schema, exact_type(cls)
    except (NameError, TypeError) as error:
        raise Missing(f"the class {name} cannot be a type: {error}") from None
    if type is None:
        raise Missing(f"no flow type has the form of the class {name}; make it {_KINDS}")
    if names_a_path(takes):
        raise Missing(
            f"the class {name} has a path, with which a model or a request could name any file "
            "here; make that field a string, or take a `file` beside the class"
        )
    if field := lost_field(cls):
        raise Missing(
            f"a flow holds {name} as the JSON that it is written as, which would lose `{field}`; "
            "make that field neither secret nor excluded, and give it one alias or none"
        )
    root = str(folder.path(stem).parents[1])
    return replace(
        type, python=PythonClass(name, root, digest(code_of(folder, cls)), json.dumps(takes))
    )


def _definition(tools: PythonTools, name: str) -> tuple[ToolFolder, str, type]:
    try:
        names = []
        for folder in tools.folders():
            held = {stem: vars(module) for stem, module in folder.modules.items()}
            found = {each[name]: stem for stem, each in held.items() if _is_class(each.get(name))}
            if len(found) > 1:
                first, second, *_ = map(folder.path, found.values())
                raise Missing(f"{first} and {second} both have a class {name}; rename one")
            for cls, stem in found.items():
                return folder, stem, cls
            for stem in folder.failures:
                if name.encode() in folder.sources[stem]:
                    raise Missing(f"{name} is in a broken file: {import_fault(folder, stem)}")
            if name.lower() not in BUILT_IN:
                for stem in (stem for stem, each in held.items() if name in each):
                    raise Missing(f"{name} in {folder.path(stem)} is no type; make it {_KINDS}")
            names += [key for each in held.values() for key, v in each.items() if _is_class(v)]
    except FlowFaults as unreadable:
        raise Missing(str(unreadable)) from None
    meant = None if name.lower() in BUILT_IN else nearest(name, names)
    raise Missing(f'"{name}" is not a type; did you mean {meant}?' if meant else "")


def _is_class(value: object) -> bool:
    with suppress(Exception):  # A lazy proxy may raise when any attribute is read.
        return isinstance(value, type) and (
            issubclass(value, Enum)
            or dataclasses.is_dataclass(value)
            or hasattr(value, "__pydantic_fields__")
            or hasattr(value, "__required_keys__")
        )
    return False
