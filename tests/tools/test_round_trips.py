"""For random signatures, types and values: a tool gets what the model sent, and the reverse."""

import functools
import json
import random
import uuid
from dataclasses import make_dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any, NamedTuple

import jsonschema
import pytest
from pydantic import create_model

from rabbet.tools import as_tool
from tests.support.calling import read_from


class Sample(NamedTuple):
    type: Any
    value: Any
    sent: str
    """The JSON that a model writes for the value."""
    read: Any
    """The data that it reads when the value is returned."""


def plain(type, value, data):
    return Sample(type, value, json.dumps(data), data)


def scalar(rng):
    text = "".join(rng.choices('a "\\\n1.5é😀', k=rng.randrange(6)))
    whole, real = rng.randrange(-(10**25), 10**25) >> rng.randrange(90), rng.uniform(-1, 1) ** 31
    digits = f"{rng.randrange(1, 10**20)}.{rng.randrange(10**12):012}"
    day = date(2031, 1, 1) + timedelta(rng.randrange(999))
    time = datetime(2031, 1, 31, rng.randrange(24), 30, tzinfo=UTC)
    id, colour = uuid.UUID(int=rng.getrandbits(128)), Enum("Colour", {"RED": "red", "TAN": "tan"})
    return rng.choice(
        [
            *(plain(type(each), each, each) for each in (text, whole, real, rng.random() < 0.5)),
            Sample(Decimal, Decimal(digits), rng.choice([digits, f'"{digits}"']), digits),
            plain(date, day, day.isoformat()),
            plain(datetime, time, time.isoformat().replace("+00:00", "Z")),
            plain(uuid.UUID, id, str(id)),
            plain(colour, colour.TAN, "tan"),
        ]
    )


def written(fields):
    return "{" + ", ".join(f"{json.dumps(name)}: {text}" for name, text in fields.items()) + "}"


def sample(rng, depth):
    if not depth or rng.random() < 0.25:
        return scalar(rng)
    a, b = sample(rng, depth - 1), sample(rng, depth - 1)
    match rng.choice(["list", "dict", "tuple", "optional", "dataclass", "model", "union"]):
        case "list":
            return Sample(list[a.type], [a.value], f"[{a.sent}]", [a.read])
        case "dict":
            return Sample(dict[str, a.type], {"k": a.value}, written({"k": a.sent}), {"k": a.read})
        case "tuple":
            type = tuple[a.type, b.type]
            return Sample(type, (a.value, b.value), f"[{a.sent}, {b.sent}]", [a.read, b.read])
        case "optional":
            return rng.choice([a._replace(type=a.type | None), plain(a.type | None, None, None)])
        case "model":
            type = made = create_model("Model", a=(a.type, ...), b=(b.type, ...))
            tag = {}
        case kind:
            names = ["Yes", "No"]
            yes, made = (make_dataclass(name, [("a", a.type), ("b", b.type)]) for name in names)
            type, tag = (yes | made, {"type": '"No"'}) if kind == "union" else (made, {})
    sent = written(tag | {"a": a.sent, "b": b.sent})
    return Sample(type, made(a=a.value, b=b.value), sent, {"a": a.read, "b": b.read})


def passing_on(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


def function_of(rng, samples, got):
    """A function of these parameters that returns them in a list, written in a random way."""
    parts = []
    for name in samples:
        hint = rng.choice([f"T_{name}", f"'T_{name}'"])
        parts.append(f"{name}: {hint}" + (" = V_c" if name == "c" else ""))
    slash, star = sorted(rng.choices(range(len(parts)), k=2))
    parts[star:star] = rng.choice([[], ["*"], ["*rest"]])
    parts[slash:slash] = rng.choice([[], ["/"]]) if slash else []
    binding, names = rng.choice(["plain", "method", "partial"]), ", ".join(samples)
    head = ", ".join(parts if binding == "plain" else ["bound", *parts])
    body = rng.choice([f"return [{names}]", f"for each in [{names}]: yield each"])
    source = f"{rng.choice(['', 'async '])}def f({head}):\n got.extend([{names}])\n {body}"
    scope = {f"T_{n}": s.type for n, s in samples.items()} | {"got": got, "V_c": samples["c"].value}
    exec(source, scope)
    function = rng.choice([scope["f"], passing_on(scope["f"])])
    if binding == "method":
        return function.__get__(object())
    return functools.partial(function, object()) if binding == "partial" else function


@pytest.mark.parametrize("seed", range(100))
async def test_what_is_sent_is_given_and_what_is_returned_is_read(seed):
    rng, got = random.Random(seed), []
    samples = {name: sample(rng, 3) for name in ["a", "b", "c"][rng.randrange(3) :]}
    function = function_of(rng, samples, got)
    sent = written({n: s.sent for n, s in samples.items() if n != "c" or rng.random() < 0.7})
    jsonschema.Draft202012Validator(as_tool(function).spec.parameters).validate(json.loads(sent))
    assert await read_from(function, sent) == [each.read for each in samples.values()]
    assert got == [each.value for each in samples.values()]
