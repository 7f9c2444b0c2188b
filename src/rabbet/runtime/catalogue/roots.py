"""Finding the roots, which are the folders where names are looked up, and reading their files."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from platformdirs import user_config_path

from rabbet.flow.check import Missing
from rabbet.flow.check.delegates import SHIPPED as SHIPPED
from rabbet.flow.conditions.errors import quoted
from rabbet.flow.faults import FlowFaults, Place
from rabbet.flow.read import SkillFile, limits, read_agent, read_skill
from rabbet.flow.read.flow_file import canonical, name_of
from rabbet.flow.snapshot import MiddlewareCode, Signature, Source
from rabbet.values import ValueType, nearest
from rabbet.values.wording import listed

if TYPE_CHECKING:
    from rabbet.runtime.catalogue.python_tools import PythonTools


def absolute(path: str | Path, cwd: Path | None = None) -> Path:
    """Make a path absolute without following links, so a linked file stays in the link's root."""
    return Path(os.path.normpath(Path(cwd or "", os.path.expanduser(path)).absolute()))  # noqa: PTH111


def root_of(file: Path) -> Path:
    return file.parent.parent if file.parent.name in ("flows", "agents") else file.parent


def project_roots(cwd: Path) -> list[Path]:
    """The nearest `.rabbet/`, and then the nearest `.pi/`, at or above `cwd`."""
    above = (cwd, *cwd.parents)
    found = (filter(os.path.isdir, [at / name for at in above]) for name in (".rabbet", ".pi"))
    return [root for each in found if (root := next(each, None))]


def user_roots() -> list[Path]:
    """Rabbet's config folder, and then combo's, for those who have one."""
    return [user_config_path("rabbet"), *filter(os.path.isdir, [absolute("~/.pi/agent")])]


def roots_around(file: Path | None, cwd: Path) -> list[Path]:
    own = [root_of(file)] if file else []
    return list(dict.fromkeys([*own, *project_roots(cwd), *user_roots(), SHIPPED]))


def files_in(folder: Path) -> dict[str, Path]:
    """The flow or agent files in a folder, by name. Hidden files, such as editors', are skipped."""
    paths = sorted(folder.glob("[!.]*.md")) if os.path.isdir(folder) else []  # noqa: PTH112
    return {name_of(path): path for path in paths if path.name != "README.md"}


def read_source(path: Path, code: str) -> Source:
    """Raises `FlowFaults`, with `code` for a file that cannot be read as text."""
    place = Place(str(path))
    try:
        if path.stat().st_size > limits.MAX_BYTES:
            fault = place.fault("too-large", limits.TOO_LONG)
        elif not path.is_file():
            fault = place.fault(code, "this is not a file; give the path of a `.md` file")
        else:
            return Source(str(path), path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        fault = Place(str(path), line).fault(code, "the file is not UTF-8; save it as UTF-8")
    except OSError as error:
        cure = "check its path and its permissions"
        fault = place.fault(code, f"the file cannot be read ({error.strerror}); {cure}")
    raise FlowFaults([fault])


def missing(what: str, name: str, names: Sequence[str], folders: Iterable[Path]) -> Missing:
    meant = nearest(name, names)
    known = f"there are: {listed(names)}." if names else "add it."
    cure = f"did you mean {quoted(meant)}?" if meant else known
    looked = ", ".join(str(folder) for folder in folders if SHIPPED not in folder.parents)
    return Missing(f"no {what} is named {quoted(name)}; {cure} Looked in {looked} and Rabbet's own")


class Roots:
    """Reads files from disk for the flow checker, as its `Library`.

    The first root that has a name wins, even if its file is broken.
    """

    def __init__(self, roots: Sequence[Path]) -> None:
        self.roots = roots
        self.given: dict[str, dict[str, Path]] = {"flows": {}, "agents": {}}
        """Files given by path, which come before all others of their name."""
        self._listings: dict[Path, dict[str, Path]] = {}
        self._declared: dict[Path, str] = {}
        self._skills: dict[Path, dict[str, SkillFile | FlowFaults]] = {}

    def _files(self, folder: Path) -> dict[str, Path]:
        if folder not in self._listings:
            self._listings[folder] = files_in(folder)
        return self._listings[folder]

    def _folders(self, kind: str) -> list[Path]:
        return [root / kind for root in self.roots]

    def flow_names(self) -> list[str]:
        return sorted({name for folder in self._folders("flows") for name in self._files(folder)})

    def flow(self, name: str) -> Source:
        for files in (self.given["flows"], *map(self._files, self._folders("flows"))):
            if name in files:
                return read_source(files[name], "not-a-flow")
        raise missing("flow", name, self.flow_names(), self._folders("flows"))

    def _declared_name(self, path: Path) -> str:
        if path not in self._declared:
            self._declared[path] = name_of(path)
            with suppress(FlowFaults):
                self._declared[path] = read_agent(read_source(path, "broken-agent")).spec.name
        return self._declared[path]

    def agent_names(self) -> list[str]:
        paths = (path for each in self._folders("agents") for path in self._files(each).values())
        return sorted(set(map(self._declared_name, paths)))

    def _agent_path(self, name: str) -> Path:
        """Search each root for a file of that name, and then for one that declares it as `name`."""
        if name in self.given["agents"]:
            return self.given["agents"][name]
        for files in map(self._files, self._folders("agents")):
            declaring = (path for path in files.values() if self._declared_name(path) == name)
            if path := files.get(name) or next(declaring, None):
                return path
        raise missing("agent", name, self.agent_names(), self._folders("agents"))

    def agent(self, name: str) -> Source:
        return read_source(self._agent_path(canonical(name)), "broken-agent")

    def skill(self, name: str, agent: str) -> SkillFile:
        path = self._agent_path(canonical(agent))
        own = (path.parent / each / "skills" for each in (self._declared_name(path), path.stem))
        folders = [*dict.fromkeys(own), *self._folders("skills")]
        for skills in map(self._skills_in, folders):
            if isinstance(found := skills.get(name), FlowFaults):
                raise found.with_traceback(None)
            if found:
                return found
        raise missing("skill", name, [n for f in folders for n in self._skills_in(f)], folders)

    def _skills_in(self, folder: Path) -> dict[str, SkillFile | FlowFaults]:
        """A folder's skills by their declared names. A broken one goes by its folder's name."""
        if folder not in self._skills:
            skills = self._skills[folder] = {}
            for path in sorted(folder.glob("*/SKILL.md")) if os.path.isdir(folder) else ():  # noqa: PTH112
                try:
                    found = read_skill(read_source(path, "unknown-skill"))
                    skills.setdefault(found.skill.name, found)
                except FlowFaults as broken:
                    skills.setdefault(canonical(path.parent.name), broken)
        return self._skills[folder]

    @cached_property
    def _tools(self) -> "PythonTools":
        from rabbet.runtime.catalogue.python_tools import PythonTools

        return PythonTools(self.roots)

    def tool(self, name: str) -> Signature:
        return self._tools.signature(name)

    def middleware(self, name: str) -> MiddlewareCode:
        from rabbet.runtime.catalogue.python_middleware import middleware_code

        return middleware_code(self._tools, name)

    def python_class(self, name: str) -> ValueType:
        from rabbet.runtime.catalogue.python_classes import class_type

        return class_type(self._tools, name)

    def check_server(self, name: str, entry: Mapping[str, Any]) -> None:
        from rabbet.tools.mcp import McpServer

        McpServer.from_config(name, entry)
