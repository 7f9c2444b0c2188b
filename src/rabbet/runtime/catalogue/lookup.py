"""Flows and agents by name or by path: found in the roots, checked, and ready to run."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from msgspec.structs import replace

from rabbet.flow.check import Checker
from rabbet.flow.faults import Fault, FlowFaults, Place, causes_of, distinct
from rabbet.flow.nodes import AgentSpec, CheckedFlow
from rabbet.flow.read.flow_file import canonical, name_of
from rabbet.flow.snapshot import Snapshot, Source
from rabbet.runtime.catalogue.roots import (
    Roots,
    absolute,
    files_in,
    project_roots,
    read_source,
    root_of,
    roots_around,
)
from rabbet.values import nearest

if TYPE_CHECKING:
    from rabbet.tools import FunctionTool

Findings = tuple[list[Fault], list[Fault]]
"""Faults, and warnings."""


class Catalogue:
    """It reads each file once, so make a new one to see later edits."""

    def __init__(self, roots: Iterable[str | Path]) -> None:
        self.roots = tuple(map(absolute, roots))
        self._library = Roots(self.roots)
        self._checker = Checker(self._library)

    @classmethod
    def around(cls, path: str | Path | None = None, cwd: Path | None = None) -> Self:
        """With the root of the file at `path`, if one is given, before the usual ones."""
        cwd = absolute(cwd or "")
        return cls(roots_around(absolute(path, cwd) if path else None, cwd))

    @property
    def warnings(self) -> list[Fault]:
        """About the files that have been read so far."""
        return distinct(self._checker.warnings)

    def flow_names(self) -> list[str]:
        return self._library.flow_names()

    def flow(self, name: str | Path) -> tuple[CheckedFlow, Snapshot]:
        """A `Path` is that very file. Raises `FlowFaults`."""
        name = self._named("flows", name)
        return self._checker.flow(name), self._placed(self._checker.snapshot(name))

    def agent(self, name: str | Path) -> tuple[AgentSpec, Snapshot]:
        """A `Path` is that very file. The snapshot has it by `spec.name`. Raises `FlowFaults`."""
        name = self._named("agents", name)
        spec, snapshot = self._checker.agent(name), self._checker.snapshot(agents=[name])
        agents = {spec.name if key == name else key: each for key, each in snapshot.agents.items()}
        skills = {**snapshot.skills, spec.name: spec.skills}
        return spec, self._placed(replace(snapshot, agents=agents, skills=skills))

    def _named(self, kind: str, given: str | Path) -> str:
        if isinstance(given, str):
            return canonical(given)
        self._library.given[kind][name_of(given)] = absolute(given)
        return name_of(given)

    def _placed(self, snapshot: Snapshot) -> Snapshot:
        return replace(snapshot, roots=tuple(map(str, self.roots)))

    def findings(self, paths: Iterable[str | Path]) -> Findings:
        """For flow and agent files. An agent's lost tool is a fault only in a flow that uses it."""
        faults, lost = [], []
        for path in paths:
            try:
                if isinstance(path, str) or path.parent.name != "agents":
                    self.flow(path)
                    continue
                name = self._named("agents", path)
                lost += self._checker.lost_tools(name)
                self._checker.agent(name, find_tools=False)
            except FlowFaults as refusal:
                faults += refusal.faults
        return faults, [*self.warnings, *lost]


def find_flow(name_or_path: str | Path, cwd: Path | None = None) -> tuple[CheckedFlow, Snapshot]:
    """A string is a path if it has a `/` or ends in `.md`. Raises `FlowFaults`."""
    catalogue, found = _locate(name_or_path, cwd)
    return catalogue.flow(found)


def _locate(given: str | Path, cwd: Path | None) -> tuple[Catalogue, str | Path]:
    if isinstance(given, Path) or os.sep in given or given.lower().endswith(".md"):
        path = _existing(absolute(given, cwd))
        return Catalogue.around(path, cwd), path
    catalogue = Catalogue.around(None, cwd)
    if canonical(given) not in catalogue.flow_names():
        for near in (f"flows/{given}.md", f"{given}.md"):
            if os.path.isfile(absolute(near, cwd)):  # noqa: PTH113
                message = f"no root has a flow named `{given}`; give its path, {near}"
                raise FlowFaults([Place(given).fault("unknown-flow", message)])
    return catalogue, given


def _existing(path: Path) -> Path:
    if os.path.lexists(path):
        return path
    meant = nearest(path.stem, files := files_in(path.parent))
    cure = f"did you mean {files[meant]}?" if meant else "check the path, or give a flow's name"
    raise FlowFaults([Place(str(path)).fault("unknown-flow", f"there is no such file; {cure}")])


def check_one(name_or_path: str | Path, cwd: Path | None = None) -> Findings:
    """Check a flow, or by its path an agent, which is a file in an `agents/` folder."""
    try:
        catalogue, found = _locate(name_or_path, cwd)
    except FlowFaults as refusal:
        return refusal.faults, []
    faults, warnings = catalogue.findings([found])
    return faults, _apart(warnings, faults)


def project_files(cwd: Path | None = None) -> list[Path]:
    """The flow and agent files of the project's roots, and of `cwd` if it is laid out as one."""
    cwd = absolute(cwd or "")
    roots = dict.fromkeys([cwd, *project_roots(cwd)])
    folders = (root / kind for root in roots for kind in ("flows", "agents"))
    return [path for folder in folders for path in files_in(folder).values()]


def check_root(cwd: Path | None = None) -> Findings:
    """Check all of `project_files`. A broken file's faults are given once, in that file."""
    by_root: dict[Path, list[Path]] = {}
    for path in project_files(cwd):
        by_root.setdefault(root_of(path), []).append(path)
    found = [Catalogue.around(paths[0], cwd).findings(paths) for paths in by_root.values()]
    faults = sorted(distinct(each for faults, _ in found for each in faults), key=_file_order)
    return faults, _apart([each for _, warnings in found for each in warnings], faults)


def _file_order(fault: Fault) -> tuple[str, int, int]:
    return fault.file, fault.line, fault.column


def _apart(warnings: list[Fault], faults: list[Fault]) -> list[Fault]:
    """The warnings that no fault has told already."""
    told = set(map(str, causes_of(faults)))
    untold = (each for each in warnings if not told.issuperset(map(str, causes_of([each]))))
    return sorted(distinct(untold), key=_file_order)


def python_tool(roots: Sequence[str | Path], name: str) -> "FunctionTool[..., Any]":
    """Raises `LookupError`, with the cure."""
    from rabbet.runtime.catalogue.python_tools import PythonTools

    try:
        return PythonTools(roots).find(name)
    except FlowFaults as broken:
        raise LookupError(str(broken)) from None


def changed_files(snapshot: Snapshot, tree: str | Path | None = None) -> list[str]:
    """Its files that now differ or are gone; with the working `tree`, its scripts too."""
    sources = [*snapshot.flows.values(), *snapshot.agents.values()]
    if tree is not None:
        sources += (Source(str(Path(tree, at)), text) for at, text in snapshot.scripts.items())
    return list(dict.fromkeys(source.path for source in sources if _has_changed(source)))


def changed_tools(snapshot: Snapshot) -> list[str]:
    """Its Python tools that now differ or cannot be loaded."""
    roots = Roots([Path(root) for root in snapshot.roots])

    def is_the_same(name: str) -> bool:
        try:
            return roots.tool(name) == snapshot.tools[name]
        except (LookupError, FlowFaults):
            return False

    return [name for name in snapshot.tools if not is_the_same(name)]


def _has_changed(source: Source) -> bool:
    try:
        return read_source(Path(source.path), "").text.splitlines() != source.text.splitlines()
    except FlowFaults:
        return True
