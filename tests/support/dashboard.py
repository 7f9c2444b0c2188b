"""`rabbet ui` in a process of its own, and a browser to look at it with."""

import shutil
import subprocess
import sys
from contextlib import contextmanager

from yarl import URL

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
LAUNCH = {
    "executable_path": CHROMIUM,
    "args": [
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-gpu",
        "--disable-quic",
        "--disable-sync",
        "--no-first-run",
    ],
}
UI = [sys.executable, "-m", "rabbet", "ui"]


class Dashboard:
    def __init__(self, url, process=None):
        self.url = URL(url)
        self.token = self.url.query["token"]
        self.process = process

    def at(self, path):
        """A URL with no token."""
        return f"{self.url.origin()}{path}"

    def opening(self, path):
        return f"{self.at(path)}{'&' if '?' in path else '?'}token={self.token}"


@contextmanager
def started(*options, **popen):
    command = [*UI, "--port", "0", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **popen) as process:
        try:
            yield Dashboard(process.stdout.readline().strip(), process)
        finally:
            process.terminate()
