"""Decimals, dates, times and files in expressions."""

import json
import random
from decimal import Decimal
from fractions import Fraction

import pytest

from rabbet import FlowFaults, load_flow
from rabbet.flow.walk import Walk
from rabbet.values import describe, mismatch

INPUT = (
    "{ price: decimal, prices: [decimal], x: number, day: date, at: datetime, "
    "times: [datetime], scan: file, s: string }"
)
GIVEN = {
    "price": "0.10",
    "prices": ["100.00", "20.5", "20.50", "3"],
    "x": 0.2,
    "day": "2031-01-31",
    "at": "2031-01-31T01:00:00+02:00",
    "times": ["2031-01-30T23:30:00", "2031-01-31T01:00:00+02:00", "2031-01-30T23:00:00Z"],
    "scan": {"$file": "0" * 64, "name": "a.PDF", "media_type": "application/pdf", "size": 9},
    "s": "soon",
}


def flow_of(project, value):
    project.flow(f"- {{ id: v, value: {json.dumps(value)} }}", input=INPUT)
    return load_flow("main").checked


@pytest.mark.parametrize(
    ("value", "output", "type"),
    [
        ("input.price + input.x", "0.30", "decimal"),
        ("input.price * 3 - decimal('0.3')", "0.00", "decimal"),
        ("-input.price * 0", "0.00", "decimal"),
        ("input.prices.sum()", "144.00", "decimal"),
        ("input.prices.filter(p, false).sum()", "0", "decimal"),
        ("input.prices[0] / 3", "33.33333333333333333333333333", "decimal"),
        ("10 / input.price", "100", "decimal"),
        ("math.round(input.price * 1.25, 2)", "0.13", "decimal"),
        ("math.greatest(input.prices)", "100.00", "decimal"),
        ("input.x > 1 ? input.price : 0", "0", "decimal"),
        ("input.prices.distinct().sort()", ["3", "20.5", "100.00"], "[decimal]"),
        ("input.prices.sortBy(p, -p)[0]", "100.00", "decimal"),
        ("input.price == 0.1 && input.price < '0.2' && 20.5 in input.prices", True, "boolean"),
        ("{'p': input.price} == {'p': decimal('0.1')} && input.price in [1, 0.1]", True, "boolean"),
        ("string(input.price) + ' on ' + string(input.day)", "0.10 on 2031-01-31", "string"),
        ("input.day + duration('29d')", "2031-03-01", "date"),
        ("input.at - duration('30m')", "2031-01-30T22:30:00Z", "datetime"),
        (
            "input.at < input.day && input.day > '2030-12-31' && input.at in input.times",
            True,
            "boolean",
        ),
        ("input.at == '2031-01-30T23:00:00Z'", True, "boolean"),
        ("date(input.at)", "2031-01-30", "date"),
        ("(date('2031-03-01') - input.day).getDays()", 29, "integer"),
        ("input.day - input.at", "3600s", "string"),
        ("input.times.distinct().sort()", GIVEN["times"][1::-1], "[datetime]"),
        ("math.least(input.day, date('2032-01-01'))", "2031-01-31", "date"),
        ("input.scan.name", "a.PDF", "string"),
        ("[input.scan].filter(f, f.name.lowerAscii().endsWith('.pdf'))", [GIVEN["scan"]], "[file]"),
    ],
)
def test_what_an_expression_gives(project, value, output, type):
    flow = flow_of(project, value)
    assert (Walk(flow, GIVEN).result.output, describe(flow.output)) == (output, type)
    assert mismatch(output, flow.output) is None


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ("input.day < '31/01/2031'", "is not a date"),
        ("date('2031-02-30')", "is not a date"),
        ("input.day + duration('1 week')", "is not a duration"),
        ("input.price > 'cheap'", "is no decimal"),
        ("input.price > 'NaN'", "is no decimal"),
        ("input.day + 1", "`time + duration`"),
        ("input.day == input.s", "`date()`"),
        ("input.price + input.s", "`string()`"),
        ("input.scan == 'a.pdf'", "`name`"),
        ("input.scan < input.scan", "orders"),
        ("size(input.scan.nmae)", "did you mean `name`?"),
    ],
)
def test_a_mistake_is_found_by_the_check(project, value, words):
    with pytest.raises(FlowFaults) as refusal:
        flow_of(project, value)
    [fault] = refusal.value.faults
    assert words in fault.message


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ("input.day + duration('1h')", "whole days"),
        ("input.day + duration('9999999d')", "out of range"),
        ("date(input.s)", "is not a date"),
        ("input.price / 0", "divides by zero"),
        ("decimal('1e999') + input.price", "out of range"),
    ],
)
def test_what_has_no_value_fails_its_node(project, value, words):
    error = Walk(flow_of(project, value), GIVEN).result.error
    assert error.kind == "condition" and words in error.message


def test_a_running_total_may_start_from_a_plain_zero(project):
    nodes = """
        - id: l
          loop: v.output >= 0.3
          max: 5
          carry: { first: 0, next: v }
          do: [{ id: v, value: l.carry + input.price }]
    """
    project.flow(nodes, input=INPUT)
    assert Walk(load_flow("main").checked, GIVEN).result.output["last"]["v"]["output"] == "0.30"


def test_decimal_arithmetic_agrees_with_fractions(project):
    flow, rng = flow_of(project, "input.prices.map(p, p * input.price - p).sum()"), random.Random(0)
    for _ in range(200):
        price, *prices = (
            f"{Decimal(f'{rng.randint(-(10**40), 10**40)}e-{rng.randrange(30)}'):f}"
            for _ in range(5)
        )
        total = Walk(flow, GIVEN | {"price": price, "prices": prices}).result.output
        assert Fraction(total) == sum(Fraction(p) * (Fraction(price) - 1) for p in prices)
