"""What a sandbox shows of the machine, outside the working tree.

Nothing here follows a hint from the tree, such as where `.venv/bin/python` leads, because an
earlier command could have pointed that at the home folder's keys.
"""

import os
import sys
from collections.abc import Iterator
from os.path import realpath
from pathlib import Path

from rabbet.errors import Refused
from rabbet.sandbox import Sandbox
from rabbet.workspace.environment import child_environment

_SYSTEM = ("usr", "bin", "sbin", "lib", "lib32", "lib64", "nix/store")
# The rest of /etc is left out, since services keep their passwords there.
_ETC = """alternatives ld.so.* passwd group nsswitch.conf hosts localtime timezone os-release
mime.types protocols services fonts terminfo ssl/certs ssl/openssl.cnf pki/ca-trust pki/tls/certs
ca-certificates crypto-policies java* python3* perl"""
# Only the parts that hold programs: ~/.cargo itself has the token for publishing.
_TOOLCHAINS = (
    ("PYENV_ROOT", ".pyenv", "bin libexec shims versions version plugins pyenv.d"),
    ("RBENV_ROOT", ".rbenv", "bin libexec shims versions version rbenv.d"),
    ("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python", "."),
    ("UV_INSTALL_DIR", ".local/bin", "uv uvx"),
    ("NVM_DIR", ".nvm", "versions"),
    ("CARGO_HOME", ".cargo", "bin registry"),
    ("RUSTUP_HOME", ".rustup", "toolchains settings.toml"),
    ("GOPATH", "go", "bin pkg/mod"),
)
_VARIABLES = """PATH LANG LANGUAGE LC_ALL LC_CTYPE TZ TERM USER LOGNAME CI NO_COLOR VIRTUAL_ENV
CONDA_PREFIX PYTHONPATH PYENV_VERSION RUSTUP_TOOLCHAIN JAVA_HOME GOROOT"""


def real(path: str | Path) -> Path:
    return Path(realpath(path))


def environment(sandbox: Sandbox) -> dict[str, str]:
    """Only variables known to be harmless, since a secret can have any name."""
    names = {*_VARIABLES.split(), *(variable for variable, _, _ in _TOOLCHAINS), *sandbox.env}
    kept = {name: value for name, value in child_environment().items() if name in names}
    return kept | {"HOME": str(Path.home())}


def system_paths() -> list[Path]:
    in_etc = (path for pattern in _ETC.split() for path in Path("/etc").glob(pattern))
    return [path for path in (*(Path("/", name) for name in _SYSTEM), *in_etc) if path.exists()]


def program_folders() -> list[Path]:
    """The folders on PATH."""
    return [Path(each) for each in os.get_exec_path() if each.startswith("/")]


def python_environments() -> list[Path]:
    """The one that runs Rabbet, and those on PATH."""
    parents = (folder.parent for folder in program_folders())
    found = [Path(sys.prefix), Path(sys.base_prefix)]
    found += [each for each in parents if _has(each, "pyvenv.cfg") or _has(each, "conda-meta")]
    return [each for each in found if _has(each, "bin/python3")]


def _has(folder: Path, name: str) -> bool:
    return os.path.lexists(folder / name)


def toolchains() -> Iterator[Path]:
    home = Path.home()
    found = python_environments()
    for variable, usual, parts in _TOOLCHAINS:
        root = home / (os.environ.get(variable) or usual)
        found += [root / part for part in parts.split()]
    for path in found:
        is_broad = real(home).is_relative_to(real(path)) or real(path) == real(home / ".local")
        if os.access(path, os.R_OK) and not is_broad:
            yield path


def named_paths(sandbox: Sandbox) -> Iterator[Path]:
    """Raises `Refused` for a path in `read` that cannot be shown."""
    home = real(Path.home())
    for written in sandbox.read:
        path = Path(os.path.normpath(home / written[2:] if written[0] == "~" else written))
        if not os.access(path, os.R_OK):
            why = "it is missing or unreadable here. Correct the path, or remove it"
        elif real(path) != path:  # A command in another tree may have made the link.
            why = f"it goes through a link. If you mean {real(path)}, name that"
        elif home.is_relative_to(path):
            why = "it holds the whole home folder. Name only the folders that are needed"
        else:
            yield path
            continue
        raise Refused(f"the sandbox cannot show {written}: {why}")
