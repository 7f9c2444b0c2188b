"""Letting a model say which class of a union it means, where the fields alone do not tell.

Such classes get one more field, which holds the class's name. This is done to a copy of pydantic's
core schema, so that it reaches unions at any depth and leaves the user's classes as they are.
"""

from collections.abc import Callable
from itertools import chain, combinations, count
from typing import Any

from pydantic_core import core_schema

from rabbet.values.readable import readable
from rabbet.values.schema_parts import Schema

TAGS = "rabbet_tags"
"""In the metadata of a rewritten union: the added field, and each branch with its name or None."""

_UNTAGGED = ""
_NOT_SCHEMAS = ("metadata", "default", "serialization", "config", "expected", "members")
_WRAPPERS = ("function-before", "function-after", "function-wrap")


class UnionTagger:
    """`schema` is the rewritten core schema. `describe` gives the JSON Schema of a class."""

    def __init__(self, core: Any, describe: Callable[[type], Schema]) -> None:
        self._definitions = {each["ref"]: each for each in core.get("definitions", ())}
        self._describe = describe
        self.has_changes = False
        self.schema = self._rewritten(core)

    def _rewritten(self, part: Any) -> Any:
        if type(part) in (list, tuple):
            return type(part)(map(self._rewritten, part))
        if not isinstance(part, dict):
            return part
        if not isinstance(kind := part.get("type"), str):
            return {key: self._rewritten(each) for key, each in part.items()}
        copy = {k: each if k in _NOT_SCHEMAS else self._rewritten(each) for k, each in part.items()}
        # The JSON Schema has refused every extra key by now, apart from the added field.
        if copy.get("config", {}).get("extra_fields_behavior") == "forbid":
            copy["config"] = copy["config"] | {"extra_fields_behavior": "ignore"}
        if copy.get("extra_behavior") == "forbid":
            copy["extra_behavior"] = "ignore"
        mended = readable(copy)
        self.has_changes |= mended is not copy
        return self._tagged(copy) if kind == "union" else mended

    def _tagged(self, union: Any) -> Any:
        choices = self._choices(union)
        classes = {at: found for at, each in enumerate(choices) if (found := self._class_of(each))}
        if len(classes) < 2:
            return union
        fields = {at: self._describe(each["cls"]) for at, each in classes.items()}
        pairs = (pair for pair in combinations(fields, 2) if _overlap(*map(fields.get, pair)))
        if not (alike := sorted(set(chain.from_iterable(pairs)))):
            return union
        self.has_changes = True
        taken = {name for each in fields.values() for name in each.get("properties", ())}
        key, names = _unused("type", taken), dict[int, str]()
        for at in alike:
            names[at] = _unused(classes[at]["cls"].__name__, {*names.values()})
        branches = {names[at]: _without(key, choices[at], classes[at]) for at in alike}

        def chosen(value: Any) -> str:
            name = value.get(key) if isinstance(value, dict) else None
            return name if isinstance(name, str) and name in branches else _UNTAGGED

        tags = (key, [(names.get(at), each) for at, each in enumerate(choices)])
        reference, metadata = union.pop("ref", None), union.pop("metadata", {}) | {TAGS: tags}
        return core_schema.tagged_union_schema(
            branches | {_UNTAGGED: union}, chosen, ref=reference, metadata=metadata
        )

    def _choices(self, union: Any) -> list[Any]:
        """The union's branches, and those of any union among them."""
        found = []
        for each in union["choices"]:
            choice = each[0] if isinstance(each, tuple) else each
            if TAGS in choice.get("metadata", ()):
                choice = choice["choices"][_UNTAGGED]
            found += self._choices(choice) if choice["type"] == "union" else [choice]
        return found

    def _class_of(self, schema: Any) -> Any:
        while schema["type"] in (*_WRAPPERS, "definition-ref"):
            schema = schema.get("schema") or self._definitions[schema["schema_ref"]]
        is_class = schema["type"] in ("model", "dataclass") and not schema.get("root_model")
        return schema if is_class else None


def _unused(name: str, taken: set[str]) -> str:
    names = chain([name], (f"{name}_{number}" for number in count(2)))
    return next(each for each in names if each not in taken)


def _without(key: str, choice: Any, of_class: Any) -> Any:
    """Most classes ignore the added field. It is taken out for those that would see it."""
    early = ("function-before", "function-wrap")
    has_validator = choice["type"] in early or of_class["schema"]["type"] in early
    if not (has_validator or of_class.get("config", {}).get("extra_fields_behavior") == "allow"):
        return choice
    return core_schema.no_info_before_validator_function(
        lambda value: {name: item for name, item in value.items() if name != key}, choice
    )


def _overlap(one: Any, other: Any) -> bool:
    """Whether some object may match both schemas."""
    ours, theirs = one.get("properties", {}), other.get("properties", {})
    required = {*one.get("required", ()), *other.get("required", ())}
    if not required <= ours.keys() & theirs.keys():
        return False
    for name in ours.keys() & theirs.keys():
        values = [_values(each[name]) for each in (ours, theirs)]
        if all(values) and not any(each in values[1] for each in values[0]):
            return False  # The user has a tag of their own.
    return True


def _values(field: Any) -> list[Any]:
    if not isinstance(field, dict):
        return []
    return [field["const"]] if "const" in field else list(field.get("enum", ()))
