"""The embedded model, which sends Chat Completions requests to a local llama.cpp process.

Tool calls are generated as JSON text that a grammar constrains; see `prompting`.
"""

import secrets
from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import cache

from msgspec.structs import replace

from rabbet.models.embedded.notices import Listening
from rabbet.models.embedded.prompting import (
    answer_so_far,
    as_plain_chat,
    call_so_far,
    repeats_last_call,
)
from rabbet.models.embedded.server import require_extra, serve
from rabbet.models.embedded.source import locate
from rabbet.models.endpoint import Endpoint, find_endpoint
from rabbet.models.messages import Call
from rabbet.models.model import (
    Arguments,
    Delta,
    Reasoning,
    Reply,
    Request,
    Reset,
    Text,
    cannot_search,
)
from rabbet.models.providers import Provider

_IDLE_TIMEOUT = 24 * 3600.0
"""On a CPU, a reply can take minutes to start. A dead server is noticed by its closed socket."""


class EmbeddedModel:
    """A model that runs on this machine. Nothing is downloaded or loaded until it is first used.

    Args:
        name: `OWNER/REPO` or `OWNER/REPO:QUANTISATION` on Hugging Face, or a file as `PATH.gguf`.
        reasoning: A reasoning level, which takes the place of any agent's.
    """

    def __init__(self, name: str, *, reasoning: str | None = None) -> None:
        require_extra()
        self._source = locate(name)
        self._short_name = name
        self._reasoning = reasoning
        self.name = f"local/{name}"

    def __repr__(self) -> str:
        return f"<Model {self.name}>"

    async def prepare(self) -> None:
        """Download, convert and load the model now, so that the first request need not wait."""
        await serve(self._source, "chat")

    async def stream(self, request: Request) -> AsyncGenerator[Delta, None]:
        """Yield the reply's pieces as they are written, and then the whole `Reply`.

        Args:
            request: The conversation, the tools and the settings. Images and PDFs are refused.
        """
        from rabbet.models.remote import RemoteModel

        if request.web_search:
            raise cannot_search(f"{self.name} has no web search")
        if self._reasoning:
            request = request.replace(settings=replace(request.settings, reasoning=self._reasoning))
        model = RemoteModel(endpoint_of(await serve(self._source, "chat")), self._short_name)
        without: str | None = None
        while True:
            written, said, shown, repeated = "", "", 0, None
            async with aclosing(model.stream(as_plain_chat(request, without))) as deltas:
                async for delta in deltas:
                    if not request.tools or isinstance(delta, Reasoning):
                        yield delta
                    elif isinstance(delta, Text):
                        written += delta.text
                        if request.partial and (call := call_so_far(written, request)):
                            if more := call[1][shown:]:
                                shown += len(more)
                                yield Arguments(0, call[0], more)
                        elif not request.must_call and (
                            more := answer_so_far(written)[len(said) :]
                        ):
                            said += more
                            yield Text(more)
                    elif isinstance(delta, Reply):
                        reply = _unwrapped(delta, request, said)
                        if not without and repeats_last_call(request, reply.message):
                            repeated = reply.message.calls[0].name
                            yield Reset(f"the model repeated its call of {repeated}", reply.usage)
                        else:
                            yield reply
            if not (without := repeated):
                return


def _unwrapped(reply: Reply, request: Request, said: str) -> Reply:
    call = call_so_far(reply.message.text, request)
    if call is None:
        return replace(reply, message=replace(reply.message, text=said, calls=()))
    message = replace(reply.message, text="", calls=(Call(f"call_{secrets.token_hex(8)}", *call),))
    is_cut = reply.finish_reason == "length"
    return Reply(message, reply.usage, "length" if is_cut else "tool_calls")


@cache
def endpoint_of(server: Listening) -> Endpoint:
    return find_endpoint(
        Provider(
            "local", "chat", f"{server.url}/v1", api_key=server.key, idle_timeout=_IDLE_TIMEOUT
        )
    )
