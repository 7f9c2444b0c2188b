"""What a sandbox hides or keeps from change, inside the folders that it shows."""

import os
import re
import secrets
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from rabbet.sandbox import store_files
from rabbet.workspace.visible import real

_KEY_FILE = re.compile(
    r"\.env(\.(?!example$|sample$|template$).+)?|\.envrc|\.netrc|\.npmrc|\.pypirc|\.pgpass"
    r"|\.git-credentials"
)
_KEY_FILE_VARIABLES = (
    "GOOGLE_APPLICATION_CREDENTIALS",
    "AWS_SHARED_CREDENTIALS_FILE",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "TEMPORAL_TLS_CLIENT_KEY_PATH",
    "PGPASSFILE",
    "PGSSLKEY",
)
_STORE_SUFFIXES = ("", "-wal", "-shm", "-journal")


class Survey:
    """A folder's `.git` entries and what must be hidden in it, at any depth."""

    def __init__(self, folder: Path) -> None:
        self.gits: dict[Path, tuple[int, int, str]] = {}
        """Each with what identifies it, even after its parent has been moved."""
        self.hidden: list[Path] = []
        pending = [str(folder)]
        while pending:
            try:
                with os.scandir(current := pending.pop()) as entries:
                    pending += [entry.path for entry in entries if self._note(entry)]
            except PermissionError:  # A command could give itself the permission.
                self.hidden.append(Path(current))
            except (FileNotFoundError, NotADirectoryError):
                continue

    def _note(self, entry: os.DirEntry[str]) -> bool:
        """Return whether it is a folder to look into."""
        if entry.name.lower() == ".git":
            with suppress(FileNotFoundError):
                path, status = Path(entry.path), entry.stat(follow_symlinks=False)
                target = str(path.readlink()) if entry.is_symlink() else ""
                self.gits[path] = (status.st_dev, status.st_ino, target)
        elif entry.is_dir(follow_symlinks=False):
            return True
        elif _KEY_FILE.fullmatch(entry.name):
            if not os.path.isdir(entry.path):  # noqa: PTH112 (a virtualenv may be named .env)
                self.hidden.append(real(entry.path))
        elif not (entry.is_symlink() or entry.is_file()):  # A socket leads out of the sandbox.
            self.hidden.append(Path(entry.path))
        return False


def git_folders(entry: Path) -> list[Path]:
    """Where a `.git` keeps its data. In a worktree or a submodule, it is a file that says so."""
    found = [real(entry)]
    with suppress(OSError, ValueError):
        if entry.is_file():
            found.append(real(entry.parent / entry.read_text().removeprefix("gitdir:").strip()))
        if (common := found[-1] / "commondir").is_file():
            found.append(real(found[-1] / common.read_text().strip()))
    return [path for path in found if os.access(path, os.R_OK)]


def disarm_new_gits(tree: Path, before: Survey) -> Iterator[Path]:
    """Rename each `.git` that a command made, since git outside would obey its configuration.

    No mount can forbid a name in every folder. Renaming loses nothing, if the user made it.
    """
    for path, identity in Survey(tree).gits.items():
        is_placeholder = path == tree / ".git" and is_empty_folder(path)
        if identity not in before.gits.values() and not is_placeholder:
            with suppress(FileNotFoundError):
                if not os.access(path.parent, os.W_OK):
                    path.parent.chmod(path.parent.stat().st_mode | 0o700)
                yield path.rename(path.with_name(f".git-disabled-{secrets.token_hex(4)}"))


def is_empty_folder(path: Path) -> bool:
    with suppress(OSError):
        return not path.is_symlink() and not any(path.iterdir())
    return False


def private_files(tree: Path) -> list[Path]:
    """The stores, and the files of keys that the environment names."""
    import platformdirs

    stores = {*store_files.copy(), real(platformdirs.user_data_path("rabbet") / "runs.db")}
    if (named := os.environ.get("RABBET_STORE", "").strip()) and "://" not in named:
        stores.add(real(Path(named).expanduser()))
    files = [Path(f"{db}{end}") for db in stores if db.exists() for end in _STORE_SUFFIXES]
    for file in files:
        # SQLite would replay a journal that a command had planted, and ignores an empty one.
        # An existing file is not opened, because closing it would drop this process's locks.
        if file.is_relative_to(tree):
            with suppress(FileExistsError):
                file.touch(0o600, exist_ok=False)
    return files + [real(os.environ[name]) for name in _KEY_FILE_VARIABLES if os.environ.get(name)]
