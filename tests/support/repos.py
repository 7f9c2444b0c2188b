"""Scratch git repositories."""

import subprocess
from pathlib import Path


def write_files(folder, files):
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)


class Repo:
    """A repository on `main` that holds `files`, committed unless told otherwise."""

    def __init__(self, path, files=None, *, commit=True):
        self.path = Path(path)
        self.path.mkdir(parents=True, exist_ok=True)
        self.git("init", "--quiet", "--initial-branch=main")
        self.write(files or {})
        if commit:
            self.git("add", "--all")
            self.git("commit", "--quiet", "--allow-empty", "--message=First")

    def git(self, *args):
        ran = subprocess.run(["git", *map(str, args)], cwd=self.path, capture_output=True)
        assert ran.returncode == 0, ran.stderr.decode()
        return ran.stdout.decode().rstrip("\n")

    def write(self, files):
        write_files(self.path, files)

    def read(self, name):
        return (self.path / name).read_bytes().decode()

    def files(self):
        found = {str(p.relative_to(self.path)): p for p in self.path.rglob("*") if p.is_file()}
        return {n: p.read_bytes() for n, p in found.items() if ".git" not in Path(n).parts}

    def branches(self):
        return self.git("for-each-ref", "--format=%(refname:short)", "refs/heads").split()

    def worktrees(self):
        """Those beside the main one."""
        return self.git("worktree", "list").splitlines()[1:]

    def index_and_stash(self):
        return (self.path / ".git/index").read_bytes(), self.git("stash", "list")
