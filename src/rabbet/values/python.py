"""Python types, through pydantic. This module is imported on the first use of one."""

import dataclasses
import json
import sys
import typing
from collections.abc import Collection, Mapping
from types import GenericAlias
from typing import Any

import msgspec
import typing_extensions
from pydantic import PydanticUndefinedAnnotation, PydanticUserError, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema

from rabbet.values.conform import Schema, refusal
from rabbet.values.wording import Path, came

_LONGEST_MESSAGE = 500
_ONE_SCHEMA = ("items", "additionalProperties", "propertyNames", "contentSchema", "not")
_SCHEMA_LISTS = ("anyOf", "allOf", "prefixItems")
_SCHEMA_MAPS = ("properties", "patternProperties")


class Adapter:
    def __init__(self, annotation: Any, called: str = "") -> None:
        try:
            if sys.version_info < (3, 12):
                _admit_typed_dicts(annotation, set())
            self._adapter = TypeAdapter(annotation)
            generated = self._adapter.json_schema(schema_generator=_Generator)
        except (PydanticUserError, PydanticUndefinedAnnotation, NameError) as error:
            # Pydantic's further sentences advise on settings that would not help here.
            cause = str(error).partition("\n")[0].partition(". Set ")[0]
            raise TypeError(
                f"a model cannot fill in {called or repr(annotation)}: {cause}. Use JSON's own "
                "types, a pydantic model, a dataclass or a TypedDict, whose annotations can be "
                "resolved"
            ) from error
        self.schema = _Publisher(generated.pop("$defs", {})).root(generated)

    def build(self, value: Any, path: Path) -> Any:
        """The typed value for data that matches the schema. Validators may still refuse it."""
        try:
            return self._adapter.validate_json(msgspec.json.encode(value))
        except ValidationError as error:
            problems = [_problem(each, value, path) for each in error.errors(include_url=False)]
            raise refusal(list(dict.fromkeys(problems))) from None
        except Exception as error:  # Pydantic passes on a validator's KeyError and the like.
            problem = f"{type(error).__name__}: {error}"[:_LONGEST_MESSAGE]
            raise refusal([(path, problem)]) from error


def _problem(error: Mapping[str, Any], value: Any, path: Path) -> tuple[Path, str]:
    for step in error["loc"]:  # It also has the names of union members, which lead nowhere.
        if (isinstance(value, dict) and step in value) or (
            isinstance(value, list) and step in range(len(value))
        ):
            value, path = value[step], (*path, step)
    message = error["msg"].removeprefix("Value error, ").removeprefix("Assertion failed, ")
    message = message[:_LONGEST_MESSAGE]
    if error["loc"][-1:] == ("[key]",):
        return path, f"unexpected key ({message})"
    return path, message if isinstance(value, dict | list) else f"{message}, got {came(value)}"


class _Generator(GenerateJsonSchema):
    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False  # It would repeat the field's name, at a price in tokens.


class _Publisher:
    """Rewrites pydantic's schema in the plainest form, which the most providers can read.

    Objects are closed, and only a type that contains itself stays a `$ref`.
    """

    def __init__(self, definitions: dict[str, Schema]) -> None:
        self._definitions = definitions
        self._open: list[str] = []
        self._recursive: dict[str, Schema] = {}

    def root(self, schema: Schema) -> Schema:
        published = self._plain(schema)
        if "$ref" in published:
            published = self._recursive[published.pop("$ref").rpartition("/")[2]] | published
        return published | {"$defs": self._recursive} if self._recursive else published

    def _plain(self, schema: Schema | bool) -> Schema:
        if isinstance(schema, bool):  # As in a user's own schema, which pydantic then checks.
            return {}
        plain: Schema = {}
        for key, value in schema.items():
            key = "anyOf" if key == "oneOf" else key
            if key in _ONE_SCHEMA and isinstance(value, dict):
                plain[key] = self._plain(value)
            elif key == "items":  # Its older forms are left to pydantic.
                plain[key] = {}
            elif key in _SCHEMA_LISTS:
                plain[key] = [self._plain(each) for each in value]
            elif key in _SCHEMA_MAPS:
                plain[key] = {name: self._plain(each) for name, each in value.items()}
            elif key == "const":
                plain["enum"] = [value]
            elif key == "type" and isinstance(value, list):
                plain["anyOf"] = [{"type": each} for each in value]
            elif key != "discriminator" and _is_json(value):
                plain[key] = value
        if "properties" in plain:
            plain["additionalProperties"] = False
        return self._inlined(plain) if "$ref" in plain else plain

    def _inlined(self, reference: Schema) -> Schema:
        name = reference["$ref"].rpartition("/")[2]
        if name in self._open or name in self._recursive:
            self._recursive.setdefault(name, {})
            return reference
        self._open.append(name)
        definition = self._plain(self._definitions[name])
        self._open.pop()
        if name in self._recursive:
            self._recursive[name] = definition
            return reference
        return definition | {key: value for key, value in reference.items() if key != "$ref"}


def _is_json(value: Any) -> bool:
    """A default may be infinite."""
    try:
        json.dumps(value, allow_nan=False)
    except (TypeError, ValueError):
        return False
    return True


def typed_dict(name: str, annotations: Mapping[str, Any], required: Collection[str]) -> Any:
    """A TypedDict, which unlike a pydantic model can have any name as a key."""
    make: Any = typing_extensions.TypedDict
    made = make(name, dict(annotations))
    made.__required_keys__ = frozenset(required)
    made.__optional_keys__ = frozenset(annotations) - made.__required_keys__
    return made


def _admit_typed_dicts(annotation: Any, seen: set[type]) -> None:
    """Before Python 3.12 pydantic refuses `typing.TypedDict`, so point each one to a twin."""
    for argument in typing.get_args(annotation):
        _admit_typed_dicts(argument, seen)
    cls: Any = typing.get_origin(annotation) or annotation
    if not isinstance(cls, type) or cls in seen or hasattr(cls, "__pydantic_validator__"):
        return
    seen.add(cls)
    if not (typing_extensions.is_typeddict(cls) or dataclasses.is_dataclass(cls)):
        return
    hints = typing.get_type_hints(cls, localns={cls.__name__: cls}, include_extras=True)
    if typing.is_typeddict(cls) and not hasattr(cls, "__get_pydantic_core_schema__"):
        _point_to_twin(cls, hints)
    for hint in hints.values():
        _admit_typed_dicts(hint, seen)


def _point_to_twin(cls: Any, hints: dict[str, Any]) -> None:
    twin = typed_dict(cls.__name__, hints, cls.__required_keys__)
    for attribute in ("__doc__", "__module__", "__parameters__", "__pydantic_config__"):
        if hasattr(cls, attribute):
            setattr(twin, attribute, getattr(cls, attribute))

    def schema_of_twin(source: Any, handler: Any) -> Any:
        arguments = typing.get_args(source)
        return handler.generate_schema(GenericAlias(twin, arguments) if arguments else twin)

    cls.__get_pydantic_core_schema__ = schema_of_twin
