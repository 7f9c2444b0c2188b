"""A digest of a Python function or agent, by which a rerun tells whether it has changed.

It covers the bytecode of the user's functions, with the functions, classes, agents and constants
that they name. Libraries count by name only, and comments and line numbers not at all.
"""

import dis
import enum
import hashlib
import inspect
import re
import secrets
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from functools import lru_cache, partial
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any
from uuid import UUID

from rabbet.agent.definition import AgentDefinition
from rabbet.models.own_settings import name_with_settings, settings_digest
from rabbet.runtime.user_files import is_users, names_in
from rabbet.tools import Tool
from rabbet.tools.builtin import BUILTIN_NAMES
from rabbet.values import as_json, json_schema

_CONSTANTS = (str, bytes, int, float, type(None), Decimal, PurePath, date, time, timedelta, UUID)


def code_digest(code: object) -> str:
    try:
        text = repr(list(_parts(code, {})))
    except Exception:  # It looks into the user's objects. One that objects counts as changed.
        text = secrets.token_hex()
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def used_by(code: object) -> list[object]:
    """The objects, other than constants, that its digest would cover."""
    seen: dict[int, Any] = {}
    list(_parts(code, seen))
    return [value for value, _ in seen.values()]


def works_in_tree(agent: AgentDefinition) -> bool:
    """Whether the agent, or one that it delegates or hands off to, has a built-in tool."""
    tools = (tool for each in agent.reach for tool in each.tools if tool.name in BUILTIN_NAMES)
    return any(tool.__module__.startswith("rabbet.tools.builtin") for tool in tools)


def _parts(value: Any, seen: dict[int, object]) -> Iterator[object]:
    if isinstance(value, _CONSTANTS):
        yield value
    elif seen.setdefault(id(value), (value, marker := object()))[1] is marker:  # type: ignore[index]
        for part in _inside(value):
            yield from _parts(part, seen)


def _inside(value: Any) -> Iterator[object]:
    match value:
        case tuple():
            yield from value
        case enum.Enum():
            yield from (value.name, value.value)
        case re.Pattern():
            yield from (value.pattern, value.flags)
        case list() | dict():  # Its data may be state, but its functions are code.
            items = value.values() if isinstance(value, dict) else value
            yield from [each for each in items if isinstance(each, FunctionType)]
        case staticmethod() | classmethod():
            yield value.__func__
        case property():
            yield value.fget
        case frozenset():
            yield from sorted(map(repr, value))
        case AgentDefinition():
            yield from _of_agent(value)
        case CodeType():
            yield from (value.co_code, value.co_names, value.co_consts)
        case FunctionType() if is_users(value.__code__.co_filename):
            yield from _of_function(value)
        case MethodType():
            yield from (value.__func__, type(value.__self__))
        case partial():
            yield from (value.func, value.args, tuple(value.keywords.items()))
        case type() if _is_users_module(inspect.getmodule(value)):
            yield from (
                value.__name__,
                tuple(getattr(value, "__annotations__", ())),
                *value.__bases__,
            )
            members = list(vars(value).items())
            yield from (each for name, each in members if name[0] != "_" or callable(each))
        case _ if callable(value) and not isinstance(value, type):
            yield getattr(value, "__wrapped__", None) or type(value)
        case Tool():
            yield type(value)


def _of_agent(agent: AgentDefinition) -> Iterator[object]:
    models = [name_with_settings(model) for model in (agent.model, *agent.failover) if model]
    output = agent.output and json_schema(agent.output)
    yield repr((agent.name, models, agent.settings, agent.max_steps, agent.retry, output))
    yield from (agent.instructions, agent.trim, len(agent.toolsets), *agent.delegates)
    for each in agent.middleware:  # Its numbers, lists and dicts may be counters and logs.
        yield type(each)
        yield from (value for value in vars(each).values() if not isinstance(value, int | float))
    yield from (*agent.handoffs, *([repr(agent.compact.above)] if agent.compact else []))
    if agent.web_search:
        yield repr(agent.web_search)
    if agent.compact and (settings := settings_digest(agent.compact.model)):
        yield settings
    for tool in agent.tools:
        yield from (repr(tool.spec), bool(tool.needs_approval), tool)


def _of_function(function: FunctionType) -> Iterator[object]:
    """Of other names' values, a list, a dict or a model counts only under a name in capitals.

    One under any other name is likely to be changed while the program runs.
    """
    code, names = function.__code__, list(names_in(function.__code__))
    yield from (code, function.__defaults__, tuple((function.__kwdefaults__ or {}).items()))
    yield _data(function.__defaults__)
    named = {name: function.__globals__[name] for name in names if name in function.__globals__}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # It has no value yet.
            named[name] = cell.cell_contents
    for module in [each for each in named.values() if _is_users_module(each)]:
        named |= {name: vars(module)[name] for name in names if name in vars(module)}
    assigned = _assigned_in(code)
    for name, value in named.items():
        if name in assigned:  # It is state, such as a counter.
            continue
        yield value
        if name.isupper():
            yield _data(value)


@lru_cache(maxsize=1024)
def _assigned_in(code: CodeType) -> frozenset[str]:
    stores = ("STORE_GLOBAL", "STORE_DEREF")
    return frozenset(each.argval for each in dis.get_instructions(code) if each.opname in stores)


def _data(value: object) -> str | None:
    with suppress(ValueError):
        return repr(as_json(value))
    return None


def _is_users_module(value: object) -> bool:
    file = isinstance(value, ModuleType) and vars(value).get("__file__")
    return isinstance(file, str) and is_users(file)
