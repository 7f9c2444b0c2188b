"""The git operations that flows use, such as `diff` and `commit`.

`tree` may be a subfolder of a repository. Then only the files in that folder are read or committed.
"""

import hashlib
import os
from collections.abc import Iterable
from itertools import chain, count
from pathlib import Path

from rabbet.workspace.git import Git, GitError, run_uninterrupted, slug
from rabbet.workspace.processes import run_program
from rabbet.workspace.snapshots import all_files, scratch_index, stage

DIFF_BYTES = 60_000
_DIFF_CUT = f"\n[The diff is cut here, at {DIFF_BYTES:,} bytes.]\n"


async def is_repository(tree: Path) -> bool:
    """Whether a folder is in a git repository that does not ignore it.

    Args:
        tree: The working tree.
    """
    return await run_uninterrupted(_is_repository, Git(tree))


async def head(tree: Path) -> str | None:
    """The id of the `HEAD` commit, or None before the first commit.

    Args:
        tree: The working tree.
    """
    return await run_uninterrupted(Git(tree).resolve, "HEAD")


async def current_branch(tree: Path) -> str | None:
    """The name of the branch that is checked out, or None if `HEAD` is detached.

    Args:
        tree: The working tree.
    """
    return await run_uninterrupted(Git(tree).try_run, "branch", "--show-current") or None


async def has_branch(tree: Path, branch: str) -> bool:
    """Whether the repository has a local branch of this name.

    Args:
        tree: The working tree.
        branch: The branch's name, without `refs/heads/`.
    """
    return await run_uninterrupted(Git(tree).resolve, f"refs/heads/{branch}") is not None


async def unignored_files(tree: Path) -> list[str] | None:
    """The relative paths of the files that git does not ignore, or None outside a repository.

    Args:
        tree: The folder to list, at any depth.
    """
    return await run_uninterrupted(all_files, Git(tree)) if await is_repository(tree) else None


async def tree_state(tree: Path, leaving_out: Iterable[Path] = ()) -> str | None:
    """A hash of the files that git does not ignore, or None outside a repository.

    Args:
        tree: The working tree.
        leaving_out: Files that should not count, relative to `tree`.
    """
    if not await is_repository(tree):
        return None
    return await run_uninterrupted(_tree_state, Git(tree), set(map(os.fsencode, leaving_out)))


async def diff(tree: Path) -> str:
    """The patch from `HEAD` to the working files, untracked ones included, cut at `DIFF_BYTES`.

    Args:
        tree: The working tree.
    """
    patch = (await run_uninterrupted(_diff, Git(tree))).decode(errors="replace").encode()
    if len(patch) <= DIFF_BYTES:
        return patch.decode()
    return patch[: DIFF_BYTES - len(_DIFF_CUT)].decode(errors="ignore") + _DIFF_CUT


async def free_branch(tree: Path, text: str) -> str:
    """A branch name under `rabbet/` that is not in use yet.

    Args:
        tree: The working tree.
        text: Any text, from which the name is made.
    """
    refs = await run_uninterrupted(Git(tree).refs, "refs/heads/rabbet")
    taken = {ref.partition("/")[0].lower() for ref in refs}
    first = slug(text) or "run"
    names = chain([first], (f"{first}-{number}" for number in count(2)))
    return "rabbet/" + next(name for name in names if name not in taken)


async def commit(tree: Path, branch: str, message: str) -> str | None:
    """Commit all changes, and return the commit's id, or None if there were no changes.

    Args:
        tree: The working tree.
        branch: The branch to commit on. It is created from `HEAD` if it does not exist.
        message: The commit message.

    Raises:
        GitError: The branch exists but is not checked out, or git refused the commit.
    """
    git = Git(tree)
    exists = await has_branch(tree, branch)
    elsewhere = await current_branch(tree) != branch
    if exists and elsewhere:
        raise GitError(f"HEAD has left the run's branch: `git switch {branch}`, then resume")
    if not await run_uninterrupted(_diff, git):
        return None
    if elsewhere:
        await run_uninterrupted(git, "switch", "--no-track", "--create", branch)
    await run_uninterrupted(git, "add", "--all", ".")
    # This commit is the user's, with their identity and hooks, and a hook may have to be stopped.
    argv = ["git", "commit", "--quiet", "--cleanup=whitespace", "--file=-", "--", "."]
    ran = await run_program(argv, tree, None, message.encode(errors="replace"))
    if ran.code:
        raise GitError(ran.output.strip() or "git refused the commit without a word: see its hooks")
    return await head(tree)


def _is_repository(git: Git) -> bool:
    answer = git.try_run("rev-parse", "--is-inside-work-tree", "--show-prefix") or ""
    inside, _, prefix = answer.partition("\n")
    return inside == "true" and not (prefix and git.try_run("check-ignore", "."))


def _tree_state(git: Git, skipped: set[bytes]) -> str:
    with scratch_index(git) as scratch:
        stage(scratch, "--info-only")
        entries = scratch.raw("ls-files", "-z", "--stage").split(b"\0")
    kept = (entry for entry in entries if entry.partition(b"\t")[2] not in skipped)
    return hashlib.sha256(b"\0".join(kept)).hexdigest()


def _diff(git: Git) -> bytes:
    with scratch_index(git) as scratch:
        base = git.resolve("HEAD") or git("hash-object", "-t", "tree", "--stdin")
        # This fails at a nested repository that has no commit, but still adds all the other files.
        scratch.try_run("add", "--intent-to-add", "--ignore-errors", ".")
        return scratch.raw(
            *("-c", "core.bigFileThreshold=8m"),  # The diff gives only the name of a larger file.
            *("diff-index", "--patch", "--find-renames", "--relative"),
            *("--ignore-submodules=dirty", base, "--"),
            limit=DIFF_BYTES + 1,
        )
