import uuid
from contextlib import ExitStack

import pytest

from tests.support.temporal import Worker, temporal_server  # noqa: F401


class Cluster:
    """A queue of the test's own, with worker processes and the commands that use it."""

    def __init__(self, server, project, stack):
        self.server = server
        self.queue = uuid.uuid4().hex
        self.flags = ["--temporal", server.address, "--queue", self.queue]
        self._project = project
        self._stack = stack

    def worker(self, *arguments, folder=None, **env):
        folder, arguments = folder or self._project.path, ("--queue", self.queue, *arguments)
        return self._stack.enter_context(Worker(self.server.address, folder, *arguments, **env))

    def run(self, *arguments, status=0):
        return self._project.json("run", "main", *arguments, *self.flags, status=status)

    def start(self, *arguments):
        command = self._project.start("run", "main", *arguments, "--json", *self.flags)
        return self._stack.enter_context(command)


@pytest.fixture
def cluster(temporal_server, project):  # noqa: F811
    with ExitStack() as stack:
        yield Cluster(temporal_server, project, stack)
