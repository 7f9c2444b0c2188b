"""A Temporal server's address and settings, and connecting to it."""

import asyncio
import os
import re
import socket
from collections.abc import Mapping
from functools import cache
from typing import Any, Self

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.runtime import LoggingConfig, Runtime, TelemetryConfig
from temporalio.service import RPCError, RPCStatusCode, TLSConfig

from rabbet.errors import Refused
from rabbet.store import Store
from rabbet.temporal.certificates import (
    SERVER_NAME,
    Certificates,
    Pem,
    handshake_problem,
    launch_defaults,
)
from rabbet.temporal.payloads import converter

CONNECT_SECONDS = 10

_ADDRESS = re.compile(r"(\[[0-9A-Fa-f:]+\]|[\w.-]+):(\d{1,5})", re.ASCII)
_LOOPBACK = re.compile(r"localhost|127(\.\d+){3}|\[::1\]")


class Cluster:
    """A server, a namespace and a task queue.

    Args:
        address: The server's `HOST:PORT`.
        namespace: The Temporal namespace.
        queue: The task queue that the workers serve.
        tls: Whether to use TLS, or temporalio's own `TLSConfig`. By default TEMPORAL_TLS, or else
            on if there is a certificate or an API key would leave this machine.
        api_key: For Temporal Cloud. By default, TEMPORAL_API_KEY.
        tls_cert: The client certificate: a PEM file's path, or its content as bytes. By default,
            TEMPORAL_TLS_CLIENT_CERT_PATH or TEMPORAL_TLS_CLIENT_CERT_DATA.
        tls_key: Its private key, likewise. By default, TEMPORAL_TLS_CLIENT_KEY_PATH or _DATA.
        tls_ca: The private authority that signed the server's certificate, likewise. By default,
            TEMPORAL_TLS_SERVER_CA_CERT_PATH or _DATA.
        tls_server_name: The name in the server's certificate, if that is not the address's host.
            By default, TEMPORAL_TLS_SERVER_NAME.
    """

    def __init__(
        self,
        address: str,
        *,
        namespace: str = "default",
        queue: str = "rabbet",
        tls: bool | TLSConfig | None = None,
        api_key: str | None = None,
        tls_cert: Pem | None = None,
        tls_key: Pem | None = None,
        tls_ca: Pem | None = None,
        tls_server_name: str | None = None,
    ) -> None:
        if not (parts := _ADDRESS.fullmatch(address.strip())) or not 0 < int(parts[2]) < 65536:
            raise Refused("a Temporal server's address is HOST:PORT, such as localhost:7233")
        if not (namespace.strip() and queue.strip()):
            raise Refused("a Temporal namespace or queue needs a name: give one, or leave it out")
        self.address, self.namespace, self.queue = parts[0], namespace.strip(), queue.strip()
        self._api_key = (api_key or os.environ.get("TEMPORAL_API_KEY", "")).strip() or None
        exposed = bool(self._api_key) and not _LOOPBACK.fullmatch(parts[1])
        given = {"tls_cert": tls_cert, "tls_key": tls_key, "tls_ca": tls_ca}
        given[SERVER_NAME] = tls_server_name
        if any(given.values()) and tls not in (None, True):
            how = "with a TLSConfig" if tls else "with TLS turned off"
            raise Refused(f"Temporal's certificates cannot be given {how}: leave out one of them")
        if tls is None:
            tls = any(given.values()) or _tls_in_environment()
        self._certificates = Certificates(given) if tls in (None, True) else None
        self.tls = bool(exposed or self._certificates) if tls is None else tls
        self._tls_config()  # A file that cannot be used is refused before anything is stored.

    @classmethod
    def at(cls, place: Mapping[str, str], **more: Any) -> Self:
        """The cluster that a stored run was launched on.

        Args:
            place: The run's `Options.temporal`.
            **more: Other keywords of the class, such as `api_key`.
        """
        namespace, queue = place["namespace"], place["queue"]
        more = {name: value for name, value in more.items() if value is not None}
        if "tls" in place or not any(name.startswith("tls") for name in more):
            more.setdefault("tls", "tls" in place)
        if more.get("tls") is True:
            more = launch_defaults(place) | more
        return cls(place["address"], namespace=namespace, queue=queue, **more)

    def place(self, *, on_this_host: bool) -> dict[str, str]:
        """What a run stores as its `Options.temporal`. It never holds a key.

        Args:
            on_this_host: Whether only this machine's workers may serve the run.
        """
        place = {"address": self.address, "namespace": self.namespace, "queue": self.queue}
        if self.tls:
            place["tls"] = "yes"
        if self._certificates:
            place |= self._certificates.to_store()
        if on_this_host:
            place["host"] = socket.gethostname()
        return place

    async def connect(self, store: Store) -> Client:
        """A client for the namespace. Raises `Refused` if it cannot be reached.

        Args:
            store: Where payloads that are too large for Temporal are kept.
        """
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                client = await Client.connect(
                    self.address,
                    namespace=self.namespace,
                    api_key=self._api_key,
                    tls=self._tls_config(),
                    data_converter=converter(store),
                    runtime=_runtime(),
                )
                wanted = DescribeNamespaceRequest(namespace=self.namespace)
                await client.workflow_service.describe_namespace(wanted)
        except (RuntimeError, ValueError, RPCError, TimeoutError) as error:
            raise self.refusal(error) from None
        return client

    def refusal(self, error: Exception) -> Refused:
        """A one-line error, since the SDK's own message is a page of Rust structs.

        Args:
            error: What the SDK raised.
        """
        server, status = f"Temporal at {self.address}", getattr(error, "status", None)
        if status == RPCStatusCode.NOT_FOUND:
            return Refused(f"{server} has no namespace {self.namespace!r}: check --namespace")
        if re.search("unauthenticated|unauthorized|permission_?denied", f"{status!r}{error}", re.I):
            return Refused(f"{server} refused access: check --api-key or TEMPORAL_API_KEY")
        if isinstance(error, RPCError) and status == RPCStatusCode.INVALID_ARGUMENT:
            return Refused(f"{server} refused: {error.message}")
        if self.tls and (problem := handshake_problem(error, self._certificates)):
            return Refused(f"cannot connect to {server}: {problem}")
        how = "has TLS and a trusted certificate" if self.tls else "needs no --tls"
        return Refused(f"cannot reach {server}: check that it is running there, and {how}")

    def _tls_config(self) -> bool | TLSConfig:
        return self._certificates.read() if self._certificates else self.tls


def _tls_in_environment() -> bool | None:
    written = os.environ.get("TEMPORAL_TLS", "").strip().lower()
    if written not in ("", "true", "1", "false", "0"):
        raise Refused("TEMPORAL_TLS is neither true nor false: set it to one of them, or unset it")
    return written in ("true", "1") if written else None


def queue_of(place: Mapping[str, str]) -> str:
    """A run that uses a working tree is served only by the workers of the tree's host."""
    return f"{place['queue']}@{place['host']}" if "host" in place else place["queue"]


@cache
def _runtime() -> Runtime:
    # The SDK's core logs to stdout, where results go.
    quiet = TelemetryConfig(logging=LoggingConfig(filter="off"))
    return Runtime(telemetry=quiet, disable_environment_info=True)
