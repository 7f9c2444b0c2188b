"""Seeded generators of flow types, and of values that match or nearly match them."""

from datetime import datetime, timedelta

from rabbet.values.types import (
    DATE,
    DATETIME,
    DECIMAL,
    BooleanType,
    DateTimeType,
    DateType,
    DecimalType,
    EnumType,
    Field,
    IntegerType,
    ListType,
    NumberType,
    ObjectType,
    StringType,
)

NAMES = ["a", "b", "title", "type", "value", "items", "required", "schema", "_x", "on"]
WORDS = ["low", "high", "yes", "no", "on", "né", "1", "very high"]
ODD = [None, True, False, 0, 1, -7, 3.0, 2.5, 10**20, "", "3", "low", "[1]", "é😀" * 4, [], [1], {}]


def random_type(rng, depth=3, bounds=True, rich=False):
    """A type of at most `depth` lists and objects. Without `bounds`, `describe` loses nothing.

    With `rich`, it may have dates and decimals.
    """
    if rich and rng.random() < 0.25:
        return rng.choice([DATE, DATETIME, DECIMAL])

    def limits(least):
        low = rng.randint(least, 2)
        return [rng.choice([None, n]) if bounds else None for n in (low, low + rng.randint(0, 3))]

    match rng.randrange(9 if depth else 5):
        case 0:
            return StringType(*limits(0))
        case 1:
            return NumberType(*limits(-3))
        case 2:
            return IntegerType(*limits(-3))
        case 3:
            return BooleanType()
        case 4:
            return EnumType(tuple(rng.sample(WORDS, rng.randint(2, 4))))
        case 5:
            return ListType(random_type(rng, depth - 1, bounds, rich), *limits(0))
    names = rng.sample(NAMES, rng.randint(1, 4))
    return ObjectType(
        {
            name: Field(random_type(rng, depth - 1, bounds, rich), rng.random() < 0.3)
            for name in names
        }
    )


def random_value(rng, type):
    """A value that matches `type`."""

    def size(low, high):
        return rng.randint(low or 0, (low or 0) + 3 if high is None else high)

    match type:
        case DateType() | DateTimeType():
            moment = (datetime(1, 1, 1) + timedelta(seconds=rng.randrange(3 * 10**11))).isoformat()
            return moment[:10] if type == DATE else moment + rng.choice(["", "Z", "-03:30"])
        case DecimalType():
            return f"{rng.randint(-(10**30), 10**30)}.{rng.randrange(10**12):012}0"
        case BooleanType():
            return rng.random() < 0.5
        case EnumType():
            return rng.choice(type.values)
        case IntegerType() | NumberType():
            low = -10 if type.minimum is None else type.minimum
            high = 10 if type.maximum is None else type.maximum
            return (rng.randint if isinstance(type, IntegerType) else rng.uniform)(low, high)
        case ListType():
            count = size(type.min_items, type.max_items)
            return [random_value(rng, type.item) for _ in range(count)]
        case ObjectType():
            return {
                name: random_value(rng, field.type)
                for name, field in type.fields.items()
                if not field.optional or rng.random() < 0.5
            }
    lengths = (type.min_length, type.max_length) if isinstance(type, StringType) else (None, None)
    return "".join(rng.choices('ab é😀"\n', k=size(*lengths)))


def disturbed(rng, value):
    """`value` with one part replaced, removed or added. It may still match."""
    if isinstance(value, dict) and value and rng.random() < 0.9:
        name = rng.choice(list(value))
        without = {key: item for key, item in value.items() if key != name}
        changed = value | {name: disturbed(rng, value[name])}
        return rng.choice([without, value | {rng.choice(NAMES): rng.choice(ODD)}, changed, changed])
    if isinstance(value, list) and value and rng.random() < 0.9:
        return rng.choice([value[1:], value * 2, [*value[1:], disturbed(rng, value[0])]])
    return rng.choice(ODD)
