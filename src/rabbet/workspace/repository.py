"""What a flow asks of git. Each function keeps to `tree`, which may be a repository's subfolder."""

import hashlib
import os
from collections.abc import Iterable
from itertools import chain, count
from pathlib import Path

from rabbet.workspace.git import Git, GitError, in_one_piece, slug
from rabbet.workspace.processes import run_program
from rabbet.workspace.snapshots import all_files, scratch_index, stage

DIFF_BYTES = 60_000
_DIFF_CUT = f"\n[The diff is cut here, at {DIFF_BYTES:,} bytes.]\n"


async def is_repository(tree: Path) -> bool:
    """Whether git can see the files of `tree`: a folder that its repository ignores is none."""
    return await in_one_piece(_is_repository, Git(tree))


async def head(tree: Path) -> str | None:
    """None before the first commit."""
    return await in_one_piece(Git(tree).resolve, "HEAD")


async def current_branch(tree: Path) -> str | None:
    """None if `HEAD` is detached."""
    return await in_one_piece(Git(tree).maybe, "branch", "--show-current") or None


async def has_branch(tree: Path, branch: str) -> bool:
    return await in_one_piece(Git(tree).resolve, f"refs/heads/{branch}") is not None


async def unignored_files(tree: Path) -> list[str] | None:
    """Paths relative to `tree`; None outside a repository."""
    return await in_one_piece(all_files, Git(tree)) if await is_repository(tree) else None


async def tree_state(tree: Path, leaving_out: Iterable[Path] = ()) -> str | None:
    """A hash of the files that git does not ignore; None outside a repository."""
    if not await is_repository(tree):
        return None
    return await in_one_piece(_tree_state, Git(tree), set(map(os.fsencode, leaving_out)))


async def diff(tree: Path) -> str:
    """The tree against `HEAD`, untracked files included."""
    patch = (await in_one_piece(_diff, Git(tree))).decode(errors="replace").encode()
    if len(patch) <= DIFF_BYTES:
        return patch.decode()
    return patch[: DIFF_BYTES - len(_DIFF_CUT)].decode(errors="ignore") + _DIFF_CUT


async def free_branch(tree: Path, text: str) -> str:
    """A name that no branch has yet, made from any text."""
    refs = await in_one_piece(Git(tree).refs, "refs/heads/rabbet")
    taken = {ref.partition("/")[0].lower() for ref in refs}
    first = slug(text) or "run"
    names = chain([first], (f"{first}-{number}" for number in count(2)))
    return "rabbet/" + next(name for name in names if name not in taken)


async def commit(tree: Path, branch: str, message: str) -> str | None:
    """Commit the tree on `branch`, which is made from `HEAD` if need be. None if it is clean."""
    git = Git(tree)
    exists = await has_branch(tree, branch)
    elsewhere = await current_branch(tree) != branch
    if exists and elsewhere:
        raise GitError(f"HEAD has left the run's branch: `git switch {branch}`, then resume")
    if not await in_one_piece(_diff, git):
        return None
    if elsewhere:
        await in_one_piece(git, "switch", "--no-track", "--create", branch)
    await in_one_piece(git, "add", "--all", ".")
    # This commit is the user's, with their identity and hooks, and a hook may have to be stopped.
    argv = ["git", "commit", "--quiet", "--cleanup=whitespace", "--file=-", "--", "."]
    ran = await run_program(argv, tree, None, message.encode(errors="replace"))
    if ran.code:
        raise GitError(ran.output.strip() or "git refused the commit without a word: see its hooks")
    return await head(tree)


def _is_repository(git: Git) -> bool:
    answer = git.maybe("rev-parse", "--is-inside-work-tree", "--show-prefix") or ""
    inside, _, prefix = answer.partition("\n")
    return inside == "true" and not (prefix and git.maybe("check-ignore", "."))


def _tree_state(git: Git, skipped: set[bytes]) -> str:
    with scratch_index(git) as scratch:
        stage(scratch, "--info-only")
        entries = scratch.raw("ls-files", "-z", "--stage").split(b"\0")
    kept = (entry for entry in entries if entry.partition(b"\t")[2] not in skipped)
    return hashlib.sha256(b"\0".join(kept)).hexdigest()


def _diff(git: Git) -> bytes:
    with scratch_index(git) as scratch:
        base = git.resolve("HEAD") or git("hash-object", "-t", "tree", "--stdin")
        # It fails, having added the rest, at an inner repository that has no commit.
        scratch.maybe("add", "--intent-to-add", "--ignore-errors", ".")
        return scratch.raw(
            *("-c", "core.bigFileThreshold=8m"),  # A larger file is only named.
            *("diff-index", "--patch", "--find-renames", "--relative"),
            *("--ignore-submodules=dirty", base, "--"),
            limit=DIFF_BYTES + 1,
        )
