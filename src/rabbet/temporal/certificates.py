"""The certificates for a TLS connection to Temporal: where each comes from, and reading it."""

import os
import re
import ssl
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct
from temporalio.service import TLSConfig

from rabbet.errors import Refused

Pem = str | Path | bytes
"""The path of a PEM file, or as bytes its content."""

SERVER_NAME = "tls_server_name"
_SERVER_NAME_VARIABLE = "TEMPORAL_TLS_SERVER_NAME"


class _Kind(Struct, frozen=True):
    keyword: str
    what: str
    variable: str
    """Temporal's own tools read this with `_PATH` or `_DATA` at its end."""
    label: str
    """What the first line of such a PEM block ends with."""

    @property
    def cure(self) -> str:
        flag = f"--{self.keyword.replace('_', '-')}-path"
        return f"name its PEM file with {flag}, {self.variable}_PATH or `{self.keyword}=`"


_CERT = _Kind("tls_cert", "client certificate", "TEMPORAL_TLS_CLIENT_CERT", "CERTIFICATE")
_KEY = _Kind("tls_key", "client key", "TEMPORAL_TLS_CLIENT_KEY", "PRIVATE KEY")
_CA = _Kind("tls_ca", "CA certificate", "TEMPORAL_TLS_SERVER_CA_CERT", "CERTIFICATE")


# What the SDK's TLS library says, and what that means. The first match counts.
_PROBLEMS = {
    "KeyMismatch": f"the client key is not the key of the client certificate: {_KEY.cure}",
    "failed to parse private key|PrivateKeyParse": f"the client key is damaged: {_KEY.cure}",
    "NotValidForName": "its certificate is for another name: give that with --tls-server-name",
    r"InvalidCertificate\((Expired|NotValidYet)": "its certificate is out of date: have it renewed",
    "InvalidCertificate": f"it has no trusted certificate. If a private CA signed it, {_CA.cure}",
}
# In TLS 1.3 a server judges the client's certificate after the handshake, and may just hang up.
_HUNG_UP = "after connection.*(transport error|Cancelled)|AlertReceived"


class Certificates:
    """Each comes from `given`, which has the keywords of `Cluster`, or from the environment."""

    def __init__(self, given: Mapping[str, Pem | None]) -> None:
        self._sources: dict[_Kind, Path | bytes] = {}
        for kind in (_CERT, _KEY, _CA):
            if source := given.get(kind.keyword) or _from_environment(kind):
                self._sources[kind] = source if isinstance(source, bytes) else _path(kind, source)
        name = given.get(SERVER_NAME) or os.environ.get(_SERVER_NAME_VARIABLE, "")
        self._server_name = str(name).strip()

    def __bool__(self) -> bool:
        return bool(self._sources or self._server_name)

    @property
    def names_client(self) -> bool:
        return _CERT in self._sources

    def to_store(self) -> dict[str, str]:
        """The files' paths and never their content, so that a later command finds them again."""
        paths = {k.keyword: str(v) for k, v in self._sources.items() if isinstance(v, Path)}
        return paths | ({SERVER_NAME: self._server_name} if self._server_name else {})

    def read(self) -> TLSConfig:
        """Read the files as they are now, since certificates are renewed. Raises `Refused`."""
        for has, lacks in ((_CERT, _KEY), (_KEY, _CERT)):
            if has in self._sources and lacks not in self._sources:
                raise Refused(f"Temporal's {has.what} needs its {lacks.what}: {lacks.cure}")
        pems = {kind: _read(kind, source) for kind, source in self._sources.items()}
        return TLSConfig(
            client_cert=pems.get(_CERT),
            client_private_key=pems.get(_KEY),
            server_root_ca_cert=pems.get(_CA),
            domain=self._server_name or None,
        )


def handshake_problem(error: Exception, used: Certificates | None) -> str | None:
    """The cause and the cure, if the SDK's error is about certificates."""
    for pattern, problem in _PROBLEMS.items():
        if re.search(pattern, str(error)):
            return problem
    if not re.search(_HUNG_UP, str(error)):
        return None
    if used and used.names_client:
        return "it hung up: check that it accepts this client certificate, and that it is in date"
    return f"it hung up, and may want a client certificate: {_CERT.cure}"


def launch_defaults(place: Mapping[str, str]) -> dict[str, str]:
    """What `to_store` gave at a run's launch, less whatever this machine's environment names."""
    names = [kind.keyword for kind in (_CERT, _KEY, _CA) if not _from_environment(kind)]
    if not os.environ.get(_SERVER_NAME_VARIABLE):
        names.append(SERVER_NAME)
    return {name: place[name] for name in names if name in place}


def _from_environment(kind: _Kind) -> str | bytes | None:
    path, data = (os.environ.get(f"{kind.variable}_{end}") for end in ("PATH", "DATA"))
    if path and data:
        raise Refused(f"{kind.variable}_PATH and {kind.variable}_DATA are both set: unset one")
    return os.fsencode(data) if data else path


def _path(kind: _Kind, written: str | Path) -> Path:
    # Messages show a path and launches store it, so a key in its place must get no further.
    # The last pattern is how a PEM file begins in base64, as Kubernetes keeps it.
    if re.search(r"-----BEGIN|\n|LS0tLS1CRUdJT", str(written)):
        raise Refused(
            f"the path of Temporal's {kind.what} looks like a file's content: give PEM text in "
            f"{kind.variable}_DATA, or from Python as bytes"
        )
    return Path(os.path.expanduser(written)).absolute()  # noqa: PTH111


def _read(kind: _Kind, source: Path | bytes) -> bytes:
    named = f"Temporal's {kind.what}" + (f" {source}" if isinstance(source, Path) else "")
    try:
        pem = source.read_bytes() if isinstance(source, Path) else source
    except OSError as error:
        raise Refused(f"{named} cannot be read ({error.strerror}): {kind.cure}") from None
    if kind is _KEY and re.search(rb"BEGIN ENCRYPTED|Proc-Type: 4,ENCRYPTED", pem):
        raise Refused(f"{named} has a passphrase: make a copy without one, with `openssl pkey`")
    if not re.search(rf"-----BEGIN [A-Z ]*{kind.label}-----".encode(), pem):
        raise Refused(f"{named} has no `BEGIN {kind.label}` line: {kind.cure}")
    if kind is not _KEY:
        try:  # The SDK would skip a CA that it cannot parse, and then blame the server.
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.load_verify_locations(cadata=pem.decode("ascii", "ignore"))
        except ssl.SSLError:
            raise Refused(f"{named} is damaged: get a new copy of it") from None
    return pem
