"""Which process holds a lease, and whether it is known to have died."""

import os
import socket
import subprocess
from functools import cache
from pathlib import Path

from msgspec import Struct

_PROC = Path("/proc")


class Holder(Struct, frozen=True):
    host: str
    pid: int
    space: str
    """Where `pid` means this process: containers and cloned machines share host names."""
    born: str
    """When it started, which tells it from a later process with its pid."""

    def died(self) -> bool:
        """False also where that cannot be seen from here: its lease must then expire."""
        here = this_process()
        if self == here or (self.host, self.space) != (here.host, here.space):
            return False
        try:
            os.kill(self.pid, 0)
        except ProcessLookupError:
            return True
        except PermissionError:
            pass
        state, born = _status(self.pid)
        return state.startswith(("Z", "X")) or bool(born and self.born and born != self.born)


def this_process() -> Holder:
    return _holder(os.getpid())


@cache
def _holder(pid: int) -> Holder:
    try:
        boot = (_PROC / "sys/kernel/random/boot_id").read_text().strip()
        space = f"{boot} {(_PROC / 'self/ns/pid').readlink()}"
    except OSError:
        space = ""
    return Holder(socket.gethostname(), pid, space, _status(pid)[1])


def _status(pid: int) -> tuple[str, str]:
    """A process's state and start time, or nothing where they are hidden."""
    try:
        if (_PROC / "self").exists():
            fields = (_PROC / f"{pid}/stat").read_bytes().rpartition(b")")[2].decode().split()
            return fields[0], fields[19]
        listing = subprocess.check_output(
            ["/bin/ps", "-o", "stat=", "-o", "lstart=", "-p", str(pid)],
            env={"LC_ALL": "C", "TZ": "UTC"},
            text=True,
        )
    except (OSError, IndexError, subprocess.CalledProcessError):
        return "", ""
    state, _, born = listing.strip().partition(" ")
    return state, born.strip()
