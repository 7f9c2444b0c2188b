"""Client certificates and a private CA, against a proxy that demands a certificate."""

import asyncio
import shutil
import subprocess

import pytest
from temporalio.service import TLSConfig

from rabbet import Refused
from rabbet.store import open_store
from rabbet.temporal import Temporal
from tests.support.needs import missing
from tests.support.temporal import Worker


@pytest.fixture(scope="module")
def pems(tmp_path_factory):
    """A folder with NAME.pem and NAME.key. `ca` signed `server` and `client` only."""
    if not shutil.which("openssl"):
        missing("openssl is not installed")
    folder = tmp_path_factory.mktemp("pems")

    def openssl(line):
        subprocess.run(["openssl", *line.split()], cwd=folder, check=True, capture_output=True)

    new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    signed = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE"
    for name, more in {
        "ca": "",
        "stranger": "",
        "client": signed,
        "server": f"{signed} -addext subjectAltName=DNS:temporal.test",
    }.items():
        openssl(f"{new} -subj /CN={name} -out {name}.pem -keyout {name}.key {more}")
    openssl("pkey -in client.key -aes256 -passout pass:word -out locked.key")
    for name, label in (("torn.pem", "CERTIFICATE"), ("torn.key", "PRIVATE KEY")):
        (folder / name).write_text(f"-----BEGIN {label}-----\nAAAA\n-----END {label}-----\n")
    return folder


@pytest.fixture
async def address(temporal_server, pems):
    files = (pems / name for name in ("server.pem", "server.key", "ca.pem"))
    async with temporal_server.behind_tls(*files) as address:
        yield address


GOOD = {
    "tls_cert": "client.pem",
    "tls_key": "client.key",
    "tls_ca": "ca.pem",
    "tls_server_name": "temporal.test",
}


async def test_a_worker_a_launch_and_later_commands_connect(project, address, pems, monkeypatch):
    project.flow("- { id: one, ask: One? }\n- { id: two, ask: Two? }\n- { id: last, ask: Last? }")
    own, key = shutil.copytree(pems, project.path / "pems"), (pems / "client.key").read_text()
    variables = {
        "TEMPORAL_TLS_CLIENT_CERT_PATH": str(pems / "client.pem"),
        "TEMPORAL_TLS_CLIENT_KEY_DATA": key,
        "TEMPORAL_TLS_SERVER_CA_CERT_PATH": str(pems / "ca.pem"),
        "TEMPORAL_TLS_SERVER_NAME": "temporal.test",
    }
    flags = "--tls-cert-path pems/client.pem --tls-key-path pems/client.key "
    flags += f"--tls-ca-path pems/ca.pem --tls-server-name temporal.test --temporal {address}"

    def commands():
        launch = "run", "main", "go", "--ask", "park", "--queue", "tls", *flags.split()
        run = project.json(*launch, status=3)["run"]
        project.json("answer", run, "a", status=3)  # The launch says where the files are.

        (own / "client.key").unlink()
        refusal = project.json("answer", run, "b", status=2)["error"]["message"]
        assert "client.key cannot be read" in refusal and "--tls-key-path" in refusal
        project.path = pems  # Paths start here, though the command moves to the run's folder.
        project.json("answer", run, "b", "--tls-key-path", "client.key", status=3)
        monkeypatch.setenv("TEMPORAL_TLS_CLIENT_KEY_PATH", "client.key")
        assert project.json("answer", run, "c")["output"] == "c"
        return project.rabbet("export", run).stdout

    with Worker(address, project.path, "--queue", "tls", **variables) as worker:
        journal = await asyncio.to_thread(commands)
        assert key.splitlines()[1] not in journal + worker.said


async def test_certificates_as_bytes_or_a_tls_config_are_not_stored(address, pems):
    cert, key, ca = ((pems / name).read_bytes() for name in ("client.pem", "client.key", "ca.pem"))
    config = TLSConfig(ca, "temporal.test", cert, key)
    as_bytes = GOOD | {"tls_cert": cert, "tls_key": key, "tls_ca": ca}
    for engine in (Temporal(address, **as_bytes), Temporal(address, tls=config)):
        await engine.connect(open_store())
        place = engine.place(on_this_host=False)
        assert place["tls"] == "yes" and "BEGIN" not in str(place)


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        ({"tls_cert": None, "tls_key": None}, "may want a client certificate.*--tls-cert-path"),
        ({"tls_cert": "stranger.pem", "tls_key": "stranger.key"}, "accepts this client cert"),
        ({"tls_ca": None}, "no trusted certificate.*--tls-ca-path"),
        ({"tls_ca": "stranger.pem"}, "no trusted certificate.*--tls-ca-path"),
        ({"tls_server_name": None}, "another name.*--tls-server-name"),
        ({"tls_key": "stranger.key"}, "is not the key of"),
        ({"tls_key": None}, "needs its client key.*--tls-key-path"),
        ({"tls_cert": None}, "needs its client certificate"),
        ({"tls_ca": "gone.pem"}, r"gone.pem cannot be read \(No such file.*--tls-ca-path"),
        ({"tls_cert": "client.key"}, "client.key has no `BEGIN CERTIFICATE`"),
        ({"tls_key": "locked.key"}, "has a passphrase"),
        ({"tls_key": "torn.key"}, "damaged"),
        ({"tls_cert": "torn.pem"}, "damaged"),
        ({"tls_ca": "torn.pem"}, "damaged"),
        ({"tls_key": "-----BEGIN PRIVATE KEY-----\nhush"}, "looks like a file's content"),
        ({"tls": False}, "with TLS turned off"),
    ],
)
async def test_each_mistake_has_its_cause_and_cure(address, pems, monkeypatch, changes, says):
    monkeypatch.chdir(pems)
    with pytest.raises(Refused, match=says) as refusal:
        await Temporal(address, **GOOD | changes).connect(open_store())
    assert "hush" not in str(refusal.value) and "\n" not in str(refusal.value)


def test_the_environment_turns_tls_on_unless_it_is_turned_off(pems, monkeypatch):
    monkeypatch.setenv("TEMPORAL_TLS_SERVER_CA_CERT_PATH", str(pems / "ca.pem"))
    assert Temporal("localhost:7233").tls and not Temporal("localhost:7233", tls=False).tls
    monkeypatch.setenv("TEMPORAL_TLS", "false")
    assert "tls_ca" not in Temporal("localhost:7233").place(on_this_host=False)
    monkeypatch.setenv("TEMPORAL_TLS_SERVER_CA_CERT_DATA", "text")
    with pytest.raises(Refused, match="both set"):
        Temporal("localhost:7233", tls=True)
