import random

import pytest

from rabbet.values import example, fits, mismatch, narrowed, parse_type
from rabbet.values.types import STRING, TEXT, IntegerType, ListType, NumberType, StringType
from tests.support.random_types import random_type, random_value


@pytest.mark.parametrize(
    ("narrow", "wide"),
    [
        ("a | b", "string"),
        ("a | b", "c | b | a"),
        (["integer"], ["number"]),
        ({"a": "string"}, {"a?": "string"}),
        ({"a": "string", "b": "number"}, {"a": "string"}),
        ("date", "string"),
        ("integer", "decimal"),
    ],
)
def test_fits_one_way_only(narrow, wide):
    assert fits(parse_type(narrow), parse_type(wide))
    assert not fits(parse_type(wide), parse_type(narrow))


def test_text_and_bounds_fit():
    assert fits(TEXT, STRING)
    assert fits(STRING, StringType(max_length=3))


def test_what_fits_matches():
    rng, fitting = random.Random(3), 0
    for _ in range(3000):
        given, wanted = (random_type(rng, depth=1, bounds=False, rich=True) for _ in range(2))
        assert fits(given, given)
        if fits(given, wanted):
            fitting += 1
            assert mismatch(narrowed(random_value(rng, given), wanted), wanted) is None
    assert fitting > 100


def test_narrows_through_lists():
    value = {"rows": [{"a": 1, "b": 2}], "more": 3}
    assert narrowed(value, parse_type({"rows": [{"a": "number"}]})) == {"rows": [{"a": 1}]}


def test_examples_match():
    rng = random.Random(4)
    tight = [IntegerType(1.5, 2.5), IntegerType(None, -0.5), NumberType(0.1, 0.2), TEXT]
    tight += [StringType(30), ListType(STRING, max_items=0)]
    for type in [*tight, *(random_type(rng, rich=True) for _ in range(300))]:
        assert mismatch(example(type), type) is None
