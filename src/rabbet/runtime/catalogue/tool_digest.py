"""A digest of the code that a Python tool depends on, to tell whether the tool has changed.

Comments, and code in the folder that the tool does not use, do not affect it.
"""

import ast
import hashlib
import sys
from collections import defaultdict

from rabbet.runtime.catalogue.tool_modules import ToolFolder


def code_of(folder: ToolFolder, tool: object) -> str:
    """A dump of the syntax of each top-level statement that the tool uses, even indirectly."""
    by_name: dict[str, list[ast.stmt]] = defaultdict(list)
    wanted: list[str] = []
    for stem, module in list(folder.modules.items()):
        wanted += (name for name, value in vars(module).items() if value is tool)
        for statement in ast.parse(folder.sources[stem]).body:
            for name in _names_affected(statement):
                by_name[name].append(statement)
    used: set[str] = set()
    while wanted:
        for statement in by_name.pop(wanted.pop(), ()):
            used.add(_dump(statement))
            wanted += _names_in(statement)
    return "\n".join(sorted(used))


def digest(code: str) -> str:
    return hashlib.sha256(code.encode()).hexdigest()[:16]


def uses_tree(code: str) -> bool:
    """Whether the result of `code_of` reads an attribute named `tree`, as in `context.tree`."""
    return "attr='tree'" in code


def _dump(statement: ast.stmt) -> str:
    """As Python 3.11 writes it, so that an upgrade of Python does not count as an edit."""
    if sys.version_info >= (3, 13):
        text = ast.dump(statement, show_empty=True)
    else:
        text = ast.dump(statement)
    return text.replace(", type_params=[]", "")


def _names_affected(statement: ast.stmt) -> set[str]:
    """The names that a statement defines, or may change."""
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return {statement.name}
    return _names_in(statement)


def _names_in(statement: ast.stmt) -> set[str]:
    # These fields of a syntax node hold a variable, an attribute, an import and its alias.
    fields = ("id", "attr", "name", "asname")
    found = (getattr(node, field, None) for node in ast.walk(statement) for field in fields)
    return {name for name in found if isinstance(name, str)}
