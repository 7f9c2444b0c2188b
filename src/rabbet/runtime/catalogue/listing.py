"""The flows, agents and tools that can be named from a folder, and where each comes from."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct
from platformdirs import user_config_path

from rabbet.flow.faults import FlowFaults
from rabbet.flow.read import read_agent, read_flow
from rabbet.runtime.catalogue.python_classes import class_type
from rabbet.runtime.catalogue.python_tools import PythonTools, import_fault
from rabbet.runtime.catalogue.roots import SHIPPED, files_in, read_source, roots_around
from rabbet.tools.builtin import BUILTIN_NAMES, builtin_tools

Origin = Literal["project", "user", "shipped", "built-in"]


class Listed(Struct):
    name: str
    origin: Origin
    path: str | None
    description: str = ""
    fault: str | None = None
    """Why its file cannot be read. `rabbet check` finds the faults that lie deeper."""
    hides: list[str] = []
    """The files of later roots that have the same name, and so are out of reach."""

    def to_dict(self) -> dict[str, Any]:
        always = {name: getattr(self, name) for name in ("name", "origin", "path", "description")}
        return always | {name: it for name in ("fault", "hides") if (it := getattr(self, name))}


def in_reach(cwd: Path) -> dict[str, list[Listed]]:
    """The `flows`, `agents` and `tools`, with the nearest root's first."""
    found: dict[str, dict[str, Listed]] = {"flows": {}, "agents": {}, "tools": {}}

    def add(kind: str, entry: Listed) -> None:
        if (first := found[kind].setdefault(entry.name, entry)) is not entry and entry.path:
            first.hides.append(entry.path)

    for tool in builtin_tools(BUILTIN_NAMES):  # Their names come before any root's.
        add("tools", Listed(tool.name, "built-in", None, tool.spec.description))
    for root in roots_around(None, cwd):
        is_users = root == user_config_path("rabbet")
        origin: Origin = "shipped" if root == SHIPPED else "user" if is_users else "project"
        for kind in ("flows", "agents"):
            for name, path in files_in(root / kind).items():
                add(kind, _from_file(kind, Listed(name, origin, str(path)), path, cwd))
        for entry in _tools(root, origin):
            add("tools", entry)
    found["tools"] = dict(sorted(found["tools"].items(), key=lambda it: it[1].path is None))
    return {kind: list(entries.values()) for kind, entries in found.items()}


def _from_file(kind: str, entry: Listed, path: Path, cwd: Path) -> Listed:
    try:
        if kind == "agents":
            spec = read_agent(read_source(path, "broken-agent")).spec
            entry.name, entry.description = spec.name, spec.description
        else:
            tools = PythonTools(roots_around(path, cwd))
            flow = read_flow(read_source(path, "not-a-flow"), None, partial(class_type, tools))
            entry.description = flow.keys.get("description", "")
            entry.fault = next(map(str, flow.report.faults), None)
    except FlowFaults as broken:
        entry.fault = str(broken.faults[0])
    return entry


def _tools(root: Path, origin: Origin) -> Iterator[Listed]:
    """A file that fails to import is listed by its own name, since its tools are unknown."""
    tools = PythonTools([root])
    for name, path in sorted(tools.homes().items()):
        try:
            yield Listed(name, origin, str(path), tools.find(name).spec.description)
        except FlowFaults as broken:
            yield Listed(name, origin, str(path), fault=str(broken.faults[0]))
        except (NameError, TypeError) as error:  # Annotations are read on first use.
            yield Listed(name, origin, str(path), fault=str(error))
    for folder in tools.folders():
        for stem in folder.failures:
            path = folder.path(stem)
            yield Listed(path.name, origin, str(path), fault=str(import_fault(folder, stem)))
