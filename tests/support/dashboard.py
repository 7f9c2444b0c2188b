"""`rabbet ui` in a process of its own, and a browser to look at it with."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest
from yarl import URL

_NAMES = ("chromium-headless-shell", "chromium", "chromium-browser")
"""The first has no interface of its own to draw, and takes much less CPU."""
CHROMIUM = next(filter(None, map(shutil.which, _NAMES)), None)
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
FIREFOX = shutil.which("firefox")
# Playwright drives a stock Firefox by WebDriver BiDi, with a profile that reports to nobody.
LAUNCH_FIREFOX = {"executable_path": FIREFOX, "channel": "moz-firefox"}
IS_FIREFOX = os.environ.get("BROWSER") == "firefox"
IS_PHONE = os.environ.get("BROWSER_WIDTH") == "phone"
PHONE = {"width": 360, "height": 700}
IN_BROWSER = pytest.mark.asyncio(loop_scope="session")
"""The `pytestmark` of a file of browser tests. They share a browser, and so its event loop."""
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
