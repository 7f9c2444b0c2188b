"""Conditions against Google's CEL, on generated expressions and on noise."""

import random
from collections import Counter

import pytest
from cel_expr_python import cel

from rabbet.flow.conditions import ConditionFailed, InvalidCondition, compile_condition
from rabbet.values import parse_type

ENTRY = {"b?": "boolean", "n?": "number", "i?": "integer", "s?": "string", "e?": "p | q | r"}
TYPE = parse_type({**ENTRY, "inner?": ENTRY, "ns?": ["number"], "ss?": ["string"], "os?": [ENTRY]})
ROOTS = ("a", "z")
NUMBERS = ["0", "1", "-1", "- 2", "007", "0x1F", "31", "1.0", ".5", "-0.5", "1e3", "2.5E-1"]
STRINGS = [
    *("''", '"a"', "'b'", "'é'", r"'\u00e9'", r'"\xe9"', r"'\141'", r'"\U0001F600"', "'ｚ'"),
    *(r"r'\n'", r"'\\n'", r"'\n'", "'''\n'''", '"""a"b"""', r'"a\"b"', r"'\a\b\f\r\t\v\?\`\''"),
]
CEL = cel.NewEnv(variables=dict.fromkeys(ROOTS, cel.Type.DYN))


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


@pytest.mark.parametrize("literal", NUMBERS + STRINGS)
def test_literals_mean_what_they_mean_in_cel(literal):
    field, value = "n" if literal in NUMBERS else "s", theirs(literal, {})
    assert compiled(f"a.{field} == {literal}").holds({"a": {field: value}})


NOISE = [
    *"()[]{}.,!-+'\"\\`=<>&|?: \n\t\0é😀\ud800\u00a0²٣",
    *("&&", "||", "==", " in ", "'''", "r'", "0x", "1e", "9" * 20, "//", "null", "not ", "[]"),
    *("has(", "size(", ".size()", ".all(x,", ".exists(", "a", "a.os", "x", ".e", ".inner"),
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
