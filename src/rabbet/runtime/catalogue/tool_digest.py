"""The code that a Python tool is made from, without comments or the rest of its folder."""

import ast
import hashlib
from collections import defaultdict

from rabbet.runtime.catalogue.tool_modules import ToolFolder


def code_of(folder: ToolFolder, tool: object) -> str:
    """The syntax of each top-level statement that the tool names, however indirectly."""
    by_name: dict[str, list[ast.stmt]] = defaultdict(list)
    wanted: list[str] = []
    for stem, module in list(folder.modules.items()):
        wanted += (name for name, value in vars(module).items() if value is tool)
        for statement in ast.parse(folder.sources[stem]).body:
            for name in _concerns(statement):
                by_name[name].append(statement)
    used: set[str] = set()
    while wanted:
        for statement in by_name.pop(wanted.pop(), ()):
            used.add(ast.dump(statement))
            wanted += _names_in(statement)
    return "\n".join(sorted(used))


def digest(code: str) -> str:
    return hashlib.sha256(code.encode()).hexdigest()[:16]


def uses_tree(code: str) -> bool:
    return "attr='tree'" in code


def _concerns(statement: ast.stmt) -> set[str]:
    """The names that a statement defines, or may change."""
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return {statement.name}
    return _names_in(statement)


def _names_in(statement: ast.stmt) -> set[str]:
    # A name, an attribute, what is imported, and what it is imported as.
    fields = ("id", "attr", "name", "asname")
    found = (getattr(node, field, None) for node in ast.walk(statement) for field in fields)
    return {name for name in found if isinstance(name, str)}
