"""Importing the Python files of a root's `tools/`, once for each version of that folder.

Each folder becomes a package of its own and `sys.path` is left alone, so two roots can both
have a `helpers.py`, and a `tools/email.py` does not hide the standard library's.
"""

import builtins
import hashlib
import sys
import threading
from collections.abc import Sequence
from contextlib import redirect_stdout, suppress
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

_lock = threading.RLock()
_folders: dict[str, "ToolFolder"] = {}


class ToolFolder:
    """The imported modules of one `tools/` folder, and the errors of those that failed."""

    def __init__(self, folder: Path, package: str, sources: dict[str, bytes]) -> None:
        self.sources = sources
        """The content of each file, by module name."""
        self.modules: dict[str, ModuleType] = {}
        self.failures: dict[str, BaseException] = {}
        self.tools: dict[int, Any] = {}
        """The tools and middleware looked up so far, by the `id` of the module's own object."""
        self.folder = folder
        self._package = module_from_spec(ModuleSpec(package, None, is_package=True))
        self._package.__path__ = [str(folder)]
        sys.modules[package] = self._package
        with redirect_stdout(sys.stderr):  # A stray `print` must not spoil `--json`.
            for stem in sources:
                if not stem.startswith("_"):
                    with suppress(Exception, SystemExit):  # `_load` keeps it in `failures`.
                        self._load(stem)

    def path(self, stem: str) -> Path:
        return self.folder / f"{stem}.py"

    def _load(self, stem: str) -> None:
        if stem in self.failures:
            raise self.failures[stem]
        if stem in self.modules or stem not in self.sources:
            return
        name, path = f"{self._package.__name__}.{stem}", self.path(stem)
        spec = spec_from_file_location(name, path)
        assert spec is not None
        module = self.modules[stem] = sys.modules[name] = module_from_spec(spec)
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import}
        try:  # Compile the source, since a cached `.pyc` misses an edit made in the same second.
            exec(compile(self.sources[stem], path, "exec", dont_inherit=True), vars(module))
        except (Exception, SystemExit) as error:
            del self.modules[stem], sys.modules[name]
            self.failures[stem] = error
            raise
        setattr(self._package, stem, module)

    def _import(
        self,
        name: str,
        globals: dict[str, Any] | None = None,
        locals: dict[str, Any] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        """The modules' `__import__`, with which `import utils` finds a file in the same folder."""
        head = name.partition(".")[0]
        if level == 0 and globals and self._is_sibling(head, globals.get("__name__", "")):
            level = 1
        if level == 1:
            with _lock:
                for stem in [head] if head else fromlist or ():
                    self._load(stem)
        return builtins.__import__(name, globals, locals, fromlist or (), level)

    def _is_sibling(self, name: str, importer: str) -> bool:
        """Whether an import means a file here. In `stripe.py`, `import stripe` is the library."""
        if name in sys.stdlib_module_names or importer == f"{self._package.__name__}.{name}":
            return False
        return name in self.sources or (self.folder / name / "__init__.py").is_file()


def tool_folder(folder: Path) -> ToolFolder:
    """Raises `OSError` if one of its files cannot be read."""
    paths = (path for path in sorted(folder.glob("[!.]*.py")) if path.is_file())
    sources = {path.stem: path.read_bytes() for path in paths}
    version = hashlib.sha256(repr((folder, sources)).encode()).hexdigest()[:16]
    with _lock:
        if version not in _folders:
            _folders[version] = ToolFolder(folder, f"_rabbet_tools_{version}", sources)
        return _folders[version]
