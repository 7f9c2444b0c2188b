"""`--reload`: running the same command as a child, and again whenever a project's file changes.

This process keeps the socket, so that a request which comes between two children only waits.
"""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from rabbet.cli.render.output import say

_SOCKET = "RABBET_RELOAD_SOCKET"
_WATCHED = (".py", ".md", ".yaml", ".yml")
_POLL_SECONDS = 0.3


def inherited_listener() -> socket.socket | None:
    """In a child, the socket that its parent holds."""
    number = os.environ.pop(_SOCKET, None)
    return None if number is None else socket.socket(fileno=int(number))


def keep_reloading(listener: socket.socket, variables: Mapping[str, str]) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Python trusts bytecode for a file of the same size that was changed in the same second.
    own = {_SOCKET: str(listener.fileno()), "PYTHONDONTWRITEBYTECODE": "1"}
    command = [sys.executable, "-m", "rabbet", *sys.argv[1:]]
    with suppress(KeyboardInterrupt):
        while True:
            seen = _files()
            environment = {**os.environ, **variables, **own}
            with subprocess.Popen(command, env=environment, pass_fds=[listener.fileno()]) as child:
                try:
                    while _files() == seen:
                        time.sleep(_POLL_SECONDS)
                finally:
                    child.terminate()
            say("A file has changed. Starting again.")


def _files() -> dict[Path, int]:
    found = {}
    for folder, folders, names in os.walk("."):
        is_environment = "pyvenv.cfg" in names
        folders[:] = [] if is_environment else filter(_may_hold_programs, folders)
        for path in (Path(folder, name) for name in names if name.endswith(_WATCHED)):
            with suppress(OSError):  # An editor is replacing it.
                found[path] = path.stat().st_mtime_ns
    return found


def _may_hold_programs(folder: str) -> bool:
    return folder == ".rabbet" or not (folder.startswith(".") or folder == "node_modules")
