"""The user's own code: which files are theirs, what they are called, and what they name."""

import os
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, ModuleType

RABBET = f"{Path(__file__).parents[1]}{os.sep}"
_OTHERS = (RABBET, sysconfig.get_path("stdlib") + os.sep, "<frozen")


def is_users(file: str) -> bool:
    return not (file.startswith(_OTHERS) or "site-packages" in file or "dist-packages" in file)


def names_in(code: CodeType) -> Iterator[str]:
    """The globals and the attributes that code uses, with the functions inside it."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from names_in(constant)


def importable_name(module: ModuleType) -> str:
    """The name by which it would be imported, even if it is being run as a script."""
    if not getattr(module, "__file__", None):
        return module.__name__
    file = Path(str(module.__file__)).absolute()
    name = module.__spec__.name if module.__spec__ else ""
    is_its_own = name.rpartition(".")[2] in (file.stem, file.parent.name)
    return name if is_its_own and name != "__main__" else module_name(file)


def module_name(file: Path) -> str:
    """With the packages that the file is in, so that its relative imports work."""
    parts = [] if file.stem == "__init__" else [file.stem]
    for folder in file.parents:
        if not (folder / "__init__.py").is_file():
            break
        parts.insert(0, folder.name)
    return ".".join(parts)
