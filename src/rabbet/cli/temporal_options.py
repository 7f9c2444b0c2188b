"""The options that name a Temporal cluster, and the engine that a command makes of them."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeVar

import click

from rabbet.cli.errors import UsageError

if TYPE_CHECKING:
    from rabbet.durable.facts import Options
    from rabbet.temporal import Temporal

Command = TypeVar("Command", bound=Callable[..., Any])

NAMESPACE = click.option("--namespace", default="default", help="The Temporal namespace.")
QUEUE = click.option("--queue", default="rabbet", help="The Temporal task queue.")
OTHER_ADDRESS = click.option(
    "--temporal", "address", metavar="HOST:PORT", help="The run's server, if not as at launch."
)

_FILES = {
    "cert": ("The client certificate", "TEMPORAL_TLS_CLIENT_CERT_PATH"),
    "key": ("Its private key", "TEMPORAL_TLS_CLIENT_KEY_PATH"),
    "ca": ("The server's private CA", "TEMPORAL_TLS_SERVER_CA_CERT_PATH"),
}


def credentials(command: Command) -> Command:
    """Add the options for an API key and TLS. The command gets them as one dict, `credentials`."""

    def gather(context: click.Context, option: click.Parameter, value: Any) -> None:
        context.params.setdefault("credentials", {})[option.name] = value

    def gather_file(context: click.Context, option: click.Parameter, value: str | None) -> None:
        # A command that goes on with a run moves to that run's folder before it connects.
        _, variable = _FILES[str(option.name).removeprefix("tls_")]
        if os.environ.get(variable):
            os.environ[variable] = _absolute(os.environ[variable])
        gather(context, option, value and _absolute(value))

    def option(*names: str, **more: Any) -> Callable[[Command], Command]:
        return click.option(*names, **{"expose_value": False, "callback": gather, **more})

    options = [
        option("--api-key", help="For Temporal. By default: TEMPORAL_API_KEY."),
        option(
            "--tls/--no-tls",
            default=None,
            help="Reach Temporal over TLS. By default: with a certificate, or if an API key would "
            "leave this machine.",
        ),
        *(
            option(
                f"--tls-{name}-path",
                f"tls_{name}",
                metavar="FILE",
                callback=gather_file,
                help=f"{what}, in PEM. By default: {variable}.",
            )
            for name, (what, variable) in _FILES.items()
        ),
        option("--tls-server-name", metavar="NAME", help="The name in the server's certificate."),
    ]
    for add in reversed(options):
        command = add(command)
    return command


def _absolute(path: str) -> str:
    return path if path.startswith("~") else str(Path(path).absolute())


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
    credentials: Mapping[str, Any],
    detach: bool = False,
) -> "Temporal | None":
    """The engine for an address. With no address it is None, and the run stays in this process."""
    if address is None:
        has_credentials = any(value not in (None, "") for value in credentials.values())
        if detach or has_credentials or (namespace, queue) != ("default", "rabbet"):
            raise UsageError(
                "--detach, --namespace, --queue, --api-key and the --tls options need --temporal"
            )
        return None
    engine: Temporal = temporal().Temporal(
        address, namespace=namespace, queue=queue, detach=detach, **credentials
    )
    return engine


def engine_of(
    options: "Options", address: str | None, credentials: Mapping[str, Any]
) -> "Temporal | None":
    """The engine that a stored run was launched on. What is given replaces what is stored."""
    if not options.temporal:
        if address:
            raise UsageError("this run was not launched on Temporal, so it takes no --temporal")
        return None
    place = options.temporal | ({"address": address} if address else {})
    engine: Temporal = temporal().Temporal.at(place, **credentials)
    return engine
