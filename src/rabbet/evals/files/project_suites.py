"""A project's YAML suites, and adding a case to one. Nothing is written outside the project."""

import os
import re
import secrets
import shutil
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from rabbet.errors import RabbetError, Refused
from rabbet.evals.cases import Case
from rabbet.evals.files import appending
from rabbet.evals.files.suite_file import read_suite
from rabbet.evals.suite import Suite
from rabbet.flow.faults import FlowFaults
from rabbet.flow.read.flow_file import canonical
from rabbet.runtime.catalogue.roots import project_roots
from rabbet.tables.text import comparable
from rabbet.values.files import map_files, replace_files
from rabbet.values.types import FILE_KEY

_BOM = "\ufeff"


class ProjectSuites:
    """The suites in the `evals/` folders of the project at or above `folder`."""

    def __init__(self, folder: Path) -> None:
        roots = project_roots(folder)
        self.top = roots[0].parent if roots else folder
        self._folders = [root / "evals" for root in dict.fromkeys([*roots, folder])]

    def paths(self) -> dict[str, Path]:
        """By their paths from the project's top."""
        found = (path for each in self._folders for path in sorted(each.glob("[!._]*.y*ml")))
        return {os.path.relpath(path, self.top): path for path in found if self.holds(path)}

    def testing(self, program: str) -> tuple[list[str], list[str]]:
        """The suites of a program, and those that do not load and so might be."""
        sound, broken = [], []
        for name, path in self.paths().items():
            try:
                sound += [name] if read_suite(path).target.name == program else []
            except RabbetError:
                broken.append(name)
        return sound, broken

    def holds(self, path: Path) -> bool:
        return path.resolve().is_relative_to(self.top.resolve())

    def new_path(self, name: str, root: Path | None) -> Path:
        """Where a new suite goes: in its flow's `root`, if that is one of the project's."""
        if not re.fullmatch(r"[A-Za-z0-9][\w-]{0,79}", name, re.ASCII):
            raise Refused("A suite's name has letters, digits, - and _, as in `support-replies`.")
        taken = (path for each in self._folders for path in each.glob("*.*"))
        for path in taken:
            if canonical(path.stem) == canonical(name) and path.suffix in (".yaml", ".yml", ".py"):
                raise Refused(f"There is a suite {path.name} already: choose another name.")
        folder = next((each for each in self._folders if each.parent == root), self._folders[0])
        return folder / f"{name}.yaml"

    def add(
        self,
        suite: Path,
        case: dict[str, Any],
        contents: Mapping[str, bytes],
        target: Mapping[str, str] | None = None,
    ) -> None:
        """Add a case, unless the suite has it. Raises `Refused`, and then no file has changed.

        Args:
            suite: The suite's YAML file.
            case: Its `input`, and maybe its `name` and `expect`.
            contents: The input's files by their SHA-256. They are saved beside the suite.
            target: For a suite that is to be made, its `flow`, `agent` or `workflow` key.
        """
        try:
            with ExitStack() as undo:
                case = case | {"input": self._with_files(suite, case["input"], contents, undo)}
                before = None if target else read_suite(suite)
                if before and any(_is_case(each, case, before, suite) for each in before.cases):
                    undo.pop_all()
                    return
                if before:
                    self._append(suite, before, case, undo)
                else:
                    cases = re.sub(r"(?m)^(?=.)", "  ", appending.as_yaml([case]))
                    head = appending.as_yaml({"name": suite.stem, **(target or {})})
                    self._write(suite, f"{head}cases:\n{cases}".encode(), undo)
                _check(before, read_suite(suite), case, suite)
                undo.pop_all()
        except FlowFaults as faults:
            why = "\n".join(each.message for each in faults.faults)
            raise Refused(f"The suite would not load, so nothing was written:\n{why}") from None
        except (OSError, UnicodeError) as error:
            raise Refused(f"The suite could not be written: {error}") from None

    def _append(self, suite: Path, loaded: Suite, case: dict[str, Any], undo: ExitStack) -> None:
        table = appending.table_named_in(suite.read_text(encoding="utf-8-sig"))
        path = suite.parent / table if table else suite
        whole = path.read_bytes().decode()
        text, mark = whole.removeprefix(_BOM), _BOM * whole.startswith(_BOM)
        if not table:
            text = appending.with_yaml_case(text, case)
        elif path.suffix.lower() in (".csv", ".tsv"):
            text = appending.with_csv_row(text, case, loaded.target)
        else:
            text = appending.with_json_line(text, case)
        self._write(path, (mark + text).encode(), undo)

    def _with_files(
        self, suite: Path, input: Any, contents: Mapping[str, bytes], undo: ExitStack
    ) -> Any:
        def saved(file: dict[str, Any], _: object) -> Any:
            if (digest := file[FILE_KEY]) not in contents:
                return file
            path = Path(f"{suite.stem}-files", digest[:12], Path(file["name"]).name)
            self._write(suite.parent / path, contents[digest], undo)
            return path.as_posix()

        return replace_files(input, saved)

    def _write(self, path: Path, data: bytes, undo: ExitStack) -> None:
        if not self.holds(path):
            raise Refused(f"{path.name} is outside the project, so nothing was written.")
        path = path.resolve()
        for folder in reversed([each for each in path.parents if not each.exists()]):
            folder.mkdir()
            undo.callback(folder.rmdir)
        old = path.read_bytes() if path.exists() else None
        _replace(path, data)
        undo.callback(lambda: path.unlink() if old is None else _replace(path, old))


def _replace(path: Path, data: bytes) -> None:
    """In one step, so that a full disk or a crash leaves the file whole."""
    draft = path.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        draft.write_bytes(data)
        with suppress(FileNotFoundError):
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _check(before: Suite | None, after: Suite, case: dict[str, Any], suite: Path) -> None:
    *others, last = after.cases
    earlier = [(each.input, each.expect) for each in (before.cases if before else ())]
    if [(each.input, each.expect) for each in others] != earlier:
        raise Refused("The file's layout has no safe place for a case: add this one by hand.")
    if not _is_case(last, case, after, suite):
        raise Refused("The file cannot hold this case as it is: add it to a YAML suite instead.")


def _is_case(loaded: Case, case: dict[str, Any], owner: Suite, suite: Path) -> bool:
    input = map_files(case["input"], owner.target.input, lambda file, _: str(suite.parent / file))
    is_named_alike = comparable(case.get("name", loaded.name)) == comparable(loaded.name)
    wanted = [input, case.get("expect")]
    return is_named_alike and _loosely([loaded.input, loaded.expect]) == _loosely(wanted)


def _loosely(value: Any) -> Any:
    """A table's cells lose the space around them, and an empty one gives no value."""
    if isinstance(value, dict):
        return {key: _loosely(part) for key, part in value.items() if part not in (None, "")}
    if isinstance(value, list):
        return [_loosely(part) for part in value]
    return re.sub(r"\r\n?", "\n", value).strip() if isinstance(value, str) else value
