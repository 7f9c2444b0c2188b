"""The options that name a Temporal cluster, and the engine that a command makes of them."""

from types import ModuleType
from typing import TYPE_CHECKING

import click

from rabbet.cli.errors import UsageError

if TYPE_CHECKING:
    from rabbet.durable.facts import Options
    from rabbet.temporal import Temporal

NAMESPACE = click.option("--namespace", default="default", help="The Temporal namespace.")
QUEUE = click.option("--queue", default="rabbet", help="The Temporal task queue.")
TLS = click.option(
    "--tls/--no-tls",
    default=None,
    help="Reach Temporal over TLS. By default: if an API key would leave this machine.",
)
OTHER_ADDRESS = click.option(
    "--temporal", "address", metavar="HOST:PORT", help="The run's server, if not as at launch."
)
API_KEY = click.option("--api-key", help="For Temporal. By default: TEMPORAL_API_KEY.")


def temporal() -> ModuleType:
    try:
        import rabbet.temporal
    except ImportError as error:
        raise UsageError(str(error)) from None
    return rabbet.temporal


def engine_at(
    address: str | None,
    namespace: str,
    queue: str,
    tls: bool | None,
    api_key: str | None,
    detach: bool = False,
) -> "Temporal | None":
    """The engine for an address. With no address it is None, and the run stays in this process."""
    if address is None:
        if detach or api_key or tls is not None or (namespace, queue) != ("default", "rabbet"):
            raise UsageError("--detach, --namespace, --queue, --tls and --api-key need --temporal")
        return None
    engine: Temporal = temporal().Temporal(
        address, namespace=namespace, queue=queue, tls=tls, api_key=api_key, detach=detach
    )
    return engine


def engine_of(options: "Options", address: str | None, api_key: str | None) -> "Temporal | None":
    """The engine that a stored run was launched on. `address` replaces the stored address."""
    if not options.temporal:
        if address:
            raise UsageError("this run was not launched on Temporal, so it takes no --temporal")
        return None
    place = options.temporal | ({"address": address} if address else {})
    engine: Temporal = temporal().Temporal.at(place, api_key=api_key)
    return engine
