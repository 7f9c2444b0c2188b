"""A run's copies of the working tree, so that parallel branches of a flow can each write files.

Each copy is a git worktree. To land a copy is to merge its changes into the files it was made from.
"""

import asyncio
import fcntl
import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from rabbet.workspace.copy import BRANCHES, PRIVATE_REFS, Conflict, Copy
from rabbet.workspace.git import Git, GitError, run_uninterrupted, slug

T = TypeVar("T")


class Copies:
    """The copies of one run.

    All state is kept in git and on disk, so any process can go on where another stopped.

    Args:
        tree: The working tree that is copied.
        run_id: The run that owns the copies.
    """

    def __init__(self, tree: Path, run_id: str) -> None:
        self._tree = Path(tree)
        self._run = slug(run_id, 64) or _label(run_id)
        self._lock = asyncio.Lock()

    async def open(self, name: str, parent: str | None = None) -> Path:
        """Return the folder in a copy that corresponds to the working tree.

        A copy that is open already is reused, and one that was shelved is restored. Otherwise a new
        one is made.

        Args:
            name: Any text that identifies the copy within the run.
            parent: The name of the copy to make it from, or None for the working tree.
        """
        return await self._locked(self._open, name, parent)

    async def exists(self, name: str) -> bool:
        """Whether `open` would give back the copy's earlier work, and not start afresh.

        Args:
            name: The copy's name.
        """
        return await self._locked(lambda git: self._copy(git, _label(name)).exists())

    async def land(self, names: Sequence[str], parent: str | None = None) -> list[dict[str, Any]]:
        """Merge the copies' changes into the parent's files, in order, until one conflicts.

        Args:
            names: The copies to land.
            parent: The name of the copy to merge into, or None for the working tree.

        Returns:
            An entry for each copy, with `landed`. One that did not land also has the `branch` that
                keeps its work, and the one that conflicted has the reason in `refused`.
        """
        return await self._locked(self._land, names, parent)

    async def shelve(self) -> dict[str, str]:
        """Save each copy's work on a branch and remove its worktree.

        Returns:
            The branches that hold work, by their copy's label.
        """
        return await self._locked(self._shelve) if await run_uninterrupted(self._in_use) else {}

    async def forget(self) -> None:
        """Shelve the copies and delete the refs that only a resume would need. Branches stay."""
        if await run_uninterrupted(self._in_use):
            await self._locked(self._forget)

    async def _locked(self, work: Callable[..., T], *args: object) -> T:
        """Do `work` under the repository's lock, since git's worktree commands must not overlap."""

        def holding_the_lock() -> T:
            here = Git(self._tree)
            top = Path(here("rev-parse", "--show-toplevel"))
            try:
                with (self._tree / here("rev-parse", "--git-common-dir") / "rabbet").open("w") as f:
                    fcntl.flock(f, fcntl.LOCK_EX)
                    return work(Git(top, lock_fds=(f.fileno(),)), *args)
            except OSError as error:
                raise GitError(f"the copies of {self._tree} cannot be written: {error}") from error

        async with self._lock:
            return await run_uninterrupted(holding_the_lock)

    def _run_folder(self) -> Path:
        import platformdirs

        place = _label(str(self._tree.resolve()))[-8:]
        return (platformdirs.user_data_path("rabbet") / "copies" / f"{self._run}-{place}").resolve()

    def _in_use(self) -> bool:
        ours = (f"{PRIVATE_REFS}/{self._run}/", f"refs/heads/{BRANCHES}/{self._run}/")
        return self._run_folder().exists() or bool(Git(self._tree).try_run("for-each-ref", *ours))

    def _copy(self, git: Git, label: str) -> Copy:
        return Copy(git, self._run_folder() / label, f"{self._run}/{label}")

    def _parent(self, git: Git, name: str | None) -> Git:
        if name is None:
            return git
        parent = self._copy(git, _label(name))
        if not parent.exists():
            raise GitError(f"the copy {name} is gone: resume the run to have it done again")
        self._open(git, name, None)
        return parent.inside

    def _open(self, git: Git, name: str, parent: str | None) -> Path:
        copy = self._copy(git, _label(name))
        if not copy.is_open():
            self._run_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
            # The data folder may itself be in the repository, as when that is a home folder.
            (self._run_folder() / ".gitignore").write_text("*\n")
            copy.open(self._parent(git, parent))
        folder = copy.folder / Git(self._tree)("rev-parse", "--show-prefix")
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def _land(self, git: Git, names: Sequence[str], parent: str | None) -> list[dict[str, Any]]:
        entries: list[dict[str, Any]] = []
        stopped = False
        for copy in (self._copy(git, _label(name)) for name in names):
            copy.close(always_branch=stopped)
            if stopped and copy.has_branch():
                entries.append({"landed": False, "branch": copy.branch})
                continue
            try:
                copy.land(self._parent(git, parent))
                entries.append({"landed": True})
            except Conflict as conflict:
                entries.append({"landed": False, "refused": str(conflict), "branch": copy.branch})
                stopped = True
        self._remove_empty_folder()
        return entries

    def _shelve(self, git: Git) -> dict[str, str]:
        labels = {ref.partition("/")[0] for ref in git.refs(f"{PRIVATE_REFS}/{self._run}")}
        errors = []
        for copy in (self._copy(git, label) for label in sorted(labels)):
            try:
                copy.close()
            except GitError as error:
                errors.append(f"the work in {copy.folder} was not saved, and is there: {error}")
        if errors:
            raise GitError("\n".join(errors))
        self._remove_empty_folder()
        saved = git.refs(f"refs/heads/{BRANCHES}/{self._run}")
        return {label: self._copy(git, label).branch for label in saved}

    def _forget(self, git: Git) -> None:
        self._shelve(git)
        refs = git.raw("for-each-ref", "--format=delete %(refname)", f"{PRIVATE_REFS}/{self._run}/")
        git("update-ref", "--stdin", stdin=refs)

    def _remove_empty_folder(self) -> None:
        home = self._run_folder()
        with suppress(FileNotFoundError):
            if all(path.name == ".gitignore" for path in home.iterdir()):
                (home / ".gitignore").unlink(missing_ok=True)
                home.rmdir()


def _label(name: str) -> str:
    """A form of the name that is readable, safe in a ref and a path, and unique to that name."""
    digest = hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest()[:8]
    return f"{slug(name)}-{digest}".lstrip("-")
