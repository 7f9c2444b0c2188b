"""A run's copies of the working tree: git worktrees in which branches of a flow write at once."""

import asyncio
import fcntl
import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from rabbet.workspace.copy import BRANCHES, PRIVATE_REFS, Conflict, Copy
from rabbet.workspace.git import Git, GitError, in_one_piece, slug

T = TypeVar("T")


class Copies:
    """All is derived from git and the names, so any process can go on where another stopped.

    A name is any text. `parent` is the name of the copy that one is made from and lands in, or
    None for the working tree.
    """

    def __init__(self, tree: Path, run_id: str) -> None:
        self._tree = Path(tree)
        self._run = slug(run_id, 64) or _label(run_id)
        self._turn = asyncio.Lock()

    async def open(self, name: str, parent: str | None = None) -> Path:
        """The working tree's counterpart in a copy, which is taken back, restored or made."""
        return await self._locked(self._open, name, parent)

    async def exists(self, name: str) -> bool:
        """Whether `open` would give back the copy's work, and not start afresh."""
        return await self._locked(lambda git: self._copy(git, _label(name)).exists())

    async def land(self, names: Sequence[str], parent: str | None = None) -> list[dict[str, Any]]:
        """Apply the copies' patches to the parent's files, in order, until one does not apply."""
        return await self._locked(self._land, names, parent)

    async def shelve(self) -> dict[str, str]:
        """Remove every worktree. Gives the branches that hold work, by their copy's label."""
        return await self._locked(self._shelve) if await in_one_piece(self._in_use) else {}

    async def forget(self) -> None:
        """Drop what only a resume would need. Branches stay."""
        if await in_one_piece(self._in_use):
            await self._locked(self._forget)

    async def _locked(self, work: Callable[..., T], *args: object) -> T:
        """Git's worktree commands trip over each other, so a repository has one at a time."""

        def holding_the_lock() -> T:
            here = Git(self._tree)
            top = Path(here("rev-parse", "--show-toplevel"))
            try:
                with (self._tree / here("rev-parse", "--git-common-dir") / "rabbet").open("w") as f:
                    fcntl.flock(f, fcntl.LOCK_EX)
                    return work(Git(top, holding=(f.fileno(),)), *args)
            except OSError as error:
                raise GitError(f"the copies of {self._tree} cannot be written: {error}") from error

        async with self._turn:
            return await in_one_piece(holding_the_lock)

    def _home(self) -> Path:
        import platformdirs

        place = _label(str(self._tree.resolve()))[-8:]
        return (platformdirs.user_data_path("rabbet") / "copies" / f"{self._run}-{place}").resolve()

    def _in_use(self) -> bool:
        ours = (f"{PRIVATE_REFS}/{self._run}/", f"refs/heads/{BRANCHES}/{self._run}/")
        return self._home().exists() or bool(Git(self._tree).maybe("for-each-ref", *ours))

    def _copy(self, git: Git, label: str) -> Copy:
        return Copy(git, self._home() / label, f"{self._run}/{label}")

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
            self._home().mkdir(mode=0o700, parents=True, exist_ok=True)
            # The data folder may itself be in the repository, as when that is a home folder.
            (self._home() / ".gitignore").write_text("*\n")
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
        self._tidy()
        return entries

    def _shelve(self, git: Git) -> dict[str, str]:
        labels = {ref.partition("/")[0] for ref in git.refs(f"{PRIVATE_REFS}/{self._run}")}
        troubles = []
        for copy in (self._copy(git, label) for label in sorted(labels)):
            try:
                copy.close()
            except GitError as error:
                troubles.append(f"the work in {copy.folder} was not saved, and is there: {error}")
        if troubles:
            raise GitError("\n".join(troubles))
        self._tidy()
        saved = git.refs(f"refs/heads/{BRANCHES}/{self._run}")
        return {label: self._copy(git, label).branch for label in saved}

    def _forget(self, git: Git) -> None:
        self._shelve(git)
        refs = git.raw("for-each-ref", "--format=delete %(refname)", f"{PRIVATE_REFS}/{self._run}/")
        git("update-ref", "--stdin", stdin=refs)

    def _tidy(self) -> None:
        home = self._home()
        with suppress(FileNotFoundError):
            if all(path.name == ".gitignore" for path in home.iterdir()):
                (home / ".gitignore").unlink(missing_ok=True)
                home.rmdir()


def _label(name: str) -> str:
    """Readable, safe in a ref and a path, and different for different names."""
    digest = hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest()[:8]
    return f"{slug(name)}-{digest}".lstrip("-")
