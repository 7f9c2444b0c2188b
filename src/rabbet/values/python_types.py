"""Making a JSON Schema from a Python type, and a value of that type from JSON, with pydantic.

Pydantic is slow to import, so this module is imported only when such a type is first used.
"""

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
from pydantic_core import SchemaValidator

from rabbet.values.json_data import as_json
from rabbet.values.schema_parts import DecimalSchema, Schema, TagSchema
from rabbet.values.unions import TAGS, UnionTagger
from rabbet.values.validation import mismatch_error
from rabbet.values.wording import ValuePath, came

_LONGEST_MESSAGE = 500
_ONE_SCHEMA = ("items", "additionalProperties", "propertyNames", "contentSchema", "not")
_SCHEMA_LISTS = ("anyOf", "allOf", "prefixItems")
_SCHEMA_MAPS = ("properties", "patternProperties")
# The generator leaves these keywords for the simplifier, which takes them out.
_DECIMAL = "x-rabbet-decimal"
_TAG = "x-rabbet-tag"


class PydanticAdapter:
    """A Python type's schema and validator. `label` names the type in error messages."""

    def __init__(self, annotation: Any, label: str = "") -> None:
        try:
            if sys.version_info < (3, 12):
                _patch_typed_dicts(annotation, set())
            self._adapter = TypeAdapter(annotation)
            generated = self._adapter.json_schema(schema_generator=_Generator)
            self._validator: Any = self._adapter
            tagger = UnionTagger(self._adapter.core_schema, _schema_of_class)
            if tagger.has_changes:
                # A model's own validator, which would otherwise be used, knows of no tags.
                self._validator = SchemaValidator(tagger.schema, _use_prebuilt=False)
                generated = _Generator().generate(tagger.schema)
        except (PydanticUserError, PydanticUndefinedAnnotation, NameError) as error:
            # Pydantic's further sentences advise on settings that would not help here.
            cause = str(error).partition("\n")[0].partition(". Set ")[0]
            raise TypeError(
                f"a model cannot fill in {label or repr(annotation)}: {cause}. Use JSON's own "
                "types, a pydantic model, a dataclass or a TypedDict, whose annotations can be "
                "resolved"
            ) from error
        self.schema = _SchemaSimplifier(generated.pop("$defs", {})).root(generated)

    def written_schema(self, exact: bool = False) -> tuple[Schema, bool]:
        """The schema of the JSON that a value is written as, and whether that is certain.

        It is not if a serialiser does not say what it returns. For `exact`, see `_ExactGenerator`.
        """
        generator = _ExactGenerator() if exact else _Generator()
        try:
            generated = generator.generate(self._adapter.core_schema, "serialization")
        except PydanticUserError:
            return {}, False
        return _SchemaSimplifier(generated.pop("$defs", {})).root(generated), generator.is_certain

    def check(self, value: Any) -> tuple[Any, Any]:
        """A Python value as this type, and as JSON data. Raises `Mismatch` if it is not of it."""
        try:
            try:
                checked = self._adapter.validate_python(value, strict=True)
            except ValidationError:  # It may be the type's JSON form, such as a dict for a model.
                checked = self.load(as_json(value))
        except ValueError:
            raise
        except Exception as error:  # From one of the user's validators.
            raise mismatch_error([((), f"{type(error).__name__}: {error}")]) from error
        text = self._adapter.dump_json(
            checked, by_alias=True, round_trip=True, warnings=False, fallback=as_json
        )
        return checked, msgspec.json.decode(text)

    def load(self, data: Any) -> Any:
        """The typed value for JSON data, with nothing coerced. Raises `Mismatch`."""
        try:
            return self._adapter.validate_json(msgspec.json.encode(data), strict=True)
        except ValidationError as error:
            problems = [_problem(each, data, ()) for each in error.errors(include_url=False)]
            raise mismatch_error(list(dict.fromkeys(problems))) from None

    def build(self, value: Any, path: ValuePath) -> Any:
        """Make the typed value from data that matches the schema, and run its validators."""
        try:
            return self._validator.validate_json(msgspec.json.encode(value))
        except ValidationError as error:
            problems = [_problem(each, value, path) for each in error.errors(include_url=False)]
            raise mismatch_error(list(dict.fromkeys(problems))) from None
        except Exception as error:  # Pydantic passes on a validator's KeyError and the like.
            problem = f"{type(error).__name__}: {error}"[:_LONGEST_MESSAGE]
            raise mismatch_error([(path, problem)]) from error


def _problem(error: Mapping[str, Any], value: Any, path: ValuePath) -> tuple[ValuePath, str]:
    for step in error["loc"]:  # Skip the names of union members, which are no keys of the value.
        if (isinstance(value, dict) and step in value) or (
            isinstance(value, list) and step in range(len(value))
        ):
            value, path = value[step], (*path, step)
    if error["type"] == "missing":
        return (*path, *error["loc"][-1:]), "it is missing"
    message = error["msg"].removeprefix("Value error, ").removeprefix("Assertion failed, ")
    message = message[:_LONGEST_MESSAGE]
    if error["loc"][-1:] == ("[key]",):
        return path, f"unexpected key ({message})"
    return path, message if isinstance(value, dict | list) else f"{message}, got {came(value)}"


def _schema_of_class(cls: type) -> Schema:
    generated = TypeAdapter(cls).json_schema(schema_generator=_Generator)
    return _SchemaSimplifier(generated.pop("$defs", {})).root(generated)


class _Generator(GenerateJsonSchema):
    is_certain = True
    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False  # A title would only repeat the field's name, and cost tokens.

    def generate_inner(self, schema: Any) -> Schema:
        generated = super().generate_inner(schema)
        cls = schema.get("cls") or schema.get("function")
        if isinstance(cls, type) and issubclass(cls, tuple) and hasattr(cls, "_fields"):
            # A named tuple is sent as a list, which does not show the names.
            return {"description": f"[{', '.join(cls._fields)}]"} | generated
        return generated

    def ser_schema(self, schema: Any) -> Any:
        if schema["type"].startswith("function") and "return_schema" not in schema:
            is_users = not getattr(schema["function"], "__module__", "").startswith("pydantic")
            self.is_certain &= not is_users
        return super().ser_schema(schema)

    def decimal_schema(self, schema: Any) -> Schema:
        generated = super().decimal_schema(schema)
        for branch in generated.get("anyOf", ()):
            if branch.get("type") == "number":
                branch[_DECIMAL] = True
        return generated

    def is_subclass_schema(self, schema: Any) -> Schema:
        return self.handle_invalid_for_json_schema(schema, "a class as a value")

    def tagged_union_schema(self, schema: Any) -> Schema:
        if TAGS not in schema.get("metadata", ()):
            return super().tagged_union_schema(schema)
        key, branches = schema["metadata"][TAGS]
        return {
            "anyOf": [
                self.generate_inner(branch) | ({_TAG: [key, name]} if name else {})
                for name, branch in branches
            ]
        }


class _ExactGenerator(_Generator):
    """Says what is sure to be written: which strings are decimals, and every field of a class."""

    def decimal_schema(self, schema: Any) -> Schema:
        return {"type": "string", "format": "decimal"}

    def field_is_required(self, field: Any, total: bool) -> bool:
        if field["type"] == "typed-dict-field":
            return super().field_is_required(field, total)
        return not field.get("serialization_exclude_if")

    def ser_schema(self, schema: Any) -> Any:
        self.is_certain = True
        generated = super().ser_schema(schema)
        return generated if self.is_certain else {}


class _SchemaSimplifier:
    """Rewrites pydantic's schema in the plainest form, which the most providers can read.

    Objects refuse extra keys, and references are inlined unless a type contains itself.
    """

    def __init__(self, definitions: dict[str, Schema]) -> None:
        self._definitions = definitions
        self._open: list[str] = []
        self._recursive: dict[str, Schema] = {}
        self._tagged: dict[str, tuple[str, list[str]]] = {}

    def root(self, schema: Schema) -> Schema:
        simplified = self._plain(schema)
        for name, (original, tag) in self._tagged.items():
            self._recursive[name] = _with_tag(self._recursive[original], *tag)
        if "$ref" in simplified:
            simplified = self._recursive[simplified.pop("$ref").rpartition("/")[2]] | simplified
        return simplified | {"$defs": self._recursive} if self._recursive else simplified

    def _plain(self, schema: Schema | bool) -> Schema:
        if isinstance(schema, bool):  # A user's own schema may have these. Pydantic checks them.
            return {}
        plain: Schema = {}
        for key, value in schema.items():
            key = "anyOf" if key == "oneOf" else key
            if key in _ONE_SCHEMA and isinstance(value, dict):
                plain[key] = self._plain(value)
            elif key == "items":  # The boolean and list forms of `items` are left to pydantic.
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
        if plain.pop(_DECIMAL, False):
            return DecimalSchema(plain)
        tag = plain.pop(_TAG, None)
        plain = self._inlined(plain) if "$ref" in plain else plain
        if tag and "$ref" in plain:  # The class contains itself, and may not be finished yet.
            folder, _, original = plain["$ref"].rpartition("/")
            self._tagged[name := "-".join([original, *tag])] = (original, tag)
            return plain | {"$ref": f"{folder}/{name}"}
        return _with_tag(plain, *tag) if tag else plain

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


def _with_tag(schema: Schema, key: str, name: str) -> Schema:
    return schema | {
        "properties": {key: TagSchema(type="string", enum=[name]), **schema.get("properties", {})},
        "required": [key, *schema.get("required", ())],
    }


def _is_json(value: Any) -> bool:
    """Whether JSON can hold the value. It cannot hold a default of infinity, for example."""
    try:
        json.dumps(value, allow_nan=False)
    except (TypeError, ValueError):
        return False
    return True


def typed_dict(name: str, annotations: Mapping[str, Any], required: Collection[str]) -> Any:
    """Make a TypedDict. Unlike a pydantic model, it can have any name as a key."""
    make: Any = typing_extensions.TypedDict
    made = make(name, dict(annotations))
    made.__required_keys__ = frozenset(required)
    made.__optional_keys__ = frozenset(annotations) - made.__required_keys__
    return made


def _patch_typed_dicts(annotation: Any, seen: set[type]) -> None:
    """Make each `typing.TypedDict` within an annotation usable by pydantic before Python 3.12.

    There pydantic accepts only the backport in `typing_extensions`, so each class is given a hook
    that returns the schema of an equal backported class.
    """
    for argument in typing.get_args(annotation):
        _patch_typed_dicts(argument, seen)
    cls: Any = typing.get_origin(annotation) or annotation
    if not isinstance(cls, type) or cls in seen or hasattr(cls, "__pydantic_validator__"):
        return
    seen.add(cls)
    is_named_tuple = issubclass(cls, tuple) and hasattr(cls, "_fields")
    if not (typing_extensions.is_typeddict(cls) or dataclasses.is_dataclass(cls) or is_named_tuple):
        return
    hints = typing.get_type_hints(cls, localns={cls.__name__: cls}, include_extras=True)
    if typing.is_typeddict(cls) and not hasattr(cls, "__get_pydantic_core_schema__"):
        _delegate_to_backport(cls, hints)
    for hint in hints.values():
        _patch_typed_dicts(hint, seen)


def _delegate_to_backport(cls: Any, hints: dict[str, Any]) -> None:
    backport = typed_dict(cls.__name__, hints, cls.__required_keys__)
    for attribute in ("__doc__", "__module__", "__parameters__", "__pydantic_config__"):
        if hasattr(cls, attribute):
            setattr(backport, attribute, getattr(cls, attribute))

    def schema_of_backport(source: Any, handler: Any) -> Any:
        arguments = typing.get_args(source)
        return handler.generate_schema(GenericAlias(backport, arguments) if arguments else backport)

    cls.__get_pydantic_core_schema__ = schema_of_backport
