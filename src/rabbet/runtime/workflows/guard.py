"""Finding the user's line, and catching blocking I/O and threads in a workflow's own code.

Asynchronous I/O needs the event loop, which refuses it. The blocking kind is seen by an audit hook.
"""

import asyncio
import os
import sys
import threading
from collections.abc import Iterator
from functools import cache, wraps
from types import FrameType
from typing import Any

from rabbet.durable.inside import current_workflow, is_in_workflow
from rabbet.runtime.user_files import RABBET, is_users

_HARMLESS = ("importlib", "logging", "linecache", "traceback", "warnings", "zoneinfo", "_pytest")
"""Modules whose I/O tells the workflow nothing, and does no harm when a replay repeats it."""

_FILES = (
    "pathlib",
    "glob",
    "os",
    "shutil",
    "codecs",
    "gzip",
    "zipfile",
    "configparser",
    "fileinput",
)
"""Modules that read files only on behalf of their callers."""

_EVENTS = {
    **dict.fromkeys(("socket.connect", "socket.getaddrinfo", "socket.sendto"), "uses the network"),
    **dict.fromkeys(("subprocess.Popen", "os.system", "os.fork"), "starts a process"),
    **dict.fromkeys(("_thread.start_new_thread", "_thread.start_joinable_thread"), "uses a thread"),
    **dict.fromkeys(("os.remove", "os.rename", "os.mkdir", "os.rmdir"), "changes a file"),
    **dict.fromkeys(("os.chmod", "os.link", "os.symlink", "os.truncate"), "changes a file"),
    "sqlite3.connect": "opens a database",
    **dict.fromkeys(("os.listdir", "os.scandir"), "lists a folder"),
    "open": "opens a file",
}


def workflow_frames() -> Iterator[FrameType]:
    """The frames of the task that is running, innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_code is not asyncio.Handle._run.__code__:
        yield frame
        frame = frame.f_back


def user_line(main: asyncio.Task[Any] | None = None) -> str:
    """The innermost line of the user's own code that is running, as `FILE:LINE`.

    In a task that a library has made there is none, so it is the line at which `main` waits.
    """
    frames = [f for f in workflow_frames() if not f.f_code.co_filename.startswith(RABBET)]
    frames = frames if is_in_workflow() else []  # Those are of whoever drives the run.
    waiting: list[FrameType] = []
    work: Any = main and main.get_coro()
    while frame := getattr(work, "cr_frame", None):
        waiting.insert(0, frame)
        work = work.cr_await
    # A workflow may itself be part of an installed package.
    frames = [f for f in frames + waiting if is_users(f.f_code.co_filename)] or frames[-1:]
    return f"{frames[0].f_code.co_filename}:{frames[0].f_lineno}" if frames else ""


@cache
def watch_for_io() -> None:
    """An audit hook cannot be removed, so it is added only once a workflow runs."""
    sys.addaudithook(_audit)
    if sys.version_info < (3, 12):  # It has no audit event for a new thread.
        start = threading.Thread.start

        @wraps(start)
        def audited_start(thread: threading.Thread) -> None:
            _audit("_thread.start_new_thread", ())
            start(thread)

        threading.Thread.start = audited_start  # type: ignore[method-assign,assignment]


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _EVENTS and (workflow := current_workflow.get()) and workflow.is_running():
        is_read = event in ("os.listdir", "os.scandir") or (
            event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR)
        )
        # The module for time zones is written in C, so its reads seem to be its caller's.
        if not ((is_read and "zoneinfo" in str(arguments[0])) or _is_harmless(is_read)):
            workflow.refuse_io(_EVENTS[event] + (f" ({arguments[0]})" if event == "open" else ""))


def _is_harmless(is_read: bool) -> bool:
    callers = []
    for frame in workflow_frames():
        if frame.f_code.co_filename == __file__:
            continue
        module = str(frame.f_globals.get("__name__", ""))
        if module.partition(".")[0] in _HARMLESS:
            return True
        callers.append((module, frame.f_code.co_filename))
    # A library may read its own data, as `load_flow` reads a flow.
    file = next((file for module, file in callers if module.partition(".")[0] not in _FILES), "")
    return is_read and not is_users(file)
