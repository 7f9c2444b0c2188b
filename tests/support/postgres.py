"""A real PostgreSQL server of the test's own, on loopback, in a temporary folder."""

import itertools
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from tests.support.needs import missing


def _binaries():
    on_path = shutil.which("initdb")
    found = [Path(on_path)] if on_path else sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not found:
        missing("PostgreSQL's initdb is not on PATH")
    return found[-1].resolve().parent


def _is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


class PostgresServer:
    """`with PostgresServer() as server: url = server.new_database()`"""

    def __enter__(self):
        self._bin = _binaries()
        self._numbers = itertools.count(1)
        # Not under pytest's folder, which only its owner can enter.
        self._folder = Path(tempfile.mkdtemp(prefix="rabbet-pg-"))
        self._as_user = {}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            os.chown(self._folder, nobody.pw_uid, nobody.pw_gid)
            self._as_user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self._run("initdb", "-U", "rabbet", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        self.start()
        return self

    def __exit__(self, *_):
        if (self._folder / "data/postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        settings = f"-p {self.port} -h 127.0.0.1 -k '' -c fsync=off -c shared_buffers=32MB"
        self._run("pg_ctl", "start", "-w", "-l", "log", "-o", settings)

    def stop(self):
        """As in a crash: no goodbye to clients, and recovery at the next start."""
        self._run("pg_ctl", "stop", "-w", "-m", "immediate")

    def url(self, database="postgres"):
        return f"postgresql://rabbet@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        name = f"test_{next(self._numbers)}"
        self.sql(f"CREATE DATABASE {name}")
        return self.url(name)

    def sql(self, statement, url=None):
        import psycopg

        with psycopg.connect(url or self.url(), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    @contextmanager
    def pgbouncer(self, connections):
        """The URL of a PgBouncer in transaction mode, with so many connections to this server."""
        program = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
        if not program:
            missing("pgbouncer is not on PATH")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        settings = self._folder / "pgbouncer.ini"
        settings.write_text(
            f"[databases]\npostgres = host=127.0.0.1 port={self.port} user=rabbet\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            f"auth_type = any\npool_mode = transaction\ndefault_pool_size = {connections}\n"
            "server_round_robin = 1\n"
        )
        with subprocess.Popen([program, "-q", settings], **self._as_user) as pooler:
            try:
                while not _is_listening(port):
                    assert pooler.poll() is None, "pgbouncer did not start"
                    time.sleep(0.01)
                yield f"postgresql://rabbet@127.0.0.1:{port}/postgres"
            finally:
                pooler.kill()

    def _run(self, program, *arguments):
        done = subprocess.run(
            [self._bin / program, "-D", "data", *arguments],
            cwd=self._folder,
            env={"PATH": os.environ["PATH"], "LC_ALL": "C"},
            capture_output=True,
            text=True,
            **self._as_user,
        )
        assert done.returncode == 0, f"{program} failed: {done.stdout}{done.stderr}"
