"""Checking the paths that a model gives to the file tools, to keep them in the working tree."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os.path import expanduser, realpath
from pathlib import Path

from rabbet.tools.tool import ToolError


def resolve_inside(tree: Path, path: str, also: Sequence[Path] = ()) -> Path:
    """Resolve the links in `path`. Raises `ToolError` if it is outside `tree` and `also`."""
    real = _real(tree / expanduser(path))  # noqa: PTH111 (pathlib's raises for `~lock.txt`)
    if not any(real.is_relative_to(realpath(root)) for root in (tree, *also)):
        raise ToolError(f"{path} is outside the working tree, or links out of it. Stay within it.")
    return real


def resolve_writable(tree: Path, path: str) -> Path:
    """Like `resolve_inside`, but also refuses any path under a `.git`."""
    real = resolve_inside(tree, path)
    parts = (*Path(path).parts, *real.relative_to(realpath(tree)).parts)
    if any(map(is_git_name, parts)) or real.is_relative_to(realpath(tree / ".git")):
        raise ToolError(
            f"{path} is under .git, which no file tool writes. Change the work's files."
        )
    return real


def is_git_name(name: str) -> bool:
    return name.rstrip(". ").lower() == ".git"  # Some file systems ignore case and these endings.


def require_file(real: Path, path: str) -> None:
    if real.is_dir():
        raise ToolError(f"{path} is a folder. List it with `ls`, and name a file.")
    real.stat()
    if not real.is_file():  # Opening a pipe would wait for ever.
        raise ToolError(f"{path} is a pipe, socket or device. Name a regular file.")


@contextmanager
def as_tool_errors(path: str) -> Iterator[None]:
    """Turn file system errors into a `ToolError` that tells the model what to do."""
    try:
        yield
    except FileNotFoundError:
        raise ToolError(f"{path} does not exist. Look for it with `find` or `ls`.") from None
    except (NotADirectoryError, FileExistsError):
        raise ToolError(
            f"{path} has a file where a folder is needed. Check it with `ls`."
        ) from None
    except OSError as error:
        raise ToolError(f"{path} cannot be used: {error.strerror}.") from None
    except ValueError as error:
        raise ToolError(f"{path!a} cannot be used: {error}.") from None


def _real(path: Path) -> Path:
    # At a loop of links, realpath leaves the rest unresolved, so go on until nothing changes.
    for _ in range(8):
        path, before = Path(realpath(path)), path
        if path == before:
            return path
    raise ToolError("The path is a loop of symbolic links. Name a real file.")
