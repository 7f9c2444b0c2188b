"""One copy of the working tree: opening it, saving its work on a branch, and merging it back.

All its state is on disk, and each step is ordered so that it can be repeated after a crash:

- The worktree counts only while a marker file is beside it. One that is half made or half removed
  would otherwise look like a patch that deletes files.
- The branch holds the copy's work while it has no worktree.
- The private ref `base` is the state that the copy began from.
- The private ref `unchanged` takes the place of the branch if the copy changed nothing.
- The private ref `landing` records a merge in progress. It is a commit of the parent's files after
  the merge, on top of a commit of those files before it.
"""

import shutil
import stat
from contextlib import suppress
from os import walk
from pathlib import Path

from msgspec.structs import replace

from rabbet.workspace.git import Git, GitError
from rabbet.workspace.snapshots import snapshot

BRANCHES = "rabbet-copy"
PRIVATE_REFS = "refs/rabbet"


class Conflict(Exception):
    """A patch does not apply, and the files are as they were."""


class Copy:
    def __init__(self, repository: Git, folder: Path, label: str) -> None:
        self.folder = folder
        self.branch = f"{BRANCHES}/{label}"
        self.inside = replace(repository, folder=folder)
        self._git = repository
        self._marker = folder.with_suffix(".open")
        self._head = f"refs/heads/{self.branch}"
        self._base, self._unchanged, self._landing = (
            f"{PRIVATE_REFS}/{label}/{role}" for role in ("base", "unchanged", "landing")
        )

    def is_open(self) -> bool:
        return self._marker.exists() and self.folder.is_dir()

    def has_branch(self) -> bool:
        return self._git.resolve(self._head) is not None

    def exists(self) -> bool:
        return self.is_open() or self._saved() is not None

    def open(self, parent: Git) -> None:
        saved = self._saved()
        base = self._base_of(saved) if saved else _state_of(parent)
        self._remove_worktree()
        self._git("update-ref", self._base, base)
        self._git("worktree", "add", "--detach", str(self.folder), base)
        if saved:
            self.inside("read-tree", "--reset", "-u", saved)
        self._delete(self._landing)
        self._marker.touch()
        # The branch would go out of date, and be taken for all the work if the folder were lost.
        self._drop_saved()

    def close(self, *, always_branch: bool = False) -> None:
        """Move the work from the worktree to the branch."""
        if self.is_open():
            tree, base = snapshot(self.inside), self._git("rev-parse", self._base)
            if tree == self._git.resolve(f"{base}^{{tree}}"):
                self._git("update-ref", self._unchanged, base)
                self._git.try_run("branch", "-D", self.branch)
            else:
                work = self._git.commit_tree(tree, base, f"Work of the copy {self.folder.name}")
                self._git("branch", "--force", self.branch, work)
        self._remove_worktree()
        if always_branch and not self.has_branch() and (saved := self._saved()):
            self._git("branch", self.branch, saved)

    def land(self, parent: Git) -> None:
        """Merge a closed copy's work into the parent's files and forget it, or raise `Conflict`."""
        if work := self._git.resolve(self._head):
            # An interrupted merge is finished from the `landing` ref. The files that it had already
            # written are then the same on both sides, so nothing can be applied twice.
            begun = self._git.resolve(self._landing)
            base, work = (f"{begun}^", begun) if begun else (self._base_of(work), work)
            before = self._git.commit_tree(snapshot(parent), base, "The tree before landing")
            after = self._git.commit_tree(_merge(parent, before, work), before, "The tree after")
            self._git("update-ref", self._landing, after)
            try:
                _rewrite(parent, before, after)
            except Conflict:
                self._delete(self._landing)
                raise
        self._drop_saved()
        self._delete(self._landing, self._base)

    def _saved(self) -> str | None:
        return self._git.resolve(self._head) or self._git.resolve(self._unchanged)

    def _base_of(self, work: str) -> str:
        return self._git.resolve(self._base) or self._git("rev-parse", f"{work}^")

    def _drop_saved(self) -> None:
        self._git.try_run("branch", "-D", self.branch)  # It stays if the user has it checked out.
        self._delete(self._unchanged)

    def _delete(self, *refs: str) -> None:
        self._git("update-ref", "--stdin", stdin="".join(f"delete {r}\n" for r in refs).encode())

    def _remove_worktree(self) -> None:
        self._marker.unlink(missing_ok=True)
        for folder, inner, _ in walk(self.folder):
            for path in (Path(folder, name) for name in inner):
                if not path.is_symlink():  # Some build tools leave read-only folders.
                    with suppress(OSError):
                        path.chmod(stat.S_IRWXU)
        shutil.rmtree(self.folder, ignore_errors=True)
        # `worktree prune` would also drop the user's own worktrees on a disk that is unplugged.
        self._git.try_run("worktree", "remove", "--force", "--force", str(self.folder))


def _state_of(git: Git) -> str:
    """A commit of the working files. If they are unchanged, that is `HEAD` itself."""
    tree, head = snapshot(git), git.resolve("HEAD")
    if head and tree == git.resolve("HEAD^{tree}"):
        return head
    return git.commit_tree(tree, head, "Uncommitted work, as it was when the copy was made")


def _merge(git: Git, ours: str, theirs: str) -> str:
    try:
        return git("merge-tree", "--write-tree", "--name-only", ours, theirs)
    except GitError as error:
        if not error.output:
            raise GitError(f"copies could not be merged (it takes git 2.38): {error}") from error
        lines = error.output.decode(errors="replace").partition("\n\n")[2].splitlines()
        reasons = [line for line in lines if not line.startswith("Auto-merging")]
        reason = "\n".join(reasons).replace(ours, "the tree").replace(theirs, "the copy")
        raise Conflict(reason) from error


def _rewrite(git: Git, before: str, after: str) -> None:
    """Take the working files from one state to the other, wholly or not at all."""
    patch = _patch(git, before, after)
    try:
        _apply(git, patch, "--check")  # An ignored file may be in the way.
    except GitError as error:
        raise Conflict(str(error)) from error
    try:
        _apply(git, patch)
    except GitError as error:
        # Undo the patch's own paths only: a new .gitignore may have brought others into view.
        now = snapshot(git)
        if reached := _changed(git, before, now) & _changed(git, before, after):
            _apply(git, _patch(git, now, before, *reached))
        raise Conflict(str(error)) from error


def _changed(git: Git, before: str, after: str) -> set[str]:
    return set(git("diff-tree", "-r", "-z", "--name-only", before, after).split("\0")[:-1])


def _patch(git: Git, before: str, after: str, *paths: str) -> bytes:
    command = ("--literal-pathspecs", "diff-tree", "--patch", "--binary", "--ignore-submodules")
    return git.raw(*command, before, after, "--", *paths)


def _apply(git: Git, patch: bytes, *flags: str) -> None:
    git("apply", "--allow-empty", "--whitespace=nowarn", *flags, stdin=patch)
