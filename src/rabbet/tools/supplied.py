"""Finding the arguments that a decorator's wrapper supplies itself, such as a connection.

`functools.wraps` makes a wrapper claim every parameter of the function inside it. Only its source
shows that it fills some in, and a model that was asked for those would make every call fail.
"""

import ast
import inspect
import textwrap
from contextlib import suppress
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any, NamedTuple


class _Supply(NamedTuple):
    """What a call of the inner function adds to the arguments that the wrapper passes on."""

    positions: frozenset[int] = frozenset()
    keywords: frozenset[str] = frozenset()
    texts: frozenset[str] = frozenset()
    """The names that the wrapper takes or may look up, so that its caller still gives them."""


def without_supplied(wrapper: Any, inner: Any, signature: inspect.Signature) -> inspect.Signature:
    """The signature of `inner`, less what the wrapper fills in at each of its calls of it."""
    if not isinstance(wrapper, FunctionType):
        return signature
    names = set()
    for name, cell in zip(wrapper.__code__.co_freevars, wrapper.__closure__ or (), strict=True):
        with suppress(ValueError):  # The variable has no value yet.
            if cell.cell_contents is inner:
                names.add(name)
    if not names:
        return signature
    supply = _supply(wrapper.__code__, frozenset(names))
    left, is_past_keyword = [], False
    for position, (name, each) in enumerate(signature.parameters.items()):
        can_be = (
            each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD) and name not in supply.texts
        )
        if can_be and (position in supply.positions or name in supply.keywords):
            is_past_keyword |= position not in supply.positions
        elif not is_past_keyword or each.kind is each.VAR_KEYWORD:
            left.append(each)
        elif each.kind is not each.VAR_POSITIONAL:  # By position, it would land on that one.
            left.append(each.replace(kind=each.KEYWORD_ONLY))
    return signature.replace(parameters=left)


@lru_cache(maxsize=1024)
def _supply(code: CodeType, callees: frozenset[str]) -> _Supply:
    try:
        wrapper = ast.parse(textwrap.dedent(inspect.getsource(code))).body[0]
    except (OSError, SyntaxError):  # It was typed at a prompt, or is a lambda inside a line.
        return _Supply()
    if not isinstance(wrapper, ast.FunctionDef | ast.AsyncFunctionDef):
        return _Supply()
    nodes = [node for statement in wrapper.body for node in ast.walk(statement)]
    calls = [node for node in nodes if isinstance(node, ast.Call) and _name(node.func) in callees]
    if not calls:
        return _Supply()
    taken, stores = wrapper.args, _keys_set(wrapper)
    texts = {each.arg for each in (*taken.posonlyargs, *taken.args, *taken.kwonlyargs)}
    texts |= {text for node in nodes if node not in stores and (text := _text(node))}
    named = set.intersection(*({each.arg or "" for each in call.keywords} for call in calls))
    assigned = {_name(n) for n in nodes if isinstance(n, ast.Name) and type(n.ctx) is ast.Store}
    positions = set.intersection(*(_positions(call, taken, assigned) for call in calls))
    return _Supply(frozenset(positions), frozenset({*named, *map(_text, stores)}), frozenset(texts))


def _positions(call: ast.Call, taken: ast.arguments, assigned: set[str]) -> set[int]:
    """Where the call has arguments of its own, ahead of the wrapper's untouched `*args`."""
    given = list(call.args)
    if taken.vararg:
        last, rest = given.pop() if given else None, taken.vararg.arg
        if not isinstance(last, ast.Starred) or _name(last.value) != rest or rest in assigned:
            return set()
    own = [each.arg for each in (*taken.posonlyargs, *taken.args)]
    added = {position for position, each in enumerate(given) if _name(each) not in own}
    is_clear = len(given) - len(added) == len(own) and ast.Starred not in map(type, given)
    return added if is_clear else set()


def _keys_set(wrapper: ast.FunctionDef | ast.AsyncFunctionDef) -> list[ast.AST]:
    """The keys of each `kwargs["name"] = …` that is under no condition."""
    kwargs, statements = wrapper.args.kwarg, list(wrapper.body)
    keys: list[ast.AST] = []
    for statement in statements:
        match statement:
            case ast.With() | ast.AsyncWith() | ast.Try():
                statements += statement.body
            case ast.Assign(targets=[ast.Subscript(value=ast.Name(id=name), slice=key)]):
                keys += [key] if kwargs and name == kwargs.arg else []
    return keys


def _name(node: ast.AST) -> str:
    return node.id if isinstance(node, ast.Name) else ""


def _text(node: ast.AST) -> str:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""
