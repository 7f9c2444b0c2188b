"""Offering a tool under a schema of another shape, and translating its calls both ways.

Everything outside the wires, including the stored history, has only the tool's own shape.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from rabbet.models.codec import encode
from rabbet.models.messages import AssistantMessage
from rabbet.models.model import ToolSpec
from rabbet.models.profiles import Quirk
from rabbet.models.wires.reader import Json
from rabbet.models.wires.schemas import DEFINITIONS, each_subschema, object_root, pointed_at

WRAPPER = "arguments"
"""The one property of the object that is put around a schema which cannot be a root."""

_NOT_AT_ROOT = {"anyOf", "oneOf", "allOf", "not", "enum"}
_PLAIN_NAME = re.compile(r"[a-zA-Z0-9_.-]{1,64}")

# Values stay as they were written, so no number loses a digit on the way.
_members = msgspec.json.Decoder(dict[str, Raw]).decode
_elements = msgspec.json.Decoder(list[Raw]).decode


class OfferedTool:
    """A tool as one server is told of it."""

    def __init__(self, spec: ToolSpec, plain_names: bool, array_items: bool) -> None:
        self._schema = schema = spec.parameters
        self._is_wrapped = not _NOT_AT_ROOT.isdisjoint(object_root(schema))
        self._aliases = _aliases(schema) if plain_names else {}
        self._names = {alias: name for name, alias in self._aliases.items()}
        self._array_items = array_items
        self.is_translated = self._is_wrapped or bool(self._aliases)
        offered = self._reshaped(schema)
        if self._is_wrapped:
            definitions = {key: offered.pop(key) for key in DEFINITIONS if key in offered}
            offered = {key: offered[key] for key in offered if key not in ("$schema", "$id")}
            properties = {WRAPPER: {"type": "object"} | offered}
            offered = {"properties": properties, "required": [WRAPPER], **definitions}
        self.spec = ToolSpec(spec.name, spec.description, offered)

    @classmethod
    def of(cls, spec: ToolSpec, quirks: frozenset[Quirk]) -> OfferedTool:
        rules = "plain_property_names" in quirks, "array_items" in quirks
        offered: OfferedTool | None = spec.encodings.get(rules)
        if offered is None:
            offered = spec.encodings[rules] = cls(spec, *rules)
        return offered

    def to_server(self, arguments: str) -> str:
        with suppress(ValueError, RecursionError):
            _members(arguments)
            value = self._renamed(Raw(arguments), [self._schema], outwards=True)
            return encode({WRAPPER: value} if self._is_wrapped else value).decode()
        return arguments

    def from_server(self, arguments: str) -> str:
        """Arguments of any other shape are passed on, for the tool's own check to judge."""
        with suppress(ValueError, RecursionError):
            value, members = Raw(arguments), _members(arguments)
            if self._is_wrapped and members.keys() == {WRAPPER}:
                _members(value := members[WRAPPER])
            return encode(self._renamed(value, [self._schema], outwards=False)).decode()
        return arguments

    def _reshaped(self, schema: Json) -> Json:
        changed = each_subschema(schema, self._reshaped)
        if self._array_items:
            changed = _with_items(changed)
        if not self.is_translated:
            return changed
        alias = self._aliases.get
        if isinstance(properties := changed.get("properties"), dict):
            changed["properties"] = {
                alias(name, name): _labelled(child, name) if alias(name) else child
                for name, child in properties.items()
            }
        if isinstance(changed.get("required"), list):
            changed["required"] = [alias(name, name) for name in changed["required"]]
        if isinstance(reference := changed.get("$ref"), str) and reference.startswith("#"):
            path = reference.split("/")[1:]
            if self._is_wrapped and not (path and path[0] in DEFINITIONS):
                path = ["properties", WRAPPER, *path]
            steps = zip(["", *path], path, strict=False)
            path = [alias(step, step) if before == "properties" else step for before, step in steps]
            changed["$ref"] = "/".join(["#", *path])
        return changed

    def _renamed(self, value: Raw, schemas: list[Any], *, outwards: bool) -> Any:
        """Rename only the keys that a schema declares there. Those of a free dict are data."""
        opening = bytes(value).lstrip()[:1]
        if not (self._aliases and schemas) or opening not in (b"{", b"["):
            return value
        schemas = list(self._alternatives(schemas, set()))
        if opening == b"[":
            return [
                self._renamed(item, [_of_element(s, index) for s in schemas], outwards=outwards)
                for index, item in enumerate(_elements(value))
            ]
        declared = {name for schema in schemas for name in schema.get("properties") or ()}
        renamed = {}
        for key, item in _members(value).items():
            name = key if outwards or self._names.get(key) not in declared else self._names[key]
            inner = [child for schema in schemas for child in _of_member(schema, name)]
            new = self._aliases.get(name, name) if outwards and name in declared else name
            renamed[new] = self._renamed(item, inner, outwards=outwards)
        return renamed

    def _alternatives(self, schemas: list[Any], seen: set[int]) -> Iterator[Json]:
        """The schemas, and all those that they refer to or combine."""
        for schema in schemas:
            if isinstance(schema, dict) and id(schema) not in seen:
                seen.add(id(schema))
                yield schema
                others = [pointed_at(self._schema, schema.get("$ref"))]
                others += [schema.get(key) for key in ("then", "else")]
                others += [s for key in ("anyOf", "oneOf", "allOf") for s in schema.get(key, ())]
                yield from self._alternatives(others, seen)


def translated(
    message: AssistantMessage, tools: Mapping[str, OfferedTool], *, outwards: bool
) -> AssistantMessage:
    """A reply with the arguments of its calls in the server's shape, or back in the tools' own."""
    if not any(call.name in tools for call in message.calls):
        return message
    convert = OfferedTool.to_server if outwards else OfferedTool.from_server
    calls = [
        replace(c, arguments=convert(tools[c.name], c.arguments)) if c.name in tools else c
        for c in message.calls
    ]
    return replace(message, calls=tuple(calls))


def _aliases(root: Json) -> dict[str, str]:
    """A plain name for each property that lacks one. It differs from every other in the schema."""
    names: dict[str, None] = {}

    def collect(schema: Json) -> Json:
        names.update(dict.fromkeys(schema.get("properties") or ()))
        return each_subschema(schema, collect)

    collect(root)
    aliases: dict[str, str] = {}
    for name in [name for name in names if not _PLAIN_NAME.fullmatch(name)]:
        letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
        alias = stem = re.sub(r"[^\w.-]+", "_", letters).strip("_")[:56] or "field"
        number = 1
        while alias in names:
            number += 1
            alias = f"{stem}_{number}"
        aliases[name], names[alias] = alias, None
    return aliases


def _labelled(schema: Any, name: str) -> Json:
    """The model reads a property's own name in its description, since errors will use that."""
    fields: Json = schema if isinstance(schema, dict) else {}
    return fields | {"description": f'"{name}". {fields.get("description", "")}'.strip()}


def _with_items(schema: Json) -> Json:
    kind, items = schema.get("type"), schema.get("items")
    is_array = kind == "array" or (isinstance(kind, list) and "array" in kind)
    if isinstance(items, dict) or not (is_array or "prefixItems" in schema):
        return schema
    if isinstance(items, list):  # A tuple, as older drafts wrote it.
        schema = schema | {"prefixItems": items}
    prefix = schema.get("prefixItems") or []
    if items is False:
        schema = {"maxItems": len(prefix)} | schema
    if schema.get("maxItems") != len(prefix) or not prefix:
        return schema | {"items": {}}
    kinds = [each for position, each in enumerate(prefix) if each not in prefix[:position]]
    return schema | {"items": kinds[0] if len(kinds) == 1 else {"anyOf": kinds}}


def _of_element(schema: Json, index: int) -> Any:
    items = schema.get("items")
    prefix = items if isinstance(items, list) else schema.get("prefixItems") or []
    return prefix[index] if index < len(prefix) else items


def _of_member(schema: Json, name: str) -> list[Any]:
    if name in (properties := schema.get("properties") or {}):
        return [properties[name]]
    return [schema.get("additionalProperties"), *schema.get("patternProperties", {}).values()]
