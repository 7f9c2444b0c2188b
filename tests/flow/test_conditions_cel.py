"""Expressions against Google's CEL, on generated expressions and on noise."""

import random
import re
from collections import Counter

import pytest
from cel_expr_python import cel
from cel_expr_python.ext import ext_lists, ext_math, ext_optional, ext_strings

from rabbet.flow.conditions import Condition, ConditionFailed, InvalidCondition, compile_condition
from rabbet.flow.conditions.check import Checker
from rabbet.flow.conditions.kinds import exported
from rabbet.flow.conditions.parse import parse
from rabbet.values import mismatch, parse_type

ENTRY = {"b?": "boolean", "n?": "number", "i?": "integer", "s?": "string", "e?": "p | q | r"}
TYPE = parse_type({**ENTRY, "inner?": ENTRY, "ns?": ["number"], "ss?": ["string"], "os?": [ENTRY]})
ROOTS = ("a", "z")
NUMBERS = ["0", "1", "-1", "- 2", "007", "0x1F", "31", "1.0", ".5", "-0.5", "1e3", "2.5E-1"]
STRINGS = [
    *("''", '"a"', "'b'", "'é'", r"'\u00e9'", r'"\xe9"', r"'\141'", r'"\U0001F600"', "'ｚ'"),
    *(r"r'\n'", r"'\\n'", r"'\n'", "'''\n'''", '"""a"b"""', r'"a\"b"', r"'\a\b\f\r\t\v\?\`\''"),
]
EXTENSIONS = [
    ext_lists.ExtLists(),
    ext_math.ExtMath(),
    ext_optional.ExtOptional(),
    ext_strings.ExtStrings(),
]
CEL = cel.NewEnv(variables=dict.fromkeys(ROOTS, cel.Type.DYN), extensions=EXTENSIONS)


def compiled(source):
    return compile_condition(source, dict.fromkeys(ROOTS, TYPE).get, lambda: ROOTS)


def ours(condition, values):
    try:
        return condition.holds(values)
    except ConditionFailed:
        return "absent"


def theirs(source, values):
    result = CEL.compile(source, disable_check=True).eval(data=values)
    if result.type() == cel.Type.ERROR and "Key not found" in result.value():
        return "absent"
    return result.value()


class Maker:
    """Random values of `TYPE`, and well-typed conditions on them."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice

    def some(self, make):
        return [make() for _ in range(self.random.randrange(4))]

    def entry(self, **more):
        fields = {"b": self.pick([True, False]), "n": self.n(), "i": self.pick([0, 1, 31, -2])}
        fields |= {"s": self.s(), "e": self.pick("pqr"), **more}
        return {name: value for name, value in fields.items() if self.random.random() < 0.85}

    def n(self):
        return self.pick([0, 1, 1.0, 0.5, -0.5, 0.25, 7, 1000])

    def s(self):
        return self.pick(["", "a", "b", "é", "😀", "\n", "\\n", 'a"b'])

    def values(self):
        lists = {"ns": self.n, "ss": self.s, "os": self.entry}
        return {
            root: self.entry(inner=self.entry(), **{k: self.some(v) for k, v in lists.items()})
            for root in ROOTS
        }

    def scalar(self, kind, entries):
        if self.random.random() < 0.4:
            return self.pick(NUMBERS if kind == "n" else STRINGS)
        if kind == "n" and self.random.random() < 0.3:
            sized = self.pick([self.scalar("s", entries), self.list(self.pick("ns"), entries)])
            return self.pick([f"size({sized})", f"{sized}.size()"])
        return f"{self.pick(entries)}.{self.pick('ni') if kind == 'n' else 's'}"

    def list(self, kind, entries):
        if self.random.random() < 0.5:
            return f"{self.pick(ROOTS)}.{kind}s"
        return f"[{', '.join(self.some(lambda: self.scalar(kind, entries)))}]"

    def atom(self, entries):
        kind, entry = self.pick("ns"), self.pick(entries)
        left, equal = self.scalar(kind, entries), self.pick(["==", "!="])
        relation = self.pick(["==", "!=", "<", "<=", ">", ">="])
        return self.pick(
            [
                self.pick(["true", "false", f"{entry}.b", f"!{entry}.b"]),
                f"has({entry}.{self.pick('bnise')})",
                f"{left} {relation} {self.scalar(kind, entries)}",
                f"{left} in {self.list(kind, entries)}",
                f"{self.list(kind, entries)} {equal} {self.list(kind, entries)}",
                f"{entry}.e {self.pick([f'{equal} a.e', 'in ' + str(['p', 'r'])])}",
                f"{entry} {equal} {self.pick(entries)}",
            ]
        )

    def condition(self, depth=3, entries=("a", "z", "a.inner")):
        if not depth or self.random.random() < 0.2:
            return self.atom(entries)
        left, right = (self.condition(depth - 1, entries) for _ in range(2))
        item = self.pick("xy")
        test = self.condition(depth - 1, (*entries, item, item))
        return self.pick(
            [
                f"{left} {self.pick(['&&', '||'])} {right}",
                f"({left}) {self.pick(['&&', '||', '==', '!=', '<'])} ({right})",
                f"!({left})",
                f"{self.pick(ROOTS)}.os.{self.pick(['all', 'exists'])}({item}, {test})",
            ]
        )


@pytest.mark.parametrize("seed", range(4))
def test_values_and_failures_agree_with_cel(seed):
    maker, seen = Maker(seed), Counter()
    for _ in range(400):
        source, values = maker.condition(), maker.values()
        result = ours(compiled(source), values)
        assert result == theirs(source, values), (source, values)
        seen[result] += 1
    assert min(seen[True], seen[False], seen["absent"]) > 30


# cel-expr-python refuses `substring(0, size)`, which CEL allows, so no form can come to that.
FORMS = {
    "int": [
        *("{int} + {int}", "{int} - {int} * {int}", "{int} / {int}", "{int} % {int}", "-({int})"),
        *(
            "size({str})",
            "size({ints})",
            "{ints}[{int}]",
            "{ints}[0]",
            "int({num})",
            "int(string({int}))",
        ),
        *(
            "{str}.indexOf({str})",
            "{str}.lastIndexOf({str})",
            "math.abs({int})",
            "a.?inner.i.orValue({int})",
        ),
        *(
            "math.least({int}, {int})",
            "math.greatest({ints} + [{int}])",
            "{{'k': {int}, 'l': {str}}}.k",
        ),
        *(
            "{{'a': {int}, 'b': 2}}[{str} + '']",
            "9223372036854775807 - {int}",
            "{time}.getFullYear()",
            "{time}.getMonth()",
            "{time}.getDate()",
            "{time}.getDayOfWeek()",
            "{time}.getHours()",
            "{span}.getMinutes()",
        ),
    ],
    "num": [
        *("{num} + {num} * {num}", "{num} - {num}", "{num} / 4.0", "-({num})", "double({int})"),
        *("math.round({num})", "math.floor({num})", "math.ceil({num})", "double(string({num}))"),
        *(
            "math.greatest({num}, {num})",
            "z.?n.orValue({num})",
            "{num} * 1234567.0",
            "{num} / 30000.0",
        ),
    ],
    "str": [
        *(
            "{str} + {str}",
            "{str}.trim()",
            "{str}.upperAscii()",
            "{str}.lowerAscii()",
            "{str}.reverse()",
        ),
        *(
            "{str}.replace({str}, {str})",
            "{str}.substring({int})",
            "({str} + 'abc').substring({int}, 2)",
        ),
        *(
            "{strs}.join()",
            "{strs}.join({str})",
            "string({int})",
            "string({num} + 0.0)",
            "string({bool})",
        ),
    ],
    "bool": [
        *(
            "{int} < {int}",
            "{num} >= {int}",
            "{str} <= {str}",
            "{ints} == {ints}",
            "{str} in {strs}",
        ),
        *(
            "{str}.contains({str})",
            "{str}.startsWith({str})",
            "{str}.endsWith({str})",
            "{str} in a",
        ),
        *(
            "{bool} || {bool}",
            "{bool} && {bool}",
            "{ints}.exists_one(x, x > {int})",
            "has([a, z][{int}].b)",
        ),
        "{{'k': {int}}} == {{'k': {int}}}",
        *("{time} < {time}", "{time} == {time}", "{span} <= {span}"),
    ],
    "ints": [
        *(
            "[{int}, {int}, {int}]",
            "{ints} + {ints}",
            "{ints}.filter(x, x < {int})",
            "{ints}.sort()",
        ),
        *("{ints}.map(x, x * {int})", "a.os.map(x, has(x.i), x.i)", "{ints}.sortBy(x, -x)"),
        *(
            "{ints}.distinct()",
            "[{ints}, {ints}].flatten()",
            "{ints}.slice(1, {int})",
            "{ints}.reverse()",
        ),
    ],
    "time": ["{time} + {span}", "{span} + {time}", "{time} - {span}", "timestamp(string({time}))"],
    "span": ["{time} - {time}", "{span} + {span}", "{span} - {span}"],
    "strs": ["[{str}, {str}]", "{str}.split({str})", "{strs}.sort()", "{ints}.map(x, string(x))"],
}
LEAVES = {
    "int": ["0", "1", "2", "3", "-7", "a.i", "z.inner.i"],
    "num": ["0.1", "2.5", "-1.5", "1e3", "a.n", "z.n"],
    "str": [*STRINGS[:5], "' Ab,é,a\\t'", "','", "a.s", "z.s"],
    "bool": ["true", "false", "a.b"],
    "ints": ["[3, 1, 2, 1]", "[0]", "z.os.map(x, x.i)"],
    "time": [
        f"timestamp('{at}')"
        for at in ("2031-01-01T01:00:00+02:00", "2030-12-31T23:00:00Z", "2032-02-29T12:00:59Z")
    ],
    "span": ["duration('36h')", "duration('-1h30m')", "duration('1.5m')"],
    "strs": ["a.ss", "['b', 'a']"],
}


def expression(rng, sort, depth):
    if not depth or rng.random() < 0.15:
        return rng.choice(LEAVES[sort])
    form = rng.choice([*FORMS[sort], f"{{bool}} ? {{{sort}}} : {{{sort}}}"])
    filled = re.sub(
        r"\{(\w+)\}|\{\{|\}\}",
        lambda m: expression(rng, m[1], depth - 1) if m[1] else m[0][0],
        form,
    )
    return f"({filled})"


def with_floats(value, key=""):
    """CEL takes 3 for an integer, where a flow goes by the field's type."""
    if isinstance(value, dict):
        return {name: with_floats(each, name) for name, each in value.items()}
    if isinstance(value, list):
        return [with_floats(each, key) for each in value]
    return float(value) if key in ("n", "ns") else value


@pytest.mark.parametrize("seed", range(4))
def test_computed_values_agree_with_cel_and_have_their_type(seed):
    maker, seen = Maker(seed), Counter()
    for _ in range(500):
        source, values = (
            expression(maker.random, maker.pick(["int", "num", "str", "bool", "ints", "strs"]), 3),
            maker.values(),
        )
        checker = Checker(source, dict.fromkeys(ROOTS, TYPE).get, tuple)
        type = exported(checker.type_of(tree := parse(source), {}))
        checker.raise_problems()
        expected = CEL.compile(source, disable_check=True).eval(data=with_floats(values))
        try:
            value = Condition(source, tree, checker.types).value(values)
        except ConditionFailed:
            assert expected.type() == cel.Type.ERROR, (source, values)
            seen["failed"] += 1
        else:
            assert value == expected.plain_value(), (source, values)
            assert mismatch(value, type) is None, source
            seen["gave"] += 1
    assert seen["gave"] > 200 and seen["failed"] > 50


@pytest.mark.parametrize("literal", NUMBERS + STRINGS)
def test_literals_mean_what_they_mean_in_cel(literal):
    field, value = "n" if literal in NUMBERS else "s", theirs(literal, {})
    assert compiled(f"a.{field} == {literal}").holds({"a": {field: value}})


NOISE = [
    *"()[]{}.,!-+'\"\\`=<>&|?: \n\t\0é😀\ud800\u00a0²٣",
    *("&&", "||", "==", " in ", "'''", "r'", "0x", "1e", "9" * 20, "//", "null", "not ", "[]"),
    *("has(", "size(", ".size()", ".all(x,", ".exists(", "a", "a.os", "x", ".e", ".inner"),
    *(
        ".map(x,",
        ".?",
        ".orValue(",
        "[0]",
        " ? 1 : ",
        " / ",
        " % ",
        "*",
        ".sort()",
        ".join(",
        "{'k':",
    ),
]


@pytest.mark.parametrize("seed", range(4))
def test_any_text_gives_a_condition_that_runs_or_named_problems(seed):
    maker, seen = Maker(seed), Counter()
    for _ in range(1500):
        source = maker.condition(depth=1)
        for _ in range(maker.pick([1, 1, 2, 8])):
            start = maker.random.randrange(len(source) + 1)
            patch = maker.pick([maker.pick(NOISE), maker.pick("ns"), maker.atom(ROOTS), ""])
            source = source[:start] + patch + source[start + maker.random.randrange(3) :]
        try:
            condition = compiled(source)
        except InvalidCondition as refusal:
            assert refusal.problems, source
            for problem in refusal.problems:
                assert problem.message.isprintable() and 0 <= problem.offset <= len(source), source
                seen[problem.code] += 1
        else:
            assert ours(condition, maker.values()) in (True, False, "absent"), source
            seen["accepted"] += 1
    assert {"accepted", "condition-syntax", "condition-type", "condition-enum-value"} <= set(seen)
