"""Conditions: what they mean, and the one problem that each mistake gives."""

import pytest

from rabbet.flow.conditions import (
    FREE_STRING,
    RESERVED_WORDS,
    ConditionFailed,
    InvalidCondition,
    compile_condition,
)
from rabbet.flow.conditions.kinds import ANYTHING
from rabbet.values import parse_type
from rabbet.values.types import BOOLEAN, TEXT, Field, ListType, ObjectType


def record(**fields):
    return ObjectType(fields={name: Field(type) for name, type in fields.items()})


def ending(output):
    error = parse_type({"kind": "provider | timeout", "message": "string"})
    fields = {"ok": Field(BOOLEAN), "output": Field(output, True), "error": Field(error, True)}
    return ObjectType(fields=fields)


SORT = parse_type({"kind": "bug | billing | other", "urgent": "boolean", "note?": "string"})
TYPES = {
    "input": parse_type({"n": "integer", "x": "number", "name": "string", "tags": ["string"]}),
    "sort": ending(SORT),
    "lost": ending(SORT),
    "reply": ending(TEXT),
    "asked": ending(record(answered=BOOLEAN, answer=FREE_STRING)),
    "work": ending(ListType(item=ending(SORT))),
    "size": ending(parse_type("small | large")),
    "diff": TEXT,
}
SORTED = {"ok": True, "output": {"kind": "bug", "urgent": True}}
FAILED = {"ok": False, "error": {"kind": "timeout", "message": "too slow"}}
VALUES = {
    "input": {"n": 3, "x": 3.0, "name": "Zoé", "tags": ["a", "b"]},
    "sort": SORTED,
    "lost": FAILED,
    "reply": {"ok": True, "output": "Hello"},
    "asked": {"ok": True, "output": {"answered": True, "answer": "Zoé"}},
    "work": {"ok": True, "output": [FAILED, SORTED]},
    "size": {"ok": True, "output": "small"},
}


def lookup(name):
    if name == "broken":
        return ANYTHING
    return TYPES.get(name)


def compiled(source):
    return compile_condition(source, lookup, lambda: TYPES)


def problems(source):
    with pytest.raises(InvalidCondition) as refusal:
        compiled(source)
    return refusal.value.problems


@pytest.mark.parametrize(
    "source",
    [
        'sort.output.urgent && sort.output.kind != "other"',
        "'bug' == sort.output.kind && sort.output.kind in ['bug', 'billing',]",
        "['bug'].all(kind, kind == sort.output.kind)",
        "input.n == input.x && input.n < 3.5 && input.x in [1, 3] && -1 < input.n",
        "size(input.name) == 3 && input.tags.size() == 2 && size.output == 'small'",
        "'a' in input.tags && input.tags == ['a', 'b'] && input.tags != []",
        "input.name == 'Zo\\u00e9' && input.name == asked.output.answer",
        "!has(sort.output.note) && !has(lost.output) && has(reply.output)",
        "lost.error.kind == 'timeout' && sort.output == (sort).output",
        "lost.output.urgent || sort.ok",
        "!(lost.output.urgent && lost.ok)",
        "work.output.exists(each, each.output.urgent)",
        "!work.output.all(each, !each.output.urgent)",
        "input.tags.all(sort, sort != '') && sort.ok",
        "true || false && false",
        "1 < 2 == true",
        "input.name.substring(1, 3) == 'oé'",
        "sort.output.kind != input.name && !(sort.output.kind in input.tags)",
        "input.n / 2 == 1 && input.x / 2 == 1.5 && input.n + 0.5 == 3.5",
        "input.tags.map(t, size(t)).sum() == 2 && [].sum() == 0 && [0.1, 0.2, 0.3].sum() == 0.6",
        "math.round(2.675, 2) == 2.68 && math.round(-2.5) == -3 && math.round(input.n) == 3",
        "{'bug': 1, 'other': 2}[sort.output.kind] == 1 && 'n' in input && input['n'] == 3",
        "lost.?output.urgent.orValue(true) && sort.output.?note.orValue('none') == 'none'",
        "sort.ok // it ran\r\n  && reply.ok  \r\n",
    ],
)
def test_a_true_condition_holds_and_its_negation_does_not(source):
    assert compiled(source).holds(VALUES) is True
    assert compiled(f"!({source})").holds(VALUES) is False


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("lost.output.urgent", "`lost.output` is absent, because `lost` failed"),
        ("has(lost.output.note)", "`lost.output` is absent"),
        ("sort.output.note == ''", "`sort.output.note` is absent; test `has(sort.output.note)`"),
        ("sort.ok && lost.output.urgent", "`lost.output` is absent"),
        ("lost.output.urgent || lost.ok", "`lost.output` is absent"),
        ("work.output.all(each, each.output.urgent)", "`each.output` is absent"),
    ],
)
def test_reading_what_is_absent_fails_and_names_it(source, message):
    with pytest.raises(ConditionFailed) as failure:
        compiled(source).holds(VALUES)
    assert message in str(failure.value)


MISTAKES = {
    "condition-syntax": [
        ("  ", "", "is empty"),
        ("sort.output.kind = 'bug'", "= ", "write `==`"),
        ("sort.output.kind === 'bug'", "===", "write `==`"),
        ("sort.ok and reply.ok", "and", "write `&&`"),
        ("sort.ok OR reply.ok", "OR", "write `||`"),
        ("not sort.ok", "not", "write `!`"),
        ("not (sort.ok)", "not", "write `!`"),
        ("'a' not in input.tags", "not", "`!(a in b)`"),
        ("sort.ok ? true false", "false", "write `:`"),
        ("input.n > 2026-01-31", "2026", "date('2026-01-31')"),
        ("input.?n > 1", "n >", "orValue"),
        ("input.n.orValue(1) > 1", "orV", "orValue"),
        ("{n: 1} == input", "n:", "key in quotes"),
        ("{'n': 1, 'n': 2} == input", "'n': 2", "twice"),
        ("sort.output.note != null", "null", "has(a.b)"),
        ("len(input.tags) > 0", "len", "size(list)"),
        ("input.name.startswith('Z')", "starts", "`value.startsWith()`"),
        ("input.name.toLowerCase() == ''", "toL", "lowerAscii"),
        ("sum([1]) == 1", "sum", "`value.sum()`"),
        ("input.name.matches('a')", "matches", "a `tool` node"),
        ("input.tags.all(true)", "true", "list.all(x, x.ok)"),
        ("has(sort)", "sort", "ends in a field"),
        ("input.name == 'Zo", "'", "never closed"),
        ("input.name == “Zoé”", "“", "straight quotes"),
        ("input.name == 'C:\\dir'", "\\", "not an escape"),
        ("input.name == '\\ud800'", "\\", "not an escape"),
        ("input.n < 9223372036854775808", "9", "too large"),
        ("{{ sort.ok }}", "{", "without braces"),
        ("loop.ok", "loop", "reserved word"),
    ],
    "condition-unknown-address": [
        ("srot.ok && srot.output.urgent", "srot", "did you mean `sort`?"),
        ("sort.output.urgnet", "urgnet", "did you mean `urgent`?"),
        ("has(sort.output.ntoe)", "ntoe", "did you mean `note`?"),
        ("sort.kind == 'bug'", "kind", "write `sort.output.kind`"),
        ("sort.output.ok", "ok", "write `sort.ok`"),
        ("input.output.n > 1", "output", "write `input.n`"),
        ("input.tags.length > 1", "length", "write `size(input.tags)`"),
        ("work.output.urgent", "urgent", ".all(x, …)"),
        ("sort.ok == True", "True", "write `true`"),
        ("sort.output.kind == bug", "bug", "in quotes"),
        ("work.output.all(each, eahc.ok)", "eahc", "did you mean `each`?"),
        ("input.tags.all(t, true) && t == ''", "t ==", "nothing named `t`"),
        ("size(nope.items) > 1 && nope.all(x, x.y in [1])", "nope", "nothing named `nope`"),
    ],
    "condition-type": [
        ("sort", "sort", "`ok`, `output`"),
        ("sort.ok && input.n", "input", "is a number"),
        ("!input.tags", "input", "size(list) > 0"),
        ("input.n == '3'", "input", "without quotes"),
        ("input.n in ['1', '2']", "input", "a number cannot be compared with a string"),
        ("sort.ok == 1", "sort", "a boolean cannot be compared with a number"),
        ("reply.output == 'yes'", "reply", "cannot read text"),
        ("reply.output.approved", "reply", "`reply.output` is text"),
        ("reply == reply", "reply", "cannot read text"),
        ("size(diff) > 0", "diff", "cannot read text"),
        ("size(input.n) > 0", "size", "`size(list)`, `size(string)`"),
        ("'Z' in input.name", "input", "give `in` a list"),
        ("work.all(x, x.ok)", "work", "add `.output`"),
        ("input.tags.all(x, x)", "x)", "is a string"),
        ("sort.output.kind < 'other'", "sort", "orders an enum"),
        ("1 < input.n < 5", "1", "a < b && b < c"),
        ("size([1, 'a']) == 2", "[", "mixes types"),
        ("sort.output == input", "sort", "only one side has"),
        ("size(input.tags).all(x, true)", "size", "a list"),
        ("input.name + 1 == ''", "input", "`string()`"),
        ("input.x % 2 == 1", "input", "`integer % integer`"),
        ("size(input.tags + [1]) == 1", "input", "one type"),
        ("input.tags.sum() == 1", "input", "`[number].sum()`"),
        ("input.tags['a'] == ''", "input", "a list with an integer"),
        ("(sort.ok ? 1 : 'a') == 1", "sort", "mixes types"),
        ("size + 1 == 1", "size", "add `.output`"),
        ("work.output.sortBy(x, x) == []", "x) ", "sort by"),
        ("[reply].map(r, r.output) == []", "r.output", "cannot read text"),
    ],
    "condition-enum-value": [
        ("sort.output.kind == 'biling'", "'", "did you mean `billing`?"),
        ("'Bug' != sort.output.kind", "'", "did you mean `bug`?"),
        ("sort.output.kind in ['bug', 'spam']", "'spam", "`bug`, `billing`, `other`"),
        ("'spam' in [sort.output.kind]", "'", "not among"),
        ("[sort.output.kind] == ['spam']", "'", "not among"),
        ("['bug', 'spam'].exists(k, k == sort.output.kind)", "'spam", "not among"),
        ("lost.error.kind == 'timedout'", "'", "did you mean `timeout`?"),
        ("sort.output.kind == size.output", "sort", "share no value"),
    ],
    "condition-free-string": [
        ("asked.output.answer == 'yes'", "asked", "`options`"),
        ("'yes' != asked.output.answer", "'", "`options`"),
        ("asked.output.answer in ['yes', 'no']", "asked", "`options`"),
    ],
}


@pytest.mark.parametrize(
    ("code", "source", "at", "cure"),
    [(code, *mistake) for code, mistakes in MISTAKES.items() for mistake in mistakes],
)
def test_one_mistake_gives_one_problem_with_its_place_and_cure(code, source, at, cure):
    [problem] = problems(source)
    assert (problem.code, problem.offset) == (code, source.index(at))
    assert cure in problem.message


def test_separate_mistakes_come_together_in_order():
    found = problems("srot.ok && sort.output.kind == 'spam' || input.n")
    codes = [problem.code.removeprefix("condition-") for problem in found]
    assert codes == ["unknown-address", "enum-value", "type"]


def test_a_name_lost_to_an_earlier_fault_goes_with_anything():
    anything = "broken.a && broken.b > 1 && 'x' in broken && broken.all(x, size(x.y) == 1)"
    assert compiled(anything).source == anything
    assert [problem.offset for problem in problems("broken.a && srot.ok")] == [12]


def test_names_are_listed_only_to_suggest_one_and_values_are_only_looked_up():
    class Lookups:
        __getitem__ = staticmethod(VALUES.__getitem__)

    condition = compile_condition("work.output.exists(x, x.ok)", lookup, pytest.fail)
    assert condition.holds(Lookups())


def test_a_reserved_word_is_no_name_but_can_be_a_field():
    for word in RESERVED_WORDS:
        types = {"a": record(**{word: BOOLEAN}), word: record(b=BOOLEAN)}
        assert compile_condition(f"a.{word}", types.get, types.keys).holds({"a": {word: True}})
        with pytest.raises(InvalidCondition):
            compile_condition(f"{word}.b", types.get, types.keys)


@pytest.mark.parametrize(
    ("opening", "closing"), [("(", ")"), ("!", ""), ("[1].all(x, true && ", " == true || false)")]
)
def test_nesting_stops_at_32(opening, closing):
    assert compiled(opening * 32 + "true" + closing * 32).holds({})
    for depth in (33, 20_000):
        [problem] = problems(opening * depth + "true" + closing * depth)
        assert problem.code == "too-large"


@pytest.mark.parametrize("operator", ["&&", "||", "=="])
def test_a_long_chain_is_not_nesting(operator):
    assert compiled(operator.join(["sort.ok"] * 5000)).holds(VALUES)


def test_quantifiers_that_multiply_without_end_are_cut_off(monkeypatch):
    monkeypatch.setattr("rabbet.flow.conditions.evaluate.MAX_TESTS", 1000)
    with pytest.raises(ConditionFailed, match="more than 1,000 tests"):
        compiled("[1, 2].all(x, " * 30 + "true" + ")" * 30 + " || true").holds({})


@pytest.mark.parametrize(
    "source",
    [
        pytest.param("9" * 100_000, id="digits"),
        pytest.param("'" + "\\'" * 50_000, id="escaped quotes"),
        pytest.param("sort" + ".a" * 20_000, id="fields"),
        pytest.param("input" + ".size()" * 20_000, id="calls"),
        pytest.param("a" * 100_000, id="name"),
        pytest.param(" && ".join(f"n{n}" for n in range(5000)), id="names"),
        pytest.param("input.n == '\x1b[2J'", id="terminal escape"),
    ],
)
def test_messages_stay_few_short_and_printable(source):
    found = problems(source)
    assert len(found) <= 50
    assert all(len(each.message) < 400 and each.message.isprintable() for each in found)
