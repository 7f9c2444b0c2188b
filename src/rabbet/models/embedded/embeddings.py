"""Local sentence embeddings, which use llama.cpp too and so need no further dependency."""

from collections.abc import Sequence
from typing import Any

from rabbet.models.codec import decode, encode
from rabbet.models.embedded.model import endpoint_of
from rabbet.models.embedded.server import require_extra, serve
from rabbet.models.embedded.source import locate
from rabbet.models.endpoint import Endpoint
from rabbet.models.model import ModelError

MOST_TOKENS = 512
"""The longest input that a BERT model takes."""


async def embed_locally(repo: str, texts: Sequence[str]) -> list[list[float]]:
    """Return a unit vector for each text, in order. Raises `ModelError`.

    Args:
        repo: The model, as `OWNER/REPO` on Hugging Face or as `PATH.gguf`.
        texts: The texts. Only the first 512 tokens of each are read.
    """
    require_extra()
    endpoint = endpoint_of(await serve(locate(repo), "embedding"))
    try:
        return [await _embed(endpoint, text) for text in texts]
    except ModelError as error:
        from rabbet.models.errors import explained

        raise explained(error, f"local/{repo}", endpoint) from None


async def _embed(endpoint: Endpoint, text: str) -> list[float]:
    split = await _ask(endpoint, "/tokenize", content=text, add_special=True, parse_special=False)
    *tokens, closing = split["tokens"]
    reply = await _ask(endpoint, "/v1/embeddings", input=[*tokens[: MOST_TOKENS - 1], closing])
    return list(reply["data"][0]["embedding"])


async def _ask(endpoint: Endpoint, path: str, **request: Any) -> Any:
    from rabbet.models.pool import current_pool
    from rabbet.models.transport import post

    url, headers = endpoint.address.removesuffix("/v1") + path, await endpoint.headers()
    pool = await current_pool()
    async with pool.place(endpoint) as place, place.turn():
        body = await post(pool, endpoint, url, headers, encode(request))
        try:
            return decode(await body.read_rest())
        finally:
            body.close()
