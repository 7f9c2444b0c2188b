"""Running a program in a sandbox, with bubblewrap."""

import asyncio
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from functools import cache
from pathlib import Path

from rabbet.errors import Refused
from rabbet.sandbox import Sandbox
from rabbet.workspace import guarded, visible
from rabbet.workspace.git import run_uninterrupted
from rabbet.workspace.visible import real

# PATH is not searched, since it may lead into a folder that a command has written to.
_INSTALLED_IN = "/usr/bin:/bin:/usr/local/bin"
_ISOLATION = ("--unshare-all", "--die-with-parent", "--cap-drop", "ALL")
_OWN_FOLDERS = ("--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp")


def require_sandbox(sandbox: Sandbox | None, tree: Path) -> None:
    """Raise `Refused`, with the cure, if a sandbox is asked for and cannot be had here.

    Args:
        sandbox: The one that is asked for, or None.
        tree: The working tree that it would confine commands to.
    """
    if sandbox is None:
        return
    find_bubblewrap()
    list(visible.named_paths(sandbox))
    if real(Path.home()).is_relative_to(real(tree)):
        raise Refused(
            f"the sandbox hides the home folder, and the working tree {tree} holds it: "
            "work in a project's own folder"
        )


def find_bubblewrap() -> str:
    """The path of a bubblewrap that has been seen to start. Raises `Refused` if there is none."""
    if not sys.platform.startswith("linux"):
        raise Refused("the sandbox needs Linux: run Rabbet in a Linux virtual machine or container")
    named = os.environ.get("RABBET_BWRAP")
    if not (program := shutil.which(named or "bwrap", path=_INSTALLED_IN)):
        raise Refused(
            f"the sandbox needs bubblewrap, and {named or 'bwrap'} was not found: install it, as "
            "with `apt install bubblewrap`, or set RABBET_BWRAP to its path"
        )
    return _tried(str(real(program)))


@cache  # A failure is not kept, so a worker that has been mended needs no restart.
def _tried(program: str) -> str:
    argv = [program, *_ISOLATION, "--ro-bind", "/", "/", *_OWN_FOLDERS, "/bin/sh", "-c", ":"]
    try:
        ran = subprocess.run(argv, env={}, input=b"", capture_output=True, timeout=30, check=False)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Refused(f"the sandbox cannot start: {error}. Install bubblewrap again") from None
    if ran.returncode:
        raise Refused(
            f"the sandbox cannot start ({ran.stderr.decode(errors='replace').strip()}): allow "
            "bubblewrap to make user namespaces, in sysctl's `user.max_user_namespaces`, in "
            "AppArmor, or in the container's security options"
        )
    return program


@asynccontextmanager
async def confinement(sandbox: Sandbox, tree: Path) -> AsyncIterator[tuple[list[str], list[Path]]]:
    """Give the arguments that go before a command's own, and a list that is filled afterwards.

    The list has the new name of each `.git` that the command made.
    """
    tree, disarmed = real(tree), list[Path]()
    require_sandbox(sandbox, tree)
    with _git_placeholder(tree / ".git"), tempfile.NamedTemporaryFile() as empty:
        before = await asyncio.to_thread(guarded.Survey, tree)
        mounts = await asyncio.to_thread(_mounts, sandbox, tree, before, empty.name)
        try:
            yield [find_bubblewrap(), *_ISOLATION, *mounts, "--chdir", str(tree)], disarmed
        finally:
            await run_uninterrupted(disarmed.extend, guarded.disarm_new_gits(tree, before))


@contextmanager
def _git_placeholder(path: Path) -> Iterator[None]:
    """An empty `.git` in a tree that has none, since only what exists can be mounted.

    Removing it would unmount it in the sandboxes of other commands, which could then make a real
    one. So each command holds a shared lock on it, and the last to end removes it.
    """
    import fcntl

    def remove_if_last(folder: int) -> None:
        with suppress(OSError):
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
            path.rmdir()

    with ExitStack() as stack:
        while _is_placeholder_made(path):
            with suppress(FileNotFoundError):  # Another command has just removed it.
                folder = os.open(path, os.O_RDONLY)
                stack.callback(os.close, folder)
                fcntl.flock(folder, fcntl.LOCK_SH)
                if os.path.samestat(os.fstat(folder), path.stat()):
                    stack.callback(remove_if_last, folder)
                    break
        yield


def _is_placeholder_made(path: Path) -> bool:
    """False if the tree has a real `.git`, or cannot be written to."""
    try:
        path.mkdir()
    except FileExistsError:
        return guarded.is_empty_folder(path) or not os.path.lexists(path)
    except PermissionError:
        return False
    return True


def _mounts(sandbox: Sandbox, tree: Path, survey: guarded.Survey, empty: str) -> list[str]:
    named = [path for path in visible.named_paths(sandbox) if not path.is_relative_to(tree)]
    shown = _outermost([*visible.system_paths(), *visible.toolchains(), *named], tree)
    shown += _outermost(guarded.git_folders(tree / ".git"), tree)
    hidden = [*survey.hidden, *guarded.private_files(tree)]
    hidden += [path for folder in named for path in guarded.Survey(folder).hidden]
    hidden = [path for path in set(hidden) if os.path.lexists(path)]

    arguments = [*_OWN_FOLDERS, "--tmpfs", str(Path.home())]
    for path in shown:
        arguments += ["--ro-bind", str(path), str(path)]
    arguments += ["--bind", str(tree), str(tree)]
    fixed = _read_only(tree, survey)
    # A mount point cannot be renamed, so nothing can be moved from under its guard.
    parents = {up for path in (*fixed, *hidden) for up in path.parents if tree in up.parents}
    for path in sorted(parents | fixed):
        is_fixed = not fixed.isdisjoint((path, *path.parents))
        arguments += ["--ro-bind" if is_fixed else "--bind", str(path), str(path)]
    sources = {place: real(place) for place in (*shown, tree)}
    for path in sorted(hidden, reverse=True):
        for place in (place for place, source in sources.items() if path.is_relative_to(source)):
            target = str(place / path.relative_to(sources[place]))
            arguments += ["--tmpfs", target] if path.is_dir() else ["--ro-bind", empty, target]
    return [*arguments, "--remount-ro", "/"]


def _outermost(paths: list[Path], tree: Path) -> list[Path]:
    """Leave out those that the tree or another of them shows already."""
    kept: list[Path] = []
    for path in sorted(paths):
        if not any(path.is_relative_to(other) for other in (tree, *kept)):
            kept.append(path)
    return kept


def _read_only(tree: Path, survey: guarded.Survey) -> set[Path]:
    """The parts of the tree that Rabbet or git would run, outside the sandbox."""
    paths = [folder for entry in survey.gits for folder in guarded.git_folders(entry)]
    paths += [tree / ".rabbet", *visible.program_folders(), *visible.python_environments()]
    return {path for path in map(real, paths) if tree in path.parents and os.path.lexists(path)}
