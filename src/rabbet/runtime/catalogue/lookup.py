"""Loading and checking flows and agents by name or path, and noticing when their files change."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from msgspec.structs import replace

from rabbet.flow.check import Checker
from rabbet.flow.faults import Fault, FlowFaults, Place, causes_of, distinct
from rabbet.flow.nodes import AgentSpec, CheckedFlow
from rabbet.flow.read.flow_file import canonical, name_of
from rabbet.flow.snapshot import MiddlewareCode, Signature, Snapshot, Source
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
"""The faults that a check found, and then its warnings."""
_Code = Signature | MiddlewareCode


class Catalogue:
    """Loads and checks the flows and agents of some roots.

    It reads each file once, so make a new one to see later edits.

    Args:
        roots: The folders to look in. The first that has a name wins.
    """

    def __init__(self, roots: Iterable[str | Path]) -> None:
        self.roots = tuple(map(absolute, roots))
        self._library = Roots(self.roots)
        self._checker = Checker(self._library)

    @classmethod
    def around(cls, path: str | Path | None = None, cwd: Path | None = None) -> Self:
        """A catalogue of the usual roots: the project's, the user's and Rabbet's own.

        Args:
            path: A flow or agent file, whose root is searched before the others.
            cwd: Where to start looking for the project. By default, the working directory.
        """
        cwd = absolute(cwd or "")
        return cls(roots_around(absolute(path, cwd) if path else None, cwd))

    @property
    def warnings(self) -> list[Fault]:
        """The warnings about the files that have been read so far."""
        return distinct(self._checker.warnings)

    def flow_names(self) -> list[str]:
        """The names of the flows in all the roots, sorted."""
        return self._library.flow_names()

    def flow(self, name: str | Path) -> tuple[CheckedFlow, Snapshot]:
        """Load and check a flow, and snapshot the files it uses. Raises `FlowFaults`.

        Args:
            name: The flow's name, or the `Path` of its file.
        """
        name = self._resolve_name("flows", name)
        return self._checker.flow(name), self._with_roots(self._checker.snapshot(name))

    def agent(self, name: str | Path) -> tuple[AgentSpec, Snapshot]:
        """Load and check an agent, and snapshot the files it uses. Raises `FlowFaults`.

        The snapshot lists the agent under its own `name`, even if it was found by another.

        Args:
            name: The agent's name, or the `Path` of its file.
        """
        name = self._resolve_name("agents", name)
        spec, snapshot = self._checker.agent(name), self._checker.snapshot(agents=[name])
        agents = {spec.name if key == name else key: each for key, each in snapshot.agents.items()}
        if spec.handoffs:  # A hand-off back may use the other name.
            agents |= snapshot.agents
        skills = {**snapshot.skills, spec.name: spec.skills}
        return spec, self._with_roots(replace(snapshot, agents=agents, skills=skills))

    def _resolve_name(self, kind: str, given: str | Path) -> str:
        if isinstance(given, str):
            return canonical(given)
        self._library.given[kind][name_of(given)] = absolute(given)
        return name_of(given)

    def _with_roots(self, snapshot: Snapshot) -> Snapshot:
        return replace(snapshot, roots=tuple(map(str, self.roots)))

    def findings(self, paths: Iterable[str | Path]) -> Findings:
        """Check some flows and agents, and return their faults and warnings.

        An agent's missing tool is only a warning here. It is a fault in a flow that uses the agent.

        Args:
            paths: Flow names, and the `Path`s of flow or agent files.
        """
        faults, lost = [], []
        for path in paths:
            try:
                if isinstance(path, str) or path.parent.name != "agents":
                    self.flow(path)
                    continue
                name = self._resolve_name("agents", path)
                lost += self._checker.lost_tools(name)
                self._checker.agent(name, find_tools=False)
            except FlowFaults as refusal:
                faults += refusal.faults
        return faults, [*self.warnings, *lost]


def find_flow(name_or_path: str | Path, cwd: Path | None = None) -> tuple[CheckedFlow, Snapshot]:
    """Load and check a flow, and snapshot the files it uses. Raises `FlowFaults`.

    Args:
        name_or_path: The flow's name or file. A string is a path if it has a `/` or ends in `.md`.
        cwd: Where to start looking for the project. By default, the working directory.
    """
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
    """Check one flow or agent, and return its faults and warnings.

    Args:
        name_or_path: A flow's name or file, or an agent's file in an `agents/` folder.
        cwd: Where to start looking for the project. By default, the working directory.
    """
    try:
        catalogue, found = _locate(name_or_path, cwd)
    except FlowFaults as refusal:
        return refusal.faults, []
    faults, warnings = catalogue.findings([found])
    return faults, _without_repeats(warnings, faults)


def project_files(cwd: Path | None = None) -> list[Path]:
    """The flow and agent files of the project's roots, and of `cwd` if it is laid out as one.

    Args:
        cwd: Where to start looking for the project. By default, the working directory.
    """
    cwd = absolute(cwd or "")
    roots = dict.fromkeys([cwd, *project_roots(cwd)])
    folders = (root / kind for root in roots for kind in ("flows", "agents"))
    return [path for folder in folders for path in files_in(folder).values()]


def check_root(cwd: Path | None = None) -> Findings:
    """Check all of `project_files`. A broken file's faults are given once, in that file.

    Args:
        cwd: Where to start looking for the project. By default, the working directory.
    """
    by_root: dict[Path, list[Path]] = {}
    for path in project_files(cwd):
        by_root.setdefault(root_of(path), []).append(path)
    found = [Catalogue.around(paths[0], cwd).findings(paths) for paths in by_root.values()]
    faults = sorted(distinct(each for faults, _ in found for each in faults), key=_file_order)
    return faults, _without_repeats([each for _, warnings in found for each in warnings], faults)


def _file_order(fault: Fault) -> tuple[str, int, int]:
    return fault.file, fault.line, fault.column


def _without_repeats(warnings: list[Fault], faults: list[Fault]) -> list[Fault]:
    """The warnings that do not repeat what one of the faults says."""
    reported = set(map(str, causes_of(faults)))
    unreported = (each for each in warnings if not reported.issuperset(map(str, causes_of([each]))))
    return sorted(distinct(unreported), key=_file_order)


def python_tool(roots: Sequence[str | Path], name: str) -> "FunctionTool[..., Any]":
    """Find a `@tool` function, or raise a `LookupError` that says what to do.

    Args:
        roots: The roots whose `tools/` folders are searched, in order.
        name: The tool's name.
    """
    from rabbet.runtime.catalogue.python_tools import PythonTools

    try:
        return PythonTools(roots).find(name)
    except FlowFaults as broken:
        raise LookupError(str(broken)) from None


def changed_files(snapshot: Snapshot, tree: str | Path | None = None) -> list[str]:
    """The paths of a snapshot's files that have since changed or been removed.

    Args:
        snapshot: The files as they were when a run started.
        tree: The working tree. If it is given, the snapshot's scripts are compared too.
    """
    sources = [*snapshot.flows.values(), *snapshot.agents.values()]
    if tree is not None:
        sources += (Source(str(Path(tree, at)), text) for at, text in snapshot.scripts.items())
    return list(dict.fromkeys(source.path for source in sources if _has_changed(source)))


def changed_tools(snapshot: Snapshot) -> list[str]:
    """The names of a snapshot's Python tools and middleware that have changed or cannot be loaded.

    Args:
        snapshot: The tools' signatures and digests as they were when a run started.
    """
    roots = Roots([Path(root) for root in snapshot.roots])

    def changed(stored: Mapping[str, _Code], find: Callable[[str], _Code]) -> Iterator[str]:
        for name, then in stored.items():
            with suppress(LookupError, FlowFaults):
                if find(name).digest == then.digest:
                    continue
            yield name

    return [*changed(snapshot.tools, roots.tool), *changed(snapshot.middleware, roots.middleware)]


def changed_classes(snapshot: Snapshot) -> list[str]:
    """The names of a snapshot's classes that have changed or cannot be loaded.

    Args:
        snapshot: The classes' types and digests as they were when a run started.
    """
    roots, changed = Roots([Path(root) for root in snapshot.roots]), set(snapshot.classes)
    for name, then in snapshot.classes.items():
        with suppress(LookupError):
            if roots.python_class(name).python == then.python:
                changed.remove(name)
    return sorted(changed)


def _has_changed(source: Source) -> bool:
    try:
        return read_source(Path(source.path), "").text.splitlines() != source.text.splitlines()
    except FlowFaults:
        return True
