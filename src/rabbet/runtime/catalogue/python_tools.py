"""Finding a `@tool` function by its name, in the roots' `tools/`."""

import inspect
import traceback
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from rabbet.flow.check import BUILTIN_TOOLS, Missing
from rabbet.flow.conditions.errors import quoted
from rabbet.flow.faults import Fault, FlowFaults, Place, distinct
from rabbet.flow.snapshot import Parameter, Signature
from rabbet.runtime.catalogue.tool_digest import code_of, digest, uses_tree
from rabbet.runtime.catalogue.tool_modules import ToolFolder, tool_folder
from rabbet.tools import FunctionTool
from rabbet.values import nearest
from rabbet.values.types import TEXT


class PythonTools:
    def __init__(self, roots: Sequence[str | Path]) -> None:
        self._paths = [Path(root, "tools") for root in roots]
        self._imported: dict[Path, ToolFolder] = {}

    def _folders(self) -> Iterator[ToolFolder]:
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

    def find(self, name: str) -> FunctionTool[..., Any]:
        """Raises `Missing`, or `FlowFaults` if the file that would have it is broken."""
        for folder in self._folders():
            homes = {id(t): (stem, t) for stem, t in _tools_in(folder) if t.name == name}
            if len(homes) > 1:
                (first, _), (second, _), *_ = homes.values()
                message = f"{folder.path(first)} has a tool {quoted(name)} too; rename one of them"
                raise _refusal(Place(str(folder.path(second))), message)
            for _, tool in homes.values():
                return tool
            broken = [stem for stem in folder.failures if name.encode() in folder.sources[stem]]
            if broken:
                raise FlowFaults(distinct(_import_fault(folder, stem) for stem in broken))
        raise Missing(f"no tool is named {quoted(name)}; {self._cure(name)}")

    def _cure(self, name: str) -> str:
        folders = list(self._folders())
        for folder in folders:
            for stem, module in folder.modules.items():
                if inspect.isfunction(vars(module).get(name)):
                    return f"put `@tool` above that function in {folder.path(stem)}"
        names = [tool.name for folder in folders for _, tool in _tools_in(folder)]
        if meant := nearest(name, [*BUILTIN_TOOLS, *names]):
            return f"did you mean {quoted(meant)}?"
        for folder in folders:
            for stem in folder.failures:
                return f"it may be in a file that is broken: {_import_fault(folder, stem)}"
        home = self._paths[0] if self._paths else "`tools/`"
        return f"remove it, or write it as a `@tool` function in a file of {home}"

    def signature(self, name: str) -> Signature:
        tool = self.find(name)
        try:
            parameters = {name: Parameter(*each) for name, each in tool.parameters.items()}
            returns = tool.returns
        except (NameError, TypeError) as error:  # Annotations are read on first use.
            code = getattr(inspect.unwrap(tool.function), "__code__", None)
            place = Place(code.co_filename, code.co_firstlineno) if code else Place(name)
            raise _refusal(place, str(error)) from None
        home = next(each for each in self._folders() if any(t is tool for _, t in _tools_in(each)))
        made_of = code_of(home, tool)
        return Signature(
            parameters, returns or TEXT, returns is None, digest(made_of), uses_tree(made_of)
        )


def _refusal(place: Place, message: str) -> FlowFaults:
    return FlowFaults([place.fault("unknown-tool", message)])


def _tools_in(folder: ToolFolder) -> Iterator[tuple[str, FunctionTool[..., Any]]]:
    for stem, module in list(folder.modules.items()):
        yield from ((stem, v) for v in list(vars(module).values()) if isinstance(v, FunctionTool))


def _import_fault(folder: ToolFolder, stem: str) -> Fault:
    """At the last line of the folder's own files that the error passed through."""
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
