"""How requests for Claude and Gemini differ on Vertex AI."""

from urllib.parse import quote

from rabbet.models.clouds.vertex import PROJECT
from rabbet.models.endpoint import Endpoint
from rabbet.models.model import Request
from rabbet.models.search import WebSearch
from rabbet.models.wires.anthropic import API_VERSION, AnthropicWire
from rabbet.models.wires.gemini import GeminiWire
from rabbet.models.wires.history import AssistantTurn, UserTurn
from rabbet.models.wires.reader import Json


class VertexAnthropicWire(AnthropicWire):
    def __init__(self, endpoint: Endpoint, model: str) -> None:
        super().__init__(endpoint, model)
        self.path = f"/v1/{_resource(endpoint, 'anthropic', model)}:streamRawPredict"

    def headers(self, given: dict[str, str]) -> dict[str, str]:
        headers = super().headers(given)
        return {name: value for name, value in headers.items() if name != "anthropic-version"}

    def fields(self, request: Request) -> Json:
        fields = super().fields(request)
        del fields["model"]
        return fields | {"anthropic_version": API_VERSION}


class VertexGeminiWire(GeminiWire):
    """Before Gemini 3, Vertex refuses ids on calls. So it gets back only those that it made."""

    def __init__(self, endpoint: Endpoint, model: str) -> None:
        super().__init__(endpoint, model)
        self.path = f"/v1beta1/{_resource(endpoint, 'google', model)}:streamGenerateContent?alt=sse"

    def search_options(self) -> tuple[str, ...]:
        return ("blocked_domains",)

    def _search(self, search: WebSearch) -> tuple[Json, Json]:
        return {"excludeDomains": search.blocked_domains} if search.blocked_domains else {}, {}

    def prompt(self, prompt: UserTurn) -> list[Json]:
        contents = super().prompt(prompt)
        return contents if prompt.after and prompt.after.native else _without_ids(contents)

    def answer(self, answer: AssistantTurn) -> list[Json]:
        contents = super().answer(answer)
        return contents if answer.native else _without_ids(contents)


def _without_ids(contents: list[Json]) -> list[Json]:
    for content in contents:
        for part in content["parts"]:
            (part.get("functionCall") or part.get("functionResponse") or {}).pop("id", None)
    return contents


def _resource(endpoint: Endpoint, publisher: str, model: str) -> str:
    """A model's full name on Vertex. A tuned model is named in full, or as `endpoints/ID`."""
    name = quote(model, safe="/@:")
    if name.startswith("projects/"):
        return name
    if not name.startswith(("publishers/", "models/", "endpoints/")):
        named, _, name = name.rpartition("/")
        name = f"publishers/{named or publisher}/models/{name}"
    return f"projects/{PROJECT}/locations/{endpoint.provider.region}/{name}"
