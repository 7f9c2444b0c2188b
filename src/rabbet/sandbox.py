"""`Sandbox`: the setting that confines commands. `workspace/bubblewrap.py` carries it out."""

from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import force_setattr

from rabbet.arguments import check_type

store_files: set[Path] = set()
"""The SQLite stores that this process has opened. No sandbox shows them."""


class Sandbox(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Confines `bash` and `check` scripts to the working tree. `sandbox=True` means `Sandbox()`.

    Args:
        read: Further files and folders that commands may read. Each starts with `/` or `~/`.
        env: The names of further environment variables that commands get. A provider's key is
            withheld even if it is named.
    """

    read: Sequence[str] = ()
    env: Sequence[str] = ()

    def __post_init__(self) -> None:
        for name in ("read", "env"):
            given = getattr(self, name)
            is_list = isinstance(given, list | tuple)
            fits = is_list and all(isinstance(each, str | Path) for each in given)
            check_type(name, given, fits, "a list of strings")
            force_setattr(self, name, tuple(dict.fromkeys(map(str, given))))
        for path in self.read:
            if not is_full_path(path):
                raise ValueError(f"a sandbox cannot read {path!r}: start the path with / or ~/")
        for name in self.env:
            if not name.isidentifier():
                raise ValueError(f"{name!r} is no variable's name: give the name without a value")


def is_full_path(path: str) -> bool:
    return path.startswith(("/", "~/")) and "\0" not in path


def combined(*settings: Sandbox | bool | None) -> Sandbox | None:
    """The sandbox that a launch asks for. Any one setting turns it on, and none turns it off."""
    found = None
    for each in settings:
        if each is None or each is False:
            continue
        check_type("sandbox", each, isinstance(each, Sandbox | bool), "True or Sandbox(…)")
        old, new = found or Sandbox(), Sandbox() if each is True else each
        found = Sandbox(read=(*old.read, *new.read), env=(*old.env, *new.env))
    return found
