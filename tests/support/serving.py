"""An ASGI app on loopback, and chat pages on the official JavaScript clients to talk to it."""

import asyncio
import json
import os
import shutil
import socket
import subprocess
import threading
from contextlib import contextmanager, nullcontext
from pathlib import Path
from types import SimpleNamespace

import httpx2

from rabbet.hosting import hosted
from tests.support.needs import PROJECT, missing
from tests.support.project import wait_until

TOKEN = "test-token-0123456789"
HEADERS = {"Authorization": f"Bearer {TOKEN}"}
CLIENTS = ("ai6", "ai7", "ag-ui")


@contextmanager
def on_loopback(app, lifespan=nullcontext):
    """Serve on a thread of its own. Gives an HTTP client for it, which has the token."""
    listener, ready, state = socket.create_server(("127.0.0.1", 0)), threading.Event(), []

    async def serve():
        state.extend([asyncio.get_running_loop(), asyncio.Event()])
        async with hosted(app, listener), lifespan():
            ready.set()
            await state[1].wait()

    thread = threading.Thread(target=lambda: asyncio.run(serve()), daemon=True)
    thread.start()
    assert ready.wait(30)
    try:
        with client_of(f"http://127.0.0.1:{listener.getsockname()[1]}") as client:
            yield client
    finally:
        state[0].call_soon_threadsafe(state[1].set)
        # Uvicorn takes a fifth of a second to notice, which no test needs to wait for.
        thread.join(0.02)


def client_of(url):
    return httpx2.Client(base_url=url, headers=HEADERS, timeout=60, verify=False, trust_env=False)


def events_in(response):
    lines = (line for line in response.text.splitlines() if line.startswith("data: {"))
    return [json.loads(line.removeprefix("data: ")) for line in lines]


class Browser:
    """One Node process, which holds any number of pages."""

    def __enter__(self):
        packages = Path(os.environ.get("CHAT_CLIENTS", "-"))
        if not (shutil.which("node") and (packages / "node_modules/ai7").exists()):
            missing(
                "needs Node, and in CHAT_CLIENTS a folder with the clients that .ci/run installs"
            )
        self._process = subprocess.Popen(
            ["node", PROJECT / "tests/server/pages.mjs", packages],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.communicate()

    def call(self, *command):
        print(json.dumps(command), file=self._process.stdin, flush=True)
        answer = json.loads(self._process.stdout.readline())
        assert "failure" not in answer, answer["failure"]
        return answer["value"]


class Page:
    """`page.send("Hi")` and the other methods of pages.mjs give the page's state when they end."""

    def __init__(self, browser, client, origin, program, id="c", headers=HEADERS, tools=()):
        self._browser = browser
        self.path = f"/{'ag-ui' if client == 'ag-ui' else 'vercel'}/{program}"
        options = {"url": f"{origin}{self.path}", "id": id, "headers": headers, "tools": tools}
        self._number = browser.call("open", client, options)

    def move_to(self, origin):
        self._browser.call("move", self._number, f"{origin}{self.path}")

    def begin(self, method, *args):
        self._browser.call("begin", self._number, method, args)

    def end(self):
        self._browser.call("end", self._number)
        return self.state()

    def state(self):
        state = SimpleNamespace(**self._browser.call("state", self._number))
        assert state.warnings == []
        return state

    def until_shown(self, text):
        wait_until(lambda: text in "".join(self.state().texts), 30, pause=0.005)

    def __getattr__(self, method):
        def do(*args):
            self.begin(method, *args)
            return self.end()

        return do
