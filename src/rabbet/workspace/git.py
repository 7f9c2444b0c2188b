"""Running git commands in a way that the user's settings and hooks cannot affect.

The calls block. Pass a function that makes several of them to `run_uninterrupted`, which runs it on
a thread, so that neither a cancellation nor Ctrl-C leaves it half done.
"""

import asyncio
import os
import re
import subprocess
import tempfile
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from msgspec import Struct

from rabbet.errors import RabbetError
from rabbet.workspace.environment import child_environment

T = TypeVar("T")

_SETTINGS = (
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.quotePath=false",
    "core.safecrlf=false",
    "core.splitIndex=false",
    "diff.suppressBlankEmpty=false",
    "merge.directoryRenames=false",
)
_IDENTITY = {
    "GIT_AUTHOR_NAME": "Rabbet",
    "GIT_AUTHOR_EMAIL": "rabbet@localhost",
    "GIT_COMMITTER_NAME": "Rabbet",
    "GIT_COMMITTER_EMAIL": "rabbet@localhost",
}


class GitError(RabbetError):
    """A git command failed, or git could not be run.

    Args:
        message: What went wrong, in git's own words if it gave any.
        output: What the command wrote to stdout.
    """

    def __init__(self, message: str, output: bytes = b"") -> None:
        super().__init__(message)
        self.output = output


class Git(Struct, frozen=True):
    """Runs git commands in one folder."""

    folder: Path
    index: Path | None = None
    """An index file to use in place of the repository's own."""
    lock_fds: tuple[int, ...] = ()
    """Locked files that git inherits, so that the locks last until it ends, even if we die."""

    def raw(self, *args: str, stdin: bytes = b"", limit: int = -1) -> bytes:
        # With files in place of pipes, git reads all its input and finishes even if we are killed.
        with (
            tempfile.TemporaryFile() as source,
            tempfile.TemporaryFile() as out,
            tempfile.TemporaryFile() as err,
        ):
            source.write(stdin)
            source.seek(0)
            try:
                code = subprocess.call(
                    ["git", *(word for setting in _SETTINGS for word in ("-c", setting)), *args],
                    cwd=self.folder,
                    env=self._environment(),
                    stdin=source,
                    stdout=out,
                    stderr=err,
                    pass_fds=self.lock_fds,
                    start_new_session=True,
                )
            except OSError as error:
                raise GitError(f"git could not be run in {self.folder}: {error}") from error
            out.seek(0)
            err.seek(0)
            if code:
                reason = err.read().decode(errors="replace").strip()
                raise GitError(reason or f"git {args[0]} ended with status {code}", out.read())
            return out.read(limit)

    def __call__(self, *args: str, stdin: bytes = b"") -> str:
        return os.fsdecode(self.raw(*args, stdin=stdin)).removesuffix("\n")

    def try_run(self, *args: str) -> str | None:
        """Run a command and return its output, or None if it fails."""
        with suppress(GitError):
            return self(*args)
        return None

    def resolve(self, revision: str) -> str | None:
        return self.try_run("rev-parse", "--quiet", "--verify", revision)

    def refs(self, prefix: str) -> list[str]:
        """The names of the refs below `prefix`, without the prefix."""
        found = self("for-each-ref", "--format=%(refname)", f"{prefix}/").split()
        return [ref.removeprefix(f"{prefix}/") for ref in found]

    def commit_tree(self, tree: str, parent: str | None, message: str) -> str:
        parents = ("-p", parent) if parent else ()
        return self("commit-tree", "--no-gpg-sign", *parents, "-m", message, tree)

    def _environment(self) -> dict[str, str]:
        index = {"GIT_INDEX_FILE": str(self.index)} if self.index else {}
        return {**child_environment(), **_IDENTITY, **index, "GIT_DIFF_OPTS": ""}


async def run_uninterrupted(work: Callable[..., T], *args: object) -> T:
    """Run `work` on a thread. If the caller is cancelled, wait for it to end before raising."""
    future = asyncio.get_running_loop().run_in_executor(None, work, *args)
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        while not future.done():
            with suppress(asyncio.CancelledError, Exception):
                await asyncio.shield(future)
        raise


def slug(text: str, length: int = 40) -> str:
    """As much of `text` as is safe in the name of a branch or a folder. It may be empty."""
    letters = unicodedata.normalize("NFKD", text.strip()[:1000]).casefold()
    plain = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return "-".join(re.findall("[a-z0-9]+", plain))[:length].rstrip("-")
