"""Saving the working files as git objects, without touching the user's index."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from rabbet.workspace.git import Git

_SUBMODULE_MODE = "160000"


@contextmanager
def scratch_index(git: Git) -> Iterator[Git]:
    real = git.folder / git("rev-parse", "--git-path", "index")
    with tempfile.TemporaryDirectory(prefix="rabbet-") as folder:
        index = Path(folder, "index")
        with suppress(FileNotFoundError):
            # Keep the modification time, which git compares with the files' to trust its cache.
            shutil.copy2(real, index)
        yield replace(git, index=index)


def stage(scratch: Git, *flags: str) -> None:
    """Bring a scratch index up to date with the files, untracked ones included."""
    scratch("add", "--update")
    paths = b"".join(os.fsencode(path) + b"\0" for path in untracked_files(scratch))
    scratch("update-index", "--add", "--remove", "--replace", *flags, "-z", "--stdin", stdin=paths)


def snapshot(git: Git) -> str:
    """The id of a tree that holds the working files as they are."""
    with scratch_index(git) as scratch:
        stage(scratch)
        return scratch("write-tree")


def all_files(git: Git) -> list[str]:
    """Every file below the folder that git does not ignore."""
    tracked = (path for mode, path in _entries(git) if mode != _SUBMODULE_MODE)
    present = (path for path in tracked if os.path.lexists(git.folder / path))
    return list(dict.fromkeys([*present, *untracked_files(git)]))


def untracked_files(git: Git) -> list[str]:
    """The untracked files, and the files of submodules and nested repositories, which git omits."""
    others = git("ls-files", "-z", "--others", "--exclude-standard").split("\0")[:-1]
    inner = [path for path in others if path.endswith("/")]
    inner += [f"{path}/" for mode, path in _entries(git) if mode == _SUBMODULE_MODE]
    files = [path for path in others if not path.endswith("/")]
    for folder in inner:
        if (git.folder / folder / ".git").exists():
            files += [folder + path for path in all_files(Git(git.folder / folder))]
    return files


def _entries(git: Git) -> Iterator[tuple[str, str]]:
    for entry in git("ls-files", "-z", "--stage").split("\0")[:-1]:
        yield entry[:6], entry.partition("\t")[2]
