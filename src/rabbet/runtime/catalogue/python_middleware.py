"""Finding a middleware by the name of its variable or class in the roots' `tools/` folders."""

from contextlib import suppress
from typing import Any

from rabbet.agent.middleware import Middleware, checked_list
from rabbet.durable.call_results import explain
from rabbet.flow.check import Missing
from rabbet.flow.conditions.errors import quoted
from rabbet.flow.faults import FlowFaults, distinct
from rabbet.flow.snapshot import MiddlewareCode
from rabbet.runtime.catalogue.python_tools import PythonTools, import_fault
from rabbet.runtime.catalogue.tool_digest import code_of, digest, uses_tree
from rabbet.runtime.catalogue.tool_modules import ToolFolder
from rabbet.values import nearest


def find_middleware(tools: PythonTools, name: str) -> Middleware:
    """Raises `Missing`, or `FlowFaults` if a file that may have it is broken."""
    return _instance(name, *_definition(tools, name))


def middleware_code(tools: PythonTools, name: str) -> MiddlewareCode:
    """Raises as `find_middleware` does."""
    folder, value = _definition(tools, name)
    _instance(name, folder, value)
    made_of = code_of(folder, value)
    return MiddlewareCode(digest(made_of), uses_tree(made_of))


def _definition(tools: PythonTools, name: str) -> tuple[ToolFolder, Any]:
    """Where a file may have meant to define it and did not, no other may stand in for it."""
    for folder in tools.folders():
        if broken := [stem for stem in folder.failures if name.encode() in folder.sources[stem]]:
            raise FlowFaults(distinct(import_fault(folder, stem) for stem in broken))
        held = {stem: vars(m)[name] for stem, m in folder.modules.items() if name in vars(m)}
        found = {id(value): stem for stem, value in held.items() if _is_middleware(value)}
        if len(found) > 1:
            first, second, *_ = map(folder.path, found.values())
            raise Missing(f"{first} and {second} both have a middleware {quoted(name)}; rename one")
        if found:
            return folder, held[found.popitem()[1]]
        if held:
            where = f"{quoted(name)} in {folder.path(next(iter(held)))}"
            cure = "name a subclass of `rabbet.Middleware`, or a variable that holds one's instance"
            raise Missing(f"{where} is no middleware; {cure}")
    modules = [each for folder in tools.folders() for each in folder.modules.values()]
    names = [key for each in modules for key, value in vars(each).items() if _is_middleware(value)]
    meant = nearest(name, names)
    cure = f"did you mean {quoted(meant)}?" if meant else "define it in a file of `tools/`"
    raise Missing(f"no middleware is named {quoted(name)}; {cure}")


def _is_middleware(value: object) -> bool:
    with suppress(Exception):  # A lazy proxy may raise when any attribute is read.
        return issubclass(value if isinstance(value, type) else type(value), Middleware)
    return False


def _instance(name: str, folder: ToolFolder, value: Any) -> Middleware:
    """A class gets one instance, so that it runs once when two agents of a hand-off name it."""
    if id(value) not in folder.tools:
        try:
            made = value() if isinstance(value, type) else value
        except Exception as error:
            cure = f"if it needs arguments, write `own = {name}(…)` in `tools/`, and name `own`"
            raise Missing(f"`{name}()` raised {explain(error)}; {cure}") from None
        try:
            folder.tools.setdefault(id(value), *checked_list([made]))
        except TypeError as error:
            raise Missing(str(error)) from None
    instance: Middleware = folder.tools[id(value)]
    return instance
