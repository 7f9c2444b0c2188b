import os
from contextlib import ExitStack

import pytest

from rabbet.events import observers
from tests.support.project import Project
from tests.support.server import ModelServer
from tests.support.speed import (  # noqa: F401
    pytest_collection_finish,
    pytest_collection_modifyitems,
)

# Google's and Amazon's libraries ask a metadata address when they find no credentials. No test may.
# This is set before any test is collected, since google-auth reads its switch when it is imported.
NO_METADATA = {"NO_GCE_CHECK": "true", "AWS_EC2_METADATA_DISABLED": "true"}
os.environ.update(NO_METADATA)
CLOUD_SETTINGS = ("AWS_", "GOOGLE_", "GCLOUD_", "CLOUD_ML_", "ANTHROPIC_VERTEX_", "ANTHROPIC_AWS_")
CLOUD_FILES = ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG", "CLOUDSDK_CONFIG")


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path_factory):
    """Keep the developer's keys, store, roots and git settings out of every test."""
    for name in list(os.environ):
        is_ours = name.startswith(("RABBET_", "TEMPORAL_TLS", *CLOUD_SETTINGS))
        if (is_ours or name.endswith(("_API_KEY", "_BASE_URL"))) and name not in NO_METADATA:
            monkeypatch.delenv(name)
    monkeypatch.setenv("no_proxy", "127.0.0.1")  # A proxy stays set, for the test model's download.
    home = tmp_path_factory.mktemp("user")
    for name in CLOUD_FILES:
        monkeypatch.setenv(name, str(home / name.lower()))
    monkeypatch.setenv("RABBET_STORE", str(home / "runs.db"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home / "config"))
    monkeypatch.setenv("XDG_DATA_HOME", str(home / "data"))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(home / "gitconfig"))
    (home / "gitconfig").write_text("[user]\nname = Test\nemail = test@example.invalid\n")
    yield
    observers.reset()


@pytest.fixture
def serve(monkeypatch):
    """Start a model server with a script, and make it the default model."""
    with ExitStack() as stack:
        yield lambda script: stack.enter_context(ModelServer(script)).use(monkeypatch)


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A user's project, as the working directory."""
    made = Project(tmp_path / "my project")
    monkeypatch.chdir(made.path)
    return made
