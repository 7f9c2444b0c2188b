"""Amazon Bedrock's Anthropic- and OpenAI-compatible APIs, with a bearer key or AWS credentials."""

from __future__ import annotations

import hashlib
import os
import re
from functools import lru_cache
from typing import Any

from msgspec import structs

from rabbet.models.clouds.renewal import Renewable
from rabbet.models.clouds.settings import checked, is_installed, missing_extra, setting
from rabbet.models.endpoint import Endpoint, read_environment
from rabbet.models.model import ModelError, ModelUnavailable
from rabbet.models.providers import Provider, WireName
from rabbet.models.secrets import remember

_APIS: tuple[tuple[str, WireName, str], ...] = (
    (r"claude", "anthropic", "/anthropic"),
    (r"openai\.(?!gpt-oss)", "responses", "/openai/v1"),
    (r"xai\.|google\.gemma-4", "chat", "/openai/v1"),
    (r"", "chat", "/v1"),
)
"""The wire and the path for a model are those of the first pattern that is found in its name."""

_SECRET_VARIABLES = ("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_SOURCE_VARIABLES = (
    *("AWS_ACCESS_KEY_ID", *_SECRET_VARIABLES, "AWS_PROFILE", "AWS_DEFAULT_PROFILE"),
    *("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"),
)
_SIGN_IN = "set AWS_BEARER_TOKEN_BEDROCK, or run `aws configure` or `aws sso login`"


def endpoint_for(provider: Provider, model: str) -> Endpoint:
    wire, path = next((wire, path) for name, wire, path in _APIS if re.search(name, model))
    sources = tuple(map(os.environ.get, _SOURCE_VARIABLES))
    region = setting("region", provider.region, "AWS_REGION", "AWS_DEFAULT_REGION")
    located = _located(provider, wire, path, region or _region_of_profile(sources))
    return _endpoint(located, sources, *read_environment(located))


@lru_cache(maxsize=8)
def _region_of_profile(_sources: tuple[str | None, ...]) -> str:
    """This reads only the config file. `_sources` is there so that the cache depends on it."""
    if not is_installed("botocore"):
        return ""
    from botocore.exceptions import BotoCoreError
    from botocore.session import Session

    try:
        region = Session().get_config_variable("region")
    except BotoCoreError as error:
        raise ModelUnavailable(
            f"bedrock cannot read its region ({error}): check AWS_PROFILE, or set AWS_REGION"
        ) from None
    return checked("region", region, "the AWS profile's region") if region else ""


@lru_cache(maxsize=256)
def _located(provider: Provider, wire: WireName, path: str, region: str) -> Provider:
    usual = f"https://bedrock-mantle.{region}.api.aws{path}" if region else ""
    is_claude = wire == "anthropic"
    variable = "ANTHROPIC_BEDROCK_MANTLE_BASE_URL" if is_claude else "AWS_BEDROCK_BASE_URL"
    return structs.replace(
        provider,
        wire=wire,
        base_url=provider.base_url or usual,
        base_url_variable="" if provider.base_url else variable,
        region=region,
    )


class BedrockEndpoint(Endpoint):
    key_headers = {}  # Claude takes a bearer key here too.

    def __init__(
        self, provider: Provider, sources: tuple[str | None, ...], url: str, key: str, *limits: Any
    ) -> None:
        if not url:
            raise _no_region()
        super().__init__(provider, url, key, *limits)
        self._credentials: _DefaultCredentials | None = None
        if provider.default_credentials and not self.has_key:
            if not is_installed("botocore"):
                raise missing_extra("bedrock", f"set {self.key_setting}")
            if not provider.region:
                raise _no_region()
            self._credentials = _default_credentials(sources, provider.region)
            self.key_setting = "your AWS credentials, and their access to Bedrock"

    async def authorized(
        self, url: str, headers: dict[str, str], payload: bytes
    ) -> tuple[str, dict[str, str]]:
        if not self._credentials:
            return url, headers
        credentials = await self._credentials.current(self.idle_timeout)
        from botocore.auth import SigV4Auth  # The renewal's thread has loaded these by now.
        from botocore.awsrequest import AWSRequest

        digest = {"x-amz-content-sha256": hashlib.sha256(payload).hexdigest()}
        request = AWSRequest("POST", url, headers | digest, payload)
        service = "bedrock" if re.search(r"[/.]bedrock-runtime", self.address) else "bedrock-mantle"
        SigV4Auth(credentials, service, self.provider.region).add_auth(request)
        return url, {name.lower(): value for name, value in request.headers.items()}


def _no_region() -> ModelUnavailable:
    return ModelUnavailable("bedrock needs a region: set AWS_REGION to one such as us-east-1")


class _DefaultCredentials(Renewable[Any]):
    def __init__(self, region: str) -> None:
        super().__init__()
        self._region = region
        self._found: Any = None

    def renew(self) -> Any:
        from botocore.session import Session

        # After a failure they are looked for anew, so that a new login reaches a running process.
        found, self._found = self._found, None
        if found is None:
            session = Session()
            session.set_config_variable("region", self._region)  # For assuming a role.
            if (found := session.get_credentials()) is None:
                raise ModelUnavailable(f"no AWS credentials were found: {_SIGN_IN}")
        frozen = found.get_frozen_credentials()
        for secret in (frozen.secret_key, frozen.token):
            remember(secret or "")
        self._found = found
        return frozen

    def is_fresh(self) -> bool:
        return not (hasattr(self._found, "refresh_needed") and self._found.refresh_needed())

    def explain(self, error: Exception) -> ModelError:
        failure = f"the AWS credentials cannot be renewed ({str(error)[:300]})"
        if {"ConnectionError", "HTTPClientError"} & {kind.__name__ for kind in type(error).mro()}:
            return ModelError(f"{failure}: check the network", "transient")
        return ModelError(f"{failure}: {_SIGN_IN}")


@lru_cache(maxsize=8)
def _default_credentials(_sources: tuple[str | None, ...], region: str) -> _DefaultCredentials:
    """All models share them. `_sources` is an argument only so that the cache depends on it."""
    for variable in _SECRET_VARIABLES:
        remember(os.environ.get(variable, "").strip())
    return _DefaultCredentials(region)


_endpoint = lru_cache(maxsize=256)(BedrockEndpoint)
