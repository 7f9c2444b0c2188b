"""Runs a Python file that holds a suite or its metrics."""

import hashlib
import sys
import traceback
from pathlib import Path
from types import ModuleType

from rabbet.runtime.programs.references import make_importable
from rabbet.runtime.user_files import module_name
from rabbet.store.facts import Reference


def load_module(path: Path) -> ModuleType:
    """Run a file as a new module. If it fails, raise `ValueError` with the line that failed."""
    module = ModuleType(f"_rabbet_evals_{hashlib.sha256(bytes(path)).hexdigest()[:16]}")
    name = module_name(path)
    module.__file__, module.__package__ = str(path), name.rpartition(".")[0]
    make_importable(Reference(str(path), name, ""))
    sys.modules[module.__name__] = module  # Dataclasses and pydantic look up names there.
    try:
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f" at line {frame.lineno}" for frame in frames if frame.filename == str(path)]
        failure = f"{type(error).__name__}: {error}"
        raise ValueError(f"{path.name} failed{''.join(lines[-1:])}: {failure}") from None
    return module
