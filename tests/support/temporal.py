"""A real Temporal dev server on loopback, and worker processes for it."""

import asyncio
import os
import shutil
import socket
import ssl
import subprocess
import tempfile
import uuid
from contextlib import ExitStack, asynccontextmanager, closing, suppress
from pathlib import Path

import pytest

from rabbet import load_flow, runtime
from rabbet.temporal import Temporal, serve
from tests.support.needs import missing
from tests.support.project import COMMAND, wait_until


class TemporalServer:
    """`with TemporalServer() as server: server.address`. `config` is its dynamic configuration."""

    def __init__(self, config=None):
        self._config = config or {}

    def __enter__(self):
        if not (binary := shutil.which("temporal")):
            missing("Temporal's command, `temporal`, is not on PATH")
        with ExitStack() as held:
            probes = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(3)]
            port, http, metrics = (str(probe.getsockname()[1]) for probe in probes)
        self.address = f"127.0.0.1:{port}"
        self._home = tempfile.TemporaryDirectory(prefix="rabbet-temporal-")
        self._env = {"HOME": self._home.name, "TEMPORAL_VERSION_CHECK_DISABLED": "1"}
        self._binary = binary
        ports = ["--port", port, "--http-port", http, "--metrics-port", metrics]
        config = [f"--dynamic-config-value={key}={value}" for key, value in self._config.items()]
        self._process = subprocess.Popen(
            [binary, "server", "start-dev", "--headless", "--ip", "127.0.0.1", *ports, *config],
            env=self._env,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        self.pid = self._process.pid
        try:
            wait_until(self._is_up)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        self._home.cleanup()

    def command(self, *arguments):
        """Run Temporal's own command against it."""
        line = [self._binary, *arguments, "--address", self.address]
        return subprocess.run(line, env=self._env, capture_output=True, text=True)

    @asynccontextmanager
    async def behind_tls(self, certificate, key, clients=None):
        """The address of a TLS proxy to it. With `clients`, it demands a certificate of that CA."""
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # The tests' certificates have few extensions.
        tls.load_cert_chain(certificate, key)
        if clients:
            tls.load_verify_locations(clients)
            tls.verify_mode = ssl.CERT_REQUIRED
        tls.set_alpn_protocols(["h2"])

        async def copy(reader, writer):
            with suppress(OSError), closing(writer):
                while data := await reader.read(65536):
                    writer.write(data)

        async def join(reader, writer):
            far_reader, far_writer = await asyncio.open_connection(*self.address.split(":"))
            await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

        # From Python 3.12, `async with` would wait for clients that never disconnect.
        with closing(await asyncio.start_server(join, "127.0.0.1", 0, ssl=tls)) as proxy:
            yield f"127.0.0.1:{proxy.sockets[0].getsockname()[1]}"

    def _is_up(self):
        assert self._process.poll() is None, "the Temporal server ended as it started"
        return self.command("workflow", "count").returncode == 0


class Worker:
    """`with Worker(address, folder) as worker:`, a `rabbet worker` process."""

    def __init__(self, address, folder, *arguments, **env):
        self._log = tempfile.NamedTemporaryFile(prefix="rabbet-worker-")  # noqa: SIM115
        self.process = subprocess.Popen(
            [*COMMAND, "worker", "--temporal", address, *map(str, arguments)],
            cwd=folder,
            env=os.environ | env,
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=self._log,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        print(self.said)  # Shown with a failed test.
        self._log.close()

    @property
    def said(self):
        return Path(self._log.name).read_text()

    def ready(self):
        wait_until(lambda: "Worker ready" in self.said or self.process.poll() is not None)
        assert self.process.poll() is None, self.said
        return self


class OnTemporal:
    """`async with OnTemporal(server) as engine:` runs the project's flow `main` on its own queue.

    Its workers are in this process, and so see the test's environment.
    """

    stop = staticmethod(runtime.stop)

    def __init__(self, server, workers=1, **serving):
        self.server = server
        self.temporal = Temporal(server.address, queue=uuid.uuid4().hex)
        self._count = workers
        self._serving = serving

    async def __aenter__(self):
        self._over = asyncio.Event()
        serving = (
            serve(self.temporal, self._over, drain=0, **self._serving) for _ in range(self._count)
        )
        self._workers = asyncio.gather(*serving)
        return self

    async def __aexit__(self, *_):
        self._over.set()
        await self._workers

    async def run(self, input="go", **options):
        return await load_flow("main").run(input, engine=self.temporal, **options)

    async def answer(self, run, value, **options):
        return await runtime.answer(run, value, engine=self.temporal, **options)

    async def resume(self, run, **options):
        return await runtime.resume(run, engine=self.temporal, **options)


@pytest.fixture(scope="session")
def temporal_server():
    """It suggests a continue-as-new after some 15 visits, where a stock one does after 700."""
    with TemporalServer({"limit.historyCount.suggestContinueAsNew": 100}) as server:
        yield server
