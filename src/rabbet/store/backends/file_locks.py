"""Locks that protect a SQLite store even after SQLite's own locks have been dropped.

SQLite uses POSIX record locks, and a process loses all of those on a file when it closes any
descriptor of that file. So a tool that merely reads or copies the store would let other processes
delete its write-ahead log (WAL), or write at the same time. Linux also has open file description
(OFD) locks, which conflict with POSIX locks but belong to one descriptor. Each connection takes
these beside SQLite's. SQLite's byte offsets are in https://sqlite.org/walformat.html and os_unix.c.
"""

import errno
import fcntl
import os
import struct
import sys
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from msgspec import Struct

_Range = tuple[int, int]
"""The first byte of a lock, and its length."""

# SQLite's own locks. Every program that uses the file respects these.
_DATABASE_IN_USE: _Range = (0x40000002, 510)
"""SQLite's SHARED lock. A closing connection that finds it free deletes the WAL."""
_INDEX_IN_USE: _Range = (128, 1)
"""The "DMS" byte of the -shm file. An opening connection that finds it free empties that file."""

# Rabbet's locks, on the bytes after SQLite's. An exclusive lock on one of SQLite's bytes would
# also shut out our own connection.
_OPENING: _Range = (0x40000200, 1)
_WRITING: _Range = (0x40000201, 1)
_READING: _Range = (0x40000202, 1)

_WAL_PAGES_OFFSET = 16
_SET_OFD_LOCK: int | None = getattr(fcntl, "F_OFD_SETLK", None) if sys.platform == "linux" else None
_FLOCK = struct.Struct("hhqqi4x")
_LONGEST_POLL = 0.01
_UNAVAILABLE = (errno.EACCES, errno.EPERM, errno.EROFS, errno.EINVAL, errno.ENOTSUP, errno.ENOLCK)


class FileLocks:
    """One connection's locks. Where they cannot be had, every method does nothing."""

    def __init__(self, path: Path, timeout: float) -> None:
        self._path = path
        self._timeout = timeout
        self._borrowed: list[int] = []
        self._database: int | None = None
        self._index: int | None = None
        self._release = weakref.finalize(self, _give_back, self._borrowed)
        self._release.atexit = False  # Connections are still closed properly at exit.
        if _SET_OFD_LOCK is None:
            return
        try:
            descriptor = self._borrow(path, os.O_RDWR)
            _set_lock(descriptor, fcntl.F_UNLCK, _OPENING)
        except OSError as error:
            # The file is read-only, or the kernel or the file system has no such locks.
            if error.errno not in _UNAVAILABLE:
                raise
        else:
            self._database = descriptor

    def opening_or_closing(self) -> AbstractContextManager[None]:
        """Exclusive, because the first connection rebuilds the index and the last deletes it."""
        return self._holding(fcntl.F_WRLCK, _OPENING, self._timeout)

    def writing(self) -> AbstractContextManager[None]:
        return self._holding(fcntl.F_WRLCK, _WRITING, self._timeout)

    def reading(self) -> AbstractContextManager[None]:
        return self._holding(fcntl.F_RDLCK, _READING, self._timeout)

    def checkpointing(self, *, wait: bool) -> AbstractContextManager[None]:
        """Excludes readers, because a checkpoint overwrites pages of their snapshots."""
        return self._holding(fcntl.F_WRLCK, _READING, self._timeout if wait else 0)

    def mark_in_use(self) -> bool:
        """Call this once SQLite has opened the WAL. Returns whether the locks are in force."""
        if self._database is None:
            return False
        try:
            self._index = self._borrow(Path(f"{self._path}-shm"), os.O_RDONLY)
        except FileNotFoundError:
            return False  # SQLite could not use a WAL, and these locks would block its commits.
        _wait_for_lock(self._database, fcntl.F_RDLCK, _DATABASE_IN_USE, self._timeout)
        _wait_for_lock(self._index, fcntl.F_RDLCK, _INDEX_IN_USE, self._timeout)
        return True

    def unmark_in_use(self) -> None:
        """Call this just before SQLite closes, so that the last connection can remove the WAL."""
        if self._database is not None:
            _set_lock(self._database, fcntl.F_UNLCK, _DATABASE_IN_USE)
        if self._index is not None:
            self._borrowed.remove(self._index)
            _give_back([self._index])
            self._index = None

    def wal_pages(self) -> int:
        """The length of the WAL according to its index, or 0 if the locks are not in force."""
        if self._index is None:
            return 0
        return int.from_bytes(os.pread(self._index, 4, _WAL_PAGES_OFFSET), sys.byteorder)

    def close(self) -> None:
        self._database = self._index = None
        self._release()

    def _borrow(self, path: Path, flags: int) -> int:
        descriptor = _borrow(path, flags)
        self._borrowed.append(descriptor)
        return descriptor

    @contextmanager
    def _holding(self, kind: int, where: _Range, timeout: float) -> Iterator[None]:
        if self._database is None:
            yield
            return
        try:
            _wait_for_lock(self._database, kind, where, timeout)
            yield
        finally:
            _set_lock(self._database, fcntl.F_UNLCK, where)


def _set_lock(descriptor: int, kind: int, where: _Range) -> None:
    assert _SET_OFD_LOCK is not None
    fcntl.fcntl(descriptor, _SET_OFD_LOCK, _FLOCK.pack(kind, os.SEEK_SET, *where, 0))


def _wait_for_lock(descriptor: int, kind: int, where: _Range, timeout: float) -> None:
    """This polls, because the call that blocks has no timeout."""
    deadline, pause = time.monotonic() + timeout, 0.0005
    while True:
        with suppress(BlockingIOError):
            return _set_lock(descriptor, kind, where)
        if time.monotonic() >= deadline:
            raise OSError(errno.EBUSY, "database is locked")
        time.sleep(pause)
        pause = min(2 * pause, _LONGEST_POLL)


class _OpenFile(Struct):
    """Our descriptors of one file. Closing one would drop SQLite's locks, so all close together."""

    borrowed: set[int] = set()
    spare: list[int] = []


_open_files: dict[tuple[int, int], _OpenFile] = {}
_open_files_lock = threading.RLock()  # Reentrant, since the garbage collector can call _give_back.


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


def _borrow(path: Path, flags: int) -> int:
    with _open_files_lock:
        file = _open_files.get(_identity(path.stat()))
        descriptor = file.spare.pop() if file and file.spare else os.open(path, flags)
        file = _open_files.setdefault(_identity(os.fstat(descriptor)), _OpenFile())
        file.borrowed.add(descriptor)
        return descriptor


def _give_back(descriptors: list[int]) -> None:
    with _open_files_lock:
        for descriptor in descriptors:
            with suppress(OSError):
                _set_lock(descriptor, fcntl.F_UNLCK, (0, 0))  # A length of 0 is the whole file.
            identity = _identity(os.fstat(descriptor))
            file = _open_files[identity]
            file.borrowed.remove(descriptor)
            file.spare.append(descriptor)
            if not file.borrowed:
                for spare in _open_files.pop(identity).spare:
                    os.close(spare)
