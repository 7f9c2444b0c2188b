"""The working tree: running programs in it, reading and committing it with git, and copying it."""

from rabbet.workspace.bubblewrap import require_sandbox
from rabbet.workspace.copies import Copies
from rabbet.workspace.git import GitError
from rabbet.workspace.processes import ScriptResult, run_program, run_script
from rabbet.workspace.repository import (
    commit,
    current_branch,
    diff,
    free_branch,
    has_branch,
    head,
    is_repository,
    tree_state,
    unignored_files,
)

__all__ = [
    "Copies",
    "GitError",
    "ScriptResult",
    "commit",
    "current_branch",
    "diff",
    "free_branch",
    "has_branch",
    "head",
    "is_repository",
    "require_sandbox",
    "run_program",
    "run_script",
    "tree_state",
    "unignored_files",
]
