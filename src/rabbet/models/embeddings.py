"""Getting embedding vectors for texts, from a provider or from a local model."""

import asyncio
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import quote

import msgspec

from rabbet.events import Tokens
from rabbet.models.codec import decode, encode
from rabbet.models.endpoint import Endpoint, find_endpoint
from rabbet.models.model import ModelError, ModelUnavailable, Usage
from rabbet.models.providers import find_provider
from rabbet.models.recovery import Attempts

BATCH = 100
"""The number of texts in one request. It is the most that Gemini takes."""
BATCH_BYTES = 300_000
"""The most UTF-8 in one request. OpenAI takes so many tokens, and a token is a byte or more."""


async def embed(model_name: str, texts: Sequence[str]) -> tuple[list[list[float]], Usage]:
    """Return one vector for each text, in order, and the usage. Raises `ModelError`.

    Args:
        model_name: The embedding model, as `provider/name`.
        texts: The texts. Any number may be given, since they are sent in batches.
    """
    if (name := model_name.removeprefix("local/")) != model_name:
        from rabbet.models.embedded import embed_locally

        return await embed_locally(name, texts), Usage("local", name)
    provider, name = find_provider(model_name)
    if provider.wire == "anthropic":
        raise ModelUnavailable(
            f"{model_name} gives no embeddings: name a model such as openai/text-embedding-3-small"
        )
    endpoint = find_endpoint(provider)
    vectors: list[list[float]] = []
    counts = []
    waiting = list(_batches(texts))[::-1]
    while waiting:
        batch = waiting.pop()
        if answer := await _retried(endpoint, name, batch):
            vectors += answer[0]
            counts.append(answer[1])
        else:
            waiting += [batch[len(batch) // 2 :], batch[: len(batch) // 2]]
    total = Tokens(prompt=sum(filter(None, counts)))
    return vectors, Usage(provider.name, name, total, counted=None not in counts)


def _batches(texts: Sequence[str]) -> Iterator[list[str]]:
    batch: list[str] = []
    total = 0
    for text in texts:
        size = len(encode(text))
        if batch and (len(batch) == BATCH or total + size > BATCH_BYTES):
            yield batch
            batch, total = [], 0
        batch.append(text)
        total += size
    if batch:
        yield batch


async def _retried(
    endpoint: Endpoint, name: str, texts: Sequence[str]
) -> tuple[list[list[float]], int | None] | None:
    """The vectors and the count of tokens, or None if the server wants fewer texts at once."""
    from rabbet.models.errors import ServerError, explained

    attempts = Attempts(endpoint.retries, endpoint.provider.backoff)
    while True:
        try:
            return _read(await _ask(endpoint, name, texts), len(texts))
        except ModelError as error:
            if len(texts) > 1 and isinstance(error, ServerError) and error.is_batch_too_large():
                return None
            if (wait := attempts.wait_after(error)) is None:
                raise explained(error, f"{endpoint.provider.name}/{name}", endpoint) from None
        await asyncio.sleep(wait)


async def _ask(endpoint: Endpoint, name: str, texts: Sequence[str]) -> bytes:
    from rabbet.models.pace import tokens_in
    from rabbet.models.pool import current_pool
    from rabbet.models.transport import post

    request: dict[str, Any] = {"model": name, "input": list(texts), "encoding_format": "float"}
    path = "/embeddings"
    if endpoint.provider.wire == "gemini":
        model = f"models/{name.removeprefix('models/')}"
        path = f"/v1beta/{quote(model)}:batchEmbedContents"
        request = {
            "requests": [{"model": model, "content": {"parts": [{"text": t}]}} for t in texts]
        }
    pool, payload = await current_pool(), encode(request)
    tokens = tokens_in(payload) if endpoint.tokens_per_minute else 0
    async with pool.place(endpoint, name) as place, place.turn(tokens):
        headers = await endpoint.headers()
        body = await post(pool, endpoint, endpoint.url(path), headers, payload)
        try:
            return await body.read_rest()
        finally:
            body.close()


def _read(data: bytes, expected: int) -> tuple[list[list[float]], int | None]:
    from rabbet.models.errors import ServerError
    from rabbet.models.wires.reader import read_count

    try:
        reply = decode(data)
        if reply.get("error"):
            raise ServerError(reply)
        if "embeddings" in reply:
            found = [item["values"] for item in reply["embeddings"]]
        else:
            ordered = sorted(reply["data"], key=lambda item: item.get("index") or 0)
            found = [item["embedding"] for item in ordered]
        vectors = msgspec.convert(found, list[list[float]])
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        raise ModelError("the reply holds no embeddings", "transient") from None
    if len(vectors) != expected:
        raise ModelError(f"the reply holds {len(vectors)} embeddings for {expected} texts")
    tokens = read_count(reply, "usage", "prompt_tokens")
    return vectors, read_count(
        reply, "usageMetadata", "promptTokenCount"
    ) if tokens is None else tokens
