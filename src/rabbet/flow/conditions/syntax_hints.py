"""Messages for syntax from another language, or from the parts of CEL that are left out."""

from rabbet.flow.conditions.errors import quoted
from rabbet.flow.conditions.tokens import RESERVED_WORDS, Token

_SPELLINGS = {
    **dict.fromkeys(("=", "===", "is"), "=="),
    **dict.fromkeys(("!==", "<>", "≠"), "!="),
    **dict.fromkeys(("=<", "≤"), "<="),
    **dict.fromkeys(("=>", "≥"), ">="),
    **dict.fromkeys(("and", "&"), "&&"),
    **dict.fromkeys(("or", "|"), "||"),
}
_ADVICE = {
    **dict.fromkeys("+-*/%", "conditions have no arithmetic; have a node give the value"),
    **dict.fromkeys("\"'", "this string is never closed; end it with the same quote, on its line"),
    **dict.fromkeys("“”‘’«»`", 'write a string between straight quotes, as in `"bug"`'),
    **dict.fromkeys("{}$", "write an address as it is, without braces or `$`"),
    "not": "write `!` for `not`, as in `!a.ok` or `!(a in b)`",
    "null": "there is no `null`; test for an absent field with `has(a.b)`",
    "?": "conditions have no `?`; use `&&` and `||`, and `has(a.b)` for an optional field",
    "[": "conditions cannot index; use `a.field`, `list.all(x, …)` or `list.exists(x, …)`",
}
_FUNCTIONS = {
    **dict.fromkeys(("len", "length", "count"), "size(list)"),
    **dict.fromkeys(("any", "some", "exists"), "list.exists(x, …)"),
    **dict.fromkeys(("every", "all"), "list.all(x, …)"),
    **dict.fromkeys(("contains", "includes"), "value in list"),
    "has": "has(a.b)",
}


def about_token(token: Token, wanted: str) -> str:
    text = token.text.lower()
    if token.kind == "end":
        return f"the condition ends too soon; add {wanted}"
    if text in _SPELLINGS:
        return f"{quoted(token.text)} is not an operator; write `{_SPELLINGS[text]}`"
    reserved = "the reserved word " if token.text in RESERVED_WORDS else ""
    return _ADVICE.get(text, f"found {reserved}{quoted(token.text)}; write {wanted} here")


def about_function(name: str) -> str:
    known = "conditions have `size()`, `has()`, `.all()` and `.exists()`"
    cure = f"write `{_FUNCTIONS[name]}`" if name in _FUNCTIONS else known
    return f"{quoted(f'{name}()')} cannot be called here; {cure}"
