"""Naming a Python program as `FILE.py:NAME` or `module:NAME`, and finding it again by that name."""

import hashlib
import importlib
import importlib.util
import os
import re
import sys
import threading
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from types import ModuleType

from rabbet.blocking import outside_event_loop
from rabbet.durable.call_results import explain
from rabbet.durable.importing import RunAtImport, being_imported
from rabbet.errors import Refused
from rabbet.runtime.user_files import importable_name, module_name
from rabbet.store.facts import Reference
from rabbet.values import nearest

_WRITTEN = re.compile(r"(?P<where>.+\.py|[^\W\d]\w*(\.[^\W\d]\w*)*):(?P<name>[^\W\d]\w*)")
_importing = threading.RLock()


def is_reference(written: str) -> bool:
    return _WRITTEN.fullmatch(written) is not None


def reference_to(program: object, made_in: str) -> Reference | None:
    """The program's name in the module that made it, or else in the main script."""
    for module in filter(None, map(sys.modules.get, (made_in, "__main__"))):
        names = (name for name, value in list(vars(module).items()) if value is program)
        file = getattr(module, "__file__", None)
        if file and file.endswith(".py") and (name := next(names, None)):
            path = Path(file).absolute()
            return Reference(str(path), importable_name(module), name)
    return None


def load_written(written: str, kinds: tuple[type, ...], folder: Path) -> tuple[object, str]:
    """What a person has named, which is one of `kinds`, and its module. Raises `Refused`."""
    parts = _WRITTEN.fullmatch(written)
    assert parts is not None
    where, name = parts["where"], parts["name"]
    file = Path(os.path.normpath(folder.absolute() / Path(where).expanduser()))
    if where.endswith(".py") and not file.is_file():
        raise Refused(f"there is no file {file}: check the path in {written}")
    with _explained(where):
        if where.endswith(".py"):
            module = _import_file(Reference(str(file), module_name(file), name))
        else:
            module = _import_by_name(where, [folder])
    return _named(module, Reference(where, where, name), kinds), module.__name__


def load(
    reference: Reference, kinds: tuple[type, ...], roots: Iterable[Path] | None = None
) -> object:
    """The program of a stored run. Raises `Refused`.

    A file that has gone is looked for by its module's name, as after a deployment to another
    folder. With `roots`, it is looked for only by that name, there and among installed packages.
    """
    file = Path(reference.file)
    with _explained(reference.file):
        if roots is None and file.is_file():
            module = _import_file(reference)
        else:
            try:
                module = _import_by_name(reference.module, roots or [Path.cwd()])
            except ModuleNotFoundError as error:
                if not f"{reference.module}.".startswith(f"{error.name}."):
                    raise
                raise Refused(
                    f"{reference} cannot be found from here: put the file back, or install the "
                    f"module {reference.module}"
                ) from None
    return _named(module, reference, kinds)


def _import_by_name(name: str, roots: Iterable[Path]) -> ModuleType:
    sys.path[:0] = [str(root) for root in roots if str(root) not in sys.path]
    importlib.invalidate_caches()
    return importlib.import_module(name)


def import_root(reference: Reference) -> Path:
    """The folder that must be on `sys.path` for the module to be imported by its name."""
    file = Path(reference.file)
    depth = 0 if "." in file.stem else reference.module.count(".") + (file.stem == "__init__")
    return file.parents[min(depth, len(file.parents) - 1)]


def make_importable(reference: Reference) -> None:
    """Put the file's package, and the files beside it, within reach of `import`."""
    if (root := str(import_root(reference))) not in sys.path:
        sys.path.insert(0, root)
    if (beside := str(Path(reference.file).resolve().parent)) not in sys.path:
        sys.path.append(beside)  # As a script, it could import its neighbours by their bare names.
    importlib.invalidate_caches()


def _import_file(reference: Reference) -> ModuleType:
    """A file is never run twice in a process, even if it is the main script."""
    file, name = Path(reference.file), reference.module
    alias = f"_rabbet_program_{hashlib.sha256(os.fsencode(file)).hexdigest()[:16]}"
    for loaded in filter(None, map(sys.modules.get, (name, "__main__", alias))):
        if _is_from(getattr(loaded, "__file__", None), file):
            return loaded
    make_importable(reference)
    found = None
    with suppress(ImportError, ValueError):
        found = importlib.util.find_spec(name)
    if found and _is_from(found.origin, file):
        return importlib.import_module(name)
    # Its name is taken, as that of an `email.py` is.
    spec = importlib.util.spec_from_file_location(alias, file)
    assert spec is not None and spec.loader is not None
    module = sys.modules[alias] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[alias]
        raise
    return module


def _is_from(origin: str | None, file: Path) -> bool:
    return origin is not None and Path(origin).resolve() == file.resolve()


@contextmanager
def _explained(where: str) -> Iterator[None]:
    """Turn whatever goes wrong in importing a user's file into one line, with the cure."""
    token = being_imported.set(where)
    try:
        # Its top level may call `asyncio.run`, and a stray `print` must not spoil `--json`.
        with _importing, outside_event_loop(), redirect_stdout(sys.stderr):
            yield
    except Refused:
        raise
    except RunAtImport as error:
        raise Refused(
            f"{_user_line(error) or where} starts a run as soon as the file is "
            'imported: put that code under `if __name__ == "__main__":`'
        ) from None
    except (Exception, SystemExit) as error:
        cure = "install it, or mend the import" if isinstance(error, ImportError) else "mend that"
        if isinstance(error, SystemExit):
            cure = 'put the script\'s own work under `if __name__ == "__main__":`'
        place = _user_line(error) or where
        raise Refused(f"{place} cannot be imported: {explain(error)}; {cure}") from None
    finally:
        being_imported.reset(token)


def _user_line(error: BaseException) -> str | None:
    """The line at the top level of the user's file that the error came through."""
    frames = traceback.extract_tb(error.__traceback__)
    return next((f"{f.filename}:{f.lineno}" for f in frames if f.name == "<module>"), None)


def _named(module: ModuleType, reference: Reference, kinds: tuple[type, ...]) -> object:
    found = getattr(module, reference.name, None)
    if isinstance(found, kinds):
        return found
    names = [name for name, value in vars(module).items() if isinstance(value, kinds)]
    if found is not None:
        wanted = " or ".join(kind.__name__.removesuffix("Definition") for kind in kinds)
        problem = f"{reference} is of type {type(found).__name__}, and not {wanted}"
    else:
        problem = f"{reference.file} has no `{reference.name}` once it is imported"
    if meant := nearest(reference.name, names):
        raise Refused(f"{problem}: did you mean {meant}?")
    others = f" It has {', '.join(names)}." if names else ""
    raise Refused(
        f'{problem}: define it at the top level, outside `if __name__ == "__main__":`.{others}'
    )
