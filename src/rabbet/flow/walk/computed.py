"""The value that an address, an expression, or a list or mapping of them gives."""

from collections.abc import Mapping
from typing import Any

from rabbet.flow.conditions import ConditionFailed
from rabbet.flow.conditions.errors import quoted
from rabbet.flow.conditions.evaluate import Evaluator
from rabbet.flow.conditions.kinds import FALSE_IF_ABSENT
from rabbet.flow.conditions.operands import with_decimals
from rabbet.flow.nodes import Address, Assembly, Formula, Value
from rabbet.flow.walk.endings import NodeFailed
from rabbet.values.types import DecimalType, holds


def value_at(address: Address, names: Mapping[str, Any]) -> Any:
    value = names.get(address.path[0])
    if address.bare and value:
        return value.get("output") if value["ok"] else value
    for field in address.path[1:]:
        if value is None:
            return None
        value = value.get(field)
    return False if value is None and address.type == FALSE_IF_ABSENT else value


def is_absent(value: Value, names: Mapping[str, Any]) -> bool:
    if not isinstance(value, Address) or value.path[0] == "diff":
        return False
    return value_at(value, names) is None or (value.bare and not names[value.path[0]]["ok"])


def failed_on(address: Value, names: Mapping[str, Any]) -> bool:
    """Whether an address leads into the output of a node that failed."""
    assert isinstance(address, Address)
    owner: Any = names
    for field in (*address.path, "output") if address.bare else address.path:
        if (inner := owner.get(field)) is None:
            return field == "output" and owner.get("ok") is False
        owner = inner
    return False


def computed(value: Value, names: Mapping[str, Any]) -> Any:
    try:
        result = _evaluated(value, names, Evaluator(names))
        if value.type and holds(value.type, DecimalType):
            return with_decimals(result, value.type)
        return result
    except ConditionFailed as failure:
        raise NodeFailed("condition", f"{quoted(value.text)}: {failure}") from None


def _evaluated(value: Value, names: Mapping[str, Any], scales: Evaluator) -> Any:
    """`scales` weighs the parts of lists and mappings, or values could double with each node."""

    def part(each: Value) -> Any:
        result = _evaluated(each, names, scales)
        if not isinstance(each, Assembly):
            scales.weigh(result)
        return result

    match value:
        case Formula():
            return value.expression.value(names)
        case Assembly(parts=dict() as parts):
            left_out = {key for key in value.optional if is_absent(parts[key], names)}
            return {key: part(each) for key, each in parts.items() if key not in left_out}
        case Assembly(parts=tuple() as items):
            return [part(each) for each in items]
    assert isinstance(value, Address)
    if value.bare and not names[value.path[0]]["ok"]:
        raise NodeFailed("condition", f"`{value.text}` failed, so it has no output")
    if (found := value_at(value, names)) is None:
        raise NodeFailed("condition", f"`{value.text}` is absent, and a value is needed")
    return found
