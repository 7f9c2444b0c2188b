"""A scratch project, with short ways to write its flows and to answer their agents."""

import inspect
import json
import re
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager
from textwrap import dedent, indent

from tests.support import fork_server

COMMAND = [sys.executable, "-m", "rabbet"]


class Project:
    """It starts with the agents `a` and `b`, which have no tools."""

    def __init__(self, path):
        self.path = path
        for name in "ab":
            self.agent(name)

    def write(self, name, text):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        return file

    def read(self, name):
        file = self.path / name
        return file.read_text() if file.exists() else ""

    def agent(self, name, keys="tools: []", body=None):
        head = f"name: {name}\ndescription: The agent {name}\n{dedent(keys).strip()}"
        return self.write(
            f".rabbet/agents/{name}.md", f"---\n{head}\n---\n{body or f'Be {name}.'}\n"
        )

    def flow(self, nodes, name="main", input="string", keys="", **sections):
        """Each agent node gets the section `Do ID.`, followed by any text given for its id."""
        ids = re.findall(r"id: (\w+)(?:,|\n) *agent(?:-from)?:", nodes)
        body = "".join(f"\n## {id}\nDo {id}.{sections.get(id, '')}\n" for id in ids)
        head = f"name: {name}\ndescription: A flow\ninput: {input}\n{keys}\nnodes:\n"
        nodes = indent(dedent(nodes).strip(), "  ")
        return self.write(f".rabbet/flows/{name}.md", f"---\n{head}{nodes}\n---\n{body}")

    def tools(self, source):
        head = "import asyncio, os, pathlib, time\nfrom rabbet import Context, tool\n"
        return self.write(".rabbet/tools/own.py", head + dedent(source))

    def rabbet(self, *arguments, input=""):
        command = [*COMMAND, *map(str, arguments)]
        return fork_server.run(command, self.path, input)

    def json(self, *arguments, status=0, input=""):
        ran = self.rabbet(*arguments, "--json", input=input)
        assert ran.returncode == status, ran.stderr
        return json.loads(ran.stdout)

    @contextmanager
    def start(self, *arguments):
        """The command, running. It does not outlive the block."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
        with subprocess.Popen([*COMMAND, *arguments], cwd=self.path, text=True, **pipes) as process:
            try:
                yield process
            finally:
                process.kill()


def user_texts(request):
    return [message["content"] for message in request["messages"] if message["role"] == "user"]


def node_of(request):
    """The id of the node that a request is for."""
    found = (re.search(r"^Do (\w+)\.", text, re.M) for text in reversed(user_texts(request)))
    return next(match[1] for match in found if match)


class ByNode:
    """A `ModelServer` script: for each node a reply, a series of them, or a function.

    The last of a series repeats. A node that is not named answers with its id.
    """

    def __init__(self, **replies):
        self.replies = replies
        self.asked = Counter()
        self.requests = {}

    async def __call__(self, request):
        node = node_of(request)
        self.asked[node] += 1
        self.requests.setdefault(node, []).append(request)
        reply = self.replies.get(node, node)
        if isinstance(reply, list):
            reply = reply[min(self.asked[node], len(reply)) - 1]
        reply = reply(request) if callable(reply) else reply
        return await reply if inspect.isawaitable(reply) else reply

    def prompts(self, node):
        return [user_texts(request)[-1] for request in self.requests.get(node, ())]


def wait_until(condition, seconds=90, pause=0.02):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(pause)
    return value
