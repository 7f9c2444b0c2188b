"""Finding a `@tool` function by its name in the roots' `tools/` folders."""

import inspect
import json
import traceback
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from rabbet.flow.check import BUILTIN_TOOLS, Missing
from rabbet.flow.conditions.errors import quoted
from rabbet.flow.faults import Fault, FlowFaults, Place, distinct
from rabbet.flow.snapshot import Parameter, Signature
from rabbet.memory import Memory
from rabbet.models.search import WEB_SEARCH
from rabbet.runtime.catalogue.tool_digest import code_of, digest, uses_tree
from rabbet.runtime.catalogue.tool_modules import ToolFolder, tool_folder
from rabbet.tools import FunctionTool, as_tool
from rabbet.tools.decorator import held_tools, tool_name, wrapped_tool
from rabbet.tools.wrappers import layers_of
from rabbet.values import nearest
from rabbet.values.schema_parts import part_of
from rabbet.values.types import TextType


class _Definition(NamedTuple):
    """A top-level variable of a file in `tools/` that holds a tool, or a wrapper around one."""

    stem: str
    variable: str
    value: Any
    inner: FunctionTool[..., Any]


class PythonTools:
    """The tools in the `tools/` folders of some roots. The first root that has a name wins."""

    def __init__(self, roots: Sequence[str | Path]) -> None:
        self._paths = [Path(root, "tools") for root in roots]
        self._imported: dict[Path, ToolFolder] = {}

    def folders(self) -> Iterator[ToolFolder]:
        """A root's files are imported only if the roots before it do not have the tool."""
        for path in self._paths:
            try:
                if path not in self._imported and path.is_dir():
                    self._imported[path] = tool_folder(path)
            except OSError as error:
                message = f"this cannot be read ({error.strerror}); check its permissions"
                raise _refusal(Place(str(error.filename)), message) from None
            if path in self._imported:
                yield self._imported[path]

    def homes(self) -> dict[str, Path]:
        """The file of each tool, by the tool's name."""
        homes: dict[str, Path] = {}
        for folder in self.folders():
            for each in _definitions(folder):
                is_own = getattr(each.inner, "__module__", "") == folder.modules[each.stem].__name__
                if (name := tool_name(each.value)) not in homes or is_own:  # Others import it.
                    homes[name] = folder.path(each.stem)
        return homes

    def find(self, name: str) -> FunctionTool[..., Any]:
        """Raises `Missing`, or `FlowFaults` if the file that would have it is broken."""
        return _tool_of(*self._definition(name))

    def _definition(self, name: str) -> tuple[ToolFolder, _Definition]:
        for folder in self.folders():
            found = [each for each in _definitions(folder) if tool_name(each.value) == name]
            homes = {id(each.inner): each.stem for each in found}
            if len(homes) > 1:
                first, second, *_ = homes.values()
                message = f"{folder.path(first)} has a tool {quoted(name)} too; rename one of them"
                raise _refusal(Place(str(folder.path(second))), message)
            if found:
                return folder, max(found, key=_precedence)
            broken = [stem for stem in folder.failures if name.encode() in folder.sources[stem]]
            if broken:
                raise FlowFaults(distinct(import_fault(folder, stem) for stem in broken))
        raise Missing(f"no tool is named {quoted(name)}; {self._suggestion(name)}")

    def _suggestion(self, name: str) -> str:
        folders = list(self.folders())
        for folder in folders:
            for stem, module in folder.modules.items():
                value = vars(module).get(name)
                if inspect.isfunction(value) and any(t.name == name for t in held_tools(value)):
                    cure = "use `functools.wraps` in it, or put `@tool` above it"
                    return f"a decorator hides that tool in {folder.path(stem)}: {cure}"
                if inspect.isfunction(value):
                    return f"put `@tool` above that function in {folder.path(stem)}"
        names = [tool_name(each.value) for folder in folders for each in _definitions(folder)]
        if meant := nearest(name, [*BUILTIN_TOOLS, WEB_SEARCH, *names]):
            return f"did you mean {quoted(meant)}?"
        for folder in folders:
            for stem in folder.failures:
                return f"it may be in a file that is broken: {import_fault(folder, stem)}"
        home = self._paths[0] if self._paths else "`tools/`"
        return f"remove it, or write it as a `@tool` function in a file of {home}"

    def signature(self, name: str) -> Signature:
        folder, definition = self._definition(name)
        tool = _tool_of(folder, definition)
        try:
            parameters = {
                name: Parameter(*each, part_of(tool.spec.parameters, name))
                for name, each in tool.parameters.items()
            }
            returns, as_text = tool.returns, TextType(json.dumps(tool._result[0]))
        except (NameError, TypeError) as error:  # Annotations are read on first use.
            raise _refusal(_place_of(definition), str(error)) from None
        held = vars(folder.modules[definition.stem])[definition.variable]  # It may be a `Memory`.
        made_of = code_of(folder, held)
        return Signature(
            parameters,
            returns or as_text,
            returns is None,
            digest(made_of),
            uses_tree(made_of),
            tool._schema.exact_returns(),
        )


def _refusal(place: Place, message: str) -> FlowFaults:
    return FlowFaults([place.fault("unknown-tool", message)])


def _definitions(folder: ToolFolder) -> Iterator[_Definition]:
    for stem, module in list(folder.modules.items()):
        for variable, value in list(vars(module).items()):
            with suppress(Exception):  # A lazy proxy may raise when any attribute is read.
                if isinstance(value, Memory):
                    yield from (_Definition(stem, variable, each, each) for each in value.tools)
                elif callable(value) and (inner := wrapped_tool(value)):
                    yield _Definition(stem, variable, value, inner)


def _precedence(definition: _Definition) -> tuple[bool, int]:
    """Rank the variables that hold the same tool.

    `refund = retry(refund)` replaces the tool, but `small = partial(refund, cents=1)` does not.
    """
    names = (definition.inner.name, getattr(definition.inner, "__name__", None))
    depth = len(layers_of(definition.value))
    return (True, depth) if definition.variable in names else (False, -depth)


def _tool_of(folder: ToolFolder, definition: _Definition) -> FunctionTool[..., Any]:
    key = id(definition.value)
    if key not in folder.tools:
        try:
            folder.tools[key] = as_tool(definition.value)
        except (NameError, TypeError, ValueError) as error:
            raise _refusal(_place_of(definition), str(error)) from None
    made: FunctionTool[..., Any] = folder.tools[key]
    return made


def _place_of(definition: _Definition) -> Place:
    code = getattr(layers_of(definition.value)[-1], "__code__", None)
    return Place(code.co_filename, code.co_firstlineno) if code else Place(definition.inner.name)


def import_fault(folder: ToolFolder, stem: str) -> Fault:
    """The fault for a failed import, placed at the last traceback line in the folder's files."""
    error, stems = folder.failures[stem], {str(folder.path(each)): each for each in folder.sources}
    passed = [(each.filename, each.lineno) for each in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError):
        passed.append((str(error.filename), error.lineno))
    own = [(file, line) for file, line in passed if file in stems and line]
    file, line = own[-1] if own else (str(folder.path(stem)), 1)
    text = b"".join(folder.sources[stems[file]].splitlines()[line - 1 : line])
    said = " ".join(str(error.msg if isinstance(error, SyntaxError) else error).split())
    cure = "install it, or mend the import" if isinstance(error, ImportError) else "mend this line"
    message = f"the file fails to import, with {type(error).__name__}: {said}; {cure}"
    place = Place(file, line, 1, "", text.decode(errors="replace"))
    return place.fault("unknown-tool", message)
