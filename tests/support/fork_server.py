"""Runs `rabbet` commands in forks of a process that has imported the libraries already.

A command is still a process of its own, but spares the half second of imports that would be most
of its cost. With COLD_STARTS=1, each is started from nothing.
"""

import functools
import gc
import importlib
import json
import os
import runpy
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress

PRELOADED = (
    *("aiohttp", "click", "pydantic", "pydantic.json_schema", "rich.console", "ruamel.yaml"),
    *("genai_prices.data", "rabbet.runtime", "rabbet.models.remote", "temporalio.client"),
)
READ_AT_START = ("PYTHON", "LANG", "LC_", "SSL_", "TZ")
LONGEST_MESSAGE = 2**17


def run(command, cwd, input):
    """As `subprocess.run(command, cwd=cwd, input=input, capture_output=True, text=True)`."""
    request = json.dumps([command[3:], str(cwd), dict(os.environ)]).encode()
    connection, _, settings = _server()
    is_alike = settings == _settings() and len(request) < LONGEST_MESSAGE
    if os.environ.get("COLD_STARTS") or not is_alike:
        return subprocess.run(command, cwd=cwd, input=input, capture_output=True, text=True)
    with ExitStack() as stack:
        files = [stack.enter_context(tempfile.TemporaryFile("w+")) for _ in range(3)]
        files[0].write(input)
        files[0].seek(0)
        socket.send_fds(connection, [request], [file.fileno() for file in files])
        child = int(connection.recv(32))
        try:
            status = int(connection.recv(32))
        except BaseException:  # The test has timed out.
            os.kill(child, signal.SIGKILL)
            connection.recv(32)
            raise
        output = [file.seek(0) or file.read() for file in files[1:]]
    return subprocess.CompletedProcess(command, status, *output)


def _settings():
    return {name: value for name, value in os.environ.items() if name.startswith(READ_AT_START)}


@functools.cache
def _server():
    ours, theirs = socket.socketpair()
    with theirs:
        command = [sys.executable, "-P", __file__, str(theirs.fileno())]
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        return ours, subprocess.Popen(command, pass_fds=[theirs.fileno()], **quiet), _settings()


def _serve(connection):
    """It returns only in a fork, with that fork's request."""
    for name in PRELOADED:
        with suppress(ImportError):
            importlib.import_module(name)
    gc.freeze()
    while True:
        request, files, _, _ = socket.recv_fds(connection, LONGEST_MESSAGE, 3)
        if not request:
            sys.exit()
        while not request.endswith(b"}]"):
            request += connection.recv(LONGEST_MESSAGE)
        if not (child := os.fork()):
            connection.close()
            return json.loads(request), files
        for file in files:
            os.close(file)
        connection.send(b"%32d" % child)
        connection.send(b"%32d" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


if __name__ == "__main__":
    (arguments, folder, environment), streams = _serve(socket.socket(fileno=int(sys.argv[1])))
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.path.insert(0, folder)
    sys.argv[1:] = arguments
    runpy.run_module("rabbet", run_name="__main__", alter_sys=True)
