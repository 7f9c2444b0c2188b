"""Messages for syntax from another language, or from the parts of CEL that are left out."""

from collections.abc import Sequence

from rabbet.flow.conditions.errors import quoted
from rabbet.flow.conditions.functions import FUNCTIONS
from rabbet.flow.conditions.kinds import sort_of
from rabbet.flow.conditions.tokens import RESERVED_WORDS, Token
from rabbet.flow.conditions.tree import MACROS
from rabbet.values import nearest
from rabbet.values.types import ListType, ObjectType, ValueType

OPTIONAL = "`.?` and `.orValue()` go together, as in `input.?limit.orValue(10)`"

_SPELLINGS = {
    **dict.fromkeys(("=", "===", "is"), "=="),
    **dict.fromkeys(("!==", "<>", "≠"), "!="),
    **dict.fromkeys(("=<", "≤"), "<="),
    **dict.fromkeys(("=>", "≥"), ">="),
    **dict.fromkeys(("and", "&"), "&&"),
    **dict.fromkeys(("or", "|"), "||"),
}
_ADVICE = {
    **dict.fromkeys("\"'", "this string is never closed; end it with the same quote, on its line"),
    **dict.fromkeys("“”‘’«»`", 'write a string between straight quotes, as in `"bug"`'),
    **dict.fromkeys("{}$", "write an address as it is, without braces or `$`"),
    "not": "write `!` for `not`, as in `!a.ok` or `!(a in b)`",
    "null": "there is no `null`; test for an absent field with `has(a.b)`",
}
_FUNCTIONS = {
    **dict.fromkeys(("len", "length", "count"), "size(list)"),
    **dict.fromkeys(("any", "some", "exists"), "list.exists(x, …)"),
    **dict.fromkeys(("every", "all"), "list.all(x, …)"),
    **dict.fromkeys(("includes", "contains"), "value in list"),
    **dict.fromkeys(("lower", "toLowerCase"), "text.lowerAscii()"),
    **dict.fromkeys(("upper", "toUpperCase"), "text.upperAscii()"),
    **dict.fromkeys(("str", "toString", "format"), "string(value)"),
    **dict.fromkeys(("float", "number"), "double(value)"),
    "strip": "text.trim()",
    "sorted": "list.sort()",
    "unique": "list.distinct()",
    "round": "math.round(number)",
    "abs": "math.abs(number)",
    "has": "has(a.b)",
}


def about_token(token: Token, wanted: str) -> str:
    text = token.text.lower()
    if token.kind == "end":
        return f"the expression ends too soon; add {wanted}"
    if text in _SPELLINGS:
        return f"{quoted(token.text)} is not an operator; write `{_SPELLINGS[text]}`"
    reserved = "the reserved word " if token.text in RESERVED_WORDS else ""
    return _ADVICE.get(text, f"found {reserved}{quoted(token.text)}; write {wanted} here")


def about_function(function: str) -> str:
    """The message for an unknown function. The name of a method starts with a dot."""
    name = function.removeprefix(".")
    if name == "orValue":
        return OPTIONAL
    known = [*(each for each in FUNCTIONS if each[-1].isalpha()), *(f".{each}" for each in MACROS)]
    cure = "use one of the functions that the manual lists, or a `tool` node"
    if name in _FUNCTIONS:
        cure = f"write `{_FUNCTIONS[name]}`"
    elif name == "matches":
        cure = "a pattern's cost has no bound, so use `.contains()` or a `tool` node"
    elif close := nearest(function, known):
        cure = f"did you mean `{'value' * close.startswith('.')}{close}()`?"
    return f"{quoted(f'{name}()')} cannot be called here; {cure}"


def about_arguments(name: str, types: Sequence[ValueType]) -> str:
    """What to say after a call or an operation whose arguments have the wrong types."""
    sorts = [f"[{sort_of(t.item)}]" if isinstance(t, ListType) else sort_of(t) for t in types]
    forms = ", ".join(f"`{_written(name, form.split())}`" for form in FUNCTIONS[name].forms)
    cure = f"it must be {forms}"
    if any(isinstance(t, ObjectType) and {"ok", "output"} <= t.fields.keys() for t in types):
        cure = "in an expression a node's id is its ending, so add `.output`"
    elif name == "+" and sorts.count("string") == 1:
        cure = "make the other a string with `string()`"
    elif name == "+" and all(isinstance(type, ListType) for type in types):
        cure = "give the items of both lists one type"
    return f"is `{_written(name, sorts)}`; {cure}"


def _written(name: str, arguments: Sequence[str]) -> str:
    if name == "negate":
        return f"-{arguments[0]}"
    if not name[-1].isalpha():
        return f" {name} ".join(arguments)
    owner, rest = (arguments[0], arguments[1:]) if name.startswith(".") else ("", arguments)
    return f"{owner}{name}({', '.join(rest)})"
