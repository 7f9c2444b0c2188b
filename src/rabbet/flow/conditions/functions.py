"""The table of functions and arithmetic operators: what each takes, gives and does.

Names and meanings are those of CEL and of its `strings`, `lists` and `math` extensions.
"""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal

from msgspec import Struct

from rabbet.flow.conditions import computing, times
from rabbet.flow.conditions.kinds import DURATION, NOTHING, Joiner, is_open, sort_of
from rabbet.values.types import (
    BOOLEAN,
    DATE,
    DATETIME,
    DECIMAL,
    INTEGER,
    NUMBER,
    STRING,
    ListType,
    ValueType,
)

_Gives = ValueType | Callable[..., ValueType | None]


class Function(Struct, frozen=True):
    forms: dict[str, _Gives]
    """The result's type, or a function of the arguments' types, by the sorts of the arguments.

    The first form that fits is taken. `[sort]` is a list of that sort, and `number` takes integers.
    `amount` takes those and decimals, and `time` a date or a datetime.
    """
    run: Callable[..., Any]
    gets: Literal["operands", "json", "both"] = "operands"
    """What `run` is given. `both` is the one argument as JSON, and then as an operand."""
    size: Callable[..., int] | None = None
    """How long the result will be, where that may be far more than the arguments' lengths."""

    def gives(self, types: Sequence[ValueType]) -> ValueType | None:
        """The type of the result, or None if it cannot take such arguments."""
        for form, gives in self.forms.items():
            if len(wanted := form.split()) == len(types) and all(map(_is, types, wanted)):
                return gives(*types) if callable(gives) else gives
        return None


ORDERED = ("number", "decimal", "string", "boolean", "date", "datetime", "duration")
"""The sorts that `<` and sorting take."""


_FAMILIES = {
    "number": ("number", "integer"),
    "amount": ("number", "integer", "decimal"),
    "time": ("date", "datetime"),
}


def _is(type: ValueType, sort: str) -> bool:
    if sort.startswith("["):
        return isinstance(type, ListType) and (is_open(type.item) or _is(type.item, sort[1:-1]))
    return sort_of(type) in _FAMILIES.get(sort, (sort,))


def _same(type: ValueType, *_: ValueType) -> ValueType:
    return type


def _list(type: ListType, *_: ValueType) -> ValueType:
    return ListType(type.item)  # Its bounds no longer hold.


def _item(type: ListType) -> ValueType:
    return type.item


def _flattened(type: ListType) -> ValueType:
    return ListType(type.item.item if isinstance(type.item, ListType) else NOTHING)


def _concatenated(a: ListType, b: ListType) -> ValueType | None:
    return Joiner()(_list(a), _list(b))


_ARITHMETIC: dict[str, _Gives] = {
    "integer integer": INTEGER,
    "number number": NUMBER,
    "amount amount": DECIMAL,
}
_SHIFTED: dict[str, _Gives] = {"time duration": _same, "duration duration": DURATION}
_OF_TIME: dict[str, _Gives] = {"time": INTEGER}
_OF_BOTH = _OF_TIME | {"duration": INTEGER}
_SIGNED: dict[str, _Gives] = {"integer": INTEGER, "number": NUMBER, "decimal": DECIMAL}
_TEST: dict[str, _Gives] = {"string string": BOOLEAN}
_SIZED: dict[str, _Gives] = dict.fromkeys(("list", "string", "object"), INTEGER)
_EXTREME: dict[str, _Gives] = {
    **{f"[{sort}]": _item for sort in ORDERED if sort not in ("string", "boolean")},
    **_ARITHMETIC,
    "date date": DATE,
    "time time": DATETIME,
}

FUNCTIONS = {
    "+": Function(
        {
            **_ARITHMETIC,
            **_SHIFTED,
            "duration time": lambda _, time: time,
            "string string": STRING,
            "list list": _concatenated,
        },
        operator.add,
    ),
    "-": Function({**_ARITHMETIC, **_SHIFTED, "time time": DURATION}, operator.sub),
    "*": Function(_ARITHMETIC, operator.mul),
    "/": Function(_ARITHMETIC, computing.divide),
    "%": Function({"integer integer": INTEGER}, computing.remainder),
    "negate": Function(_SIGNED, operator.neg),
    "size": Function(_SIZED, len, "json"),
    ".size": Function(_SIZED, len, "json"),
    "int": Function({"amount": INTEGER, "string": INTEGER}, computing.to_int),
    "double": Function({"amount": NUMBER, "string": NUMBER}, computing.to_double),
    "string": Function(dict.fromkeys(ORDERED, STRING), computing.to_string, "json"),
    "decimal": Function({"amount": DECIMAL, "string": DECIMAL}, computing.decimal),
    "date": Function({"string": DATE, "time": DATE}, times.to_date),
    "timestamp": Function({"string": DATETIME, "time": DATETIME}, times.to_timestamp),
    "duration": Function({"string": DURATION}, times.to_duration),
    ".getFullYear": Function(_OF_TIME, lambda time: time.year),
    ".getMonth": Function(_OF_TIME, lambda time: time.month - 1),
    ".getDate": Function(_OF_TIME, lambda time: time.day),
    ".getDayOfWeek": Function(_OF_TIME, lambda time: time.isoweekday() % 7),
    ".getDays": Function({"duration": INTEGER}, partial(times.count_of, unit="day")),
    ".getHours": Function(_OF_BOTH, partial(times.count_of, unit="hour")),
    ".getMinutes": Function(_OF_BOTH, partial(times.count_of, unit="minute")),
    ".getSeconds": Function(_OF_BOTH, partial(times.count_of, unit="second")),
    "math.abs": Function(_SIGNED, abs),
    "math.ceil": Function(_SIGNED, computing.ceil),
    "math.floor": Function(_SIGNED, computing.floor),
    "math.round": Function(
        {**_SIGNED, "number integer": NUMBER, "decimal integer": DECIMAL}, computing.rounded
    ),
    "math.least": Function(_EXTREME, computing.least),
    "math.greatest": Function(_EXTREME, computing.greatest),
    ".contains": Function(_TEST, operator.contains),
    ".startsWith": Function(_TEST, str.startswith),
    ".endsWith": Function(_TEST, str.endswith),
    ".indexOf": Function({"string string": INTEGER}, str.find),
    ".lastIndexOf": Function({"string string": INTEGER}, str.rfind),
    ".lowerAscii": Function({"string": STRING}, computing.lower_ascii),
    ".upperAscii": Function({"string": STRING}, computing.upper_ascii),
    ".trim": Function({"string": STRING}, computing.trim),
    ".substring": Function(
        {"string integer": STRING, "string integer integer": STRING}, computing.part
    ),
    ".replace": Function(
        {"string string string": STRING},
        str.replace,
        size=lambda text, old, new: text.count(old) * len(new),
    ),
    ".split": Function({"string string": ListType(STRING)}, computing.split),
    ".join": Function(
        {"[string]": STRING, "[string] string": STRING},
        lambda items, between="": between.join(items),
        size=lambda items, between="": len(items) * len(between),
    ),
    ".sum": Function(
        {"[integer]": INTEGER, "[number]": NUMBER, "[decimal]": DECIMAL}, computing.total
    ),
    ".sort": Function({f"[{sort}]": _same for sort in ORDERED}, computing.sorted_by, "both"),
    ".distinct": Function({"list": _list}, computing.distinct, "both"),
    ".flatten": Function({"[list]": _flattened}, computing.flatten, "json"),
    ".reverse": Function({"list": _same, "string": STRING}, lambda items: items[::-1], "json"),
    ".slice": Function({"list integer integer": _list}, computing.part, "json"),
}
"""By name. A method's name starts with a dot, and its owner is the first argument."""
