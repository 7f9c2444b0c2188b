"""Gemini and Claude on Google Cloud's Vertex AI, with Google's default credentials."""

from __future__ import annotations

import os
from functools import lru_cache
from typing import Any

from msgspec import structs

from rabbet.models.clouds.renewal import Renewable
from rabbet.models.clouds.settings import checked, is_installed, missing_extra, setting
from rabbet.models.endpoint import Endpoint, read_environment
from rabbet.models.model import ModelError, ModelUnavailable
from rabbet.models.providers import Provider
from rabbet.models.secrets import remember

PROJECT = "{project}"
"""Stands in a URL until the request is sent, since the credentials may name the project."""

_SCOPE = "https://www.googleapis.com/auth/cloud-platform"
_FILE_VARIABLE = "GOOGLE_APPLICATION_CREDENTIALS"
_SOURCE_VARIABLES = (_FILE_VARIABLE, "CLOUDSDK_CONFIG", "GOOGLE_CLOUD_QUOTA_PROJECT")
_SIGN_IN = f"run `gcloud auth application-default login`, or set {_FILE_VARIABLE} to a key file"
_NO_PROJECT = "vertex needs a project: set GOOGLE_CLOUD_PROJECT"


def endpoint_for(provider: Provider, model: str) -> Endpoint:
    is_claude = model.rpartition("/")[2].startswith("claude")
    regions = ["GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION"]
    projects = ["GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID"]
    if is_claude:  # Each vendor's own variable comes first for its models.
        regions, projects = regions[::-1], projects[::-1]
    if not (region := setting("region", provider.region, *regions)):
        raise ModelUnavailable(
            "vertex needs a region: set GOOGLE_CLOUD_LOCATION to `global`, or to one such as "
            "us-central1"
        )
    project = setting("project", provider.project, *projects)
    located = _located(provider, is_claude, region, project)
    sources = tuple(map(os.environ.get, _SOURCE_VARIABLES))
    return _endpoint(located, sources, *read_environment(located))


@lru_cache(maxsize=256)
def _located(provider: Provider, is_claude: bool, region: str, project: str) -> Provider:
    hosts = {"global": "aiplatform", "us": "aiplatform.us.rep", "eu": "aiplatform.eu.rep"}
    host = hosts.get(region, f"{region}-aiplatform")
    variable = "ANTHROPIC_VERTEX_BASE_URL" if is_claude else "GOOGLE_VERTEX_BASE_URL"
    return structs.replace(
        provider,
        wire="anthropic" if is_claude else "gemini",
        base_url=provider.base_url or f"https://{host}.googleapis.com",
        base_url_variable="" if provider.base_url else variable,
        region=region,
        project=project,
    )


class VertexEndpoint(Endpoint):
    def __init__(
        self, provider: Provider, sources: tuple[str | None, ...], url: str, key: str, *limits: Any
    ) -> None:
        super().__init__(provider, url, key, *limits)
        self._credentials: _DefaultCredentials | None = None
        if provider.default_credentials and not self.has_key:
            if not is_installed("google.auth", "requests"):
                raise missing_extra("vertex", "give it a `token`")
            self._credentials = _default_credentials(sources)
            self.key_setting = "your Google credentials, and their access to Vertex AI"
        elif not provider.project:
            raise ModelUnavailable(_NO_PROJECT)

    async def authorized(
        self, url: str, headers: dict[str, str], payload: bytes
    ) -> tuple[str, dict[str, str]]:
        project = self.provider.project
        if credentials := self._credentials:
            token = await credentials.current(self.idle_timeout)
            headers = headers | {"authorization": f"Bearer {token}"}
            # Google's SDK names the project that pays, and Anthropic's does not.
            if credentials.quota_project and self.provider.wire == "gemini":
                headers.setdefault("x-goog-user-project", credentials.quota_project)
            if not (project or credentials.project):
                raise ModelUnavailable(_NO_PROJECT)
            project = project or checked("project", credentials.project, "the credentials' project")
        return url.replace(PROJECT, project), headers


class _DefaultCredentials(Renewable[str]):
    _found: Any = None
    project = ""
    quota_project = ""

    def renew(self) -> str:
        import google.auth
        from google.auth.transport.requests import Request

        # They are looked for each time, so that a new login reaches a process that is running.
        found: Any
        found, project = google.auth.default(scopes=[_SCOPE])
        for secret in ("refresh_token", "client_secret"):
            remember(getattr(found, secret, None) or "")
        found.refresh(Request())
        remember(found.token)
        self._found, self.project = found, project or ""
        self.quota_project = found.quota_project_id or ""
        return str(found.token)

    def is_fresh(self) -> bool:
        return bool(self._found.valid)  # It turns false some minutes before the token expires.

    def explain(self, error: Exception) -> ModelError:
        if type(error).__name__ == "DefaultCredentialsError":
            why = f" ({error.args[0]})" if os.environ.get(_FILE_VARIABLE) else ""
            return ModelUnavailable(f"no Google credentials were found{why}: {_SIGN_IN}")
        why = str(error.args[0] if error.args else type(error).__name__)[:300]
        failure = f"the Google credentials cannot be renewed ({why})"
        if type(error).__name__ == "TransportError" or getattr(error, "retryable", False):
            return ModelError(f"{failure}: check the network", "transient")
        return ModelError(f"{failure}: {_SIGN_IN}")


@lru_cache(maxsize=8)
def _default_credentials(_sources: tuple[str | None, ...]) -> _DefaultCredentials:
    """All models share them. `_sources` is an argument only so that the cache depends on it."""
    return _DefaultCredentials()


_endpoint = lru_cache(maxsize=256)(VertexEndpoint)
