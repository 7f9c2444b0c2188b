"""A model server on loopback, on a thread of its own so that it serves subprocesses too.

    with ModelServer([calls(("add", {"a": 1, "b": 2})), "Three."]) as server:
        server.use(monkeypatch)         # or env={**os.environ, **server.env}
        ...
        server.requests[1]["messages"]  # the bodies that came, in order

The script is a list of replies, or one function (sync or async) of the request's body. A reply is
a string, what a helper below returns, or such a function. It speaks Chat Completions; `raw` and
`events` serve any other wire, at any path. Like a real server, it refuses a malformed history.
"""

import asyncio
import inspect
import itertools
import json
import re
import socket
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace

from aiohttp import web

KEY = "sk-test-0123456789abcdef"
USAGE = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
EVENT_STREAM = "text/event-stream"

_call_ids = itertools.count(1)


@dataclass(frozen=True)
class Response:
    pieces: object
    """An iterable of bytes, each written by itself, and of events to wait for."""
    status: int = 200
    content_type: str = EVENT_STREAM
    headers: dict = field(default_factory=dict)
    delay: float = 0
    gap: float | None = None
    ending: str = "end"


HANG_UP = Response([])
"""A closed socket, before any byte of a reply."""


def chunk(delta=None, finish=None, **fields):
    """One Chat Completions chunk, for `events`."""
    return {"choices": [{"index": 0, "delta": delta or {}, "finish_reason": finish}], **fields}


def events(*items):
    """An event stream. Each item is one event's data: a string as it is, anything else as JSON."""
    texts = [item if isinstance(item, str) else json.dumps(item) for item in items]
    return Response([f"data: {item}\n\n".encode(errors="surrogatepass") for item in texts])


def text(content, *, finish="stop", usage=USAGE):
    """Text, streamed a word at a time."""
    return calls(text=content, finish=finish, usage=usage)


def calls(*made, text="", finish="tool_calls", usage=USAGE):
    """One reply with calls, each `(name, arguments)`. A string for arguments goes as it is."""
    chunks = [chunk({"content": word}) for word in re.findall(r"\S+\s*|\s+", text)]
    for index, (name, arguments) in enumerate(made):
        written = arguments if isinstance(arguments, str) else json.dumps(arguments)
        function = {"name": name, "arguments": written}
        entry = {"index": index, "id": f"call_{next(_call_ids)}", "type": "function"}
        chunks.append(chunk({"tool_calls": [{**entry, "function": function}]}))
    counts = [{"choices": [], "usage": usage}] if usage else []
    return events(chunk({"role": "assistant"}), *chunks, chunk(finish=finish), *counts, "[DONE]")


def call(name, /, **arguments):
    return calls((name, arguments))


def submit(value):
    return calls(("submit", value if isinstance(value, dict) else {"value": value}))


def raw(body, status=200, content_type="application/json", headers=None):
    """Any body: bytes or a string as they are, anything else as JSON."""
    body = body if isinstance(body, str | bytes) else json.dumps(body)
    data = body.encode() if isinstance(body, str) else body
    return Response([data], status, content_type, headers or {})


def error(status, message="It failed.", headers=None, **fields):
    """An error in OpenAI's shape. Unless `headers` are given, it may be retried at once."""
    headers = {"retry-after-ms": "0"} if headers is None else headers
    return raw({"error": {"message": message, **fields}}, status, headers=headers)


def delayed(seconds, reply):
    return replace(_response(reply), delay=seconds)


def dropped(after=""):
    """Some text, then a closed socket."""
    return replace(events(*([chunk({"content": after})] if after else [])), gap=0.02, ending="drop")


def silent(after=""):
    """Some text, then nothing for ever."""
    return replace(events(*([chunk({"content": after})] if after else [])), ending="hang")


def paused(before, until, after):
    """Some text, and the rest once the `threading.Event` is set."""
    return replace(
        text(after), pieces=[*events(chunk({"content": before})).pieces, until, *text(after).pieces]
    )


def bytewise(reply):
    data = b"".join(_response(reply).pieces)
    return replace(_response(reply), pieces=[data[i : i + 1] for i in range(len(data))], gap=0)


@contextmanager
def closed_port():
    """The URL of a server that is down. The port is held, so that nothing else can take it."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}/v1"


def _response(reply):
    return text(reply) if isinstance(reply, str) else reply


def history_fault(messages):
    """Why a strict Chat Completions server would refuse these messages, or None."""
    waiting, seen = [], set()
    for message in messages:
        if message["role"] == "tool":
            if message["tool_call_id"] not in waiting:
                return f"the result {message['tool_call_id']} answers no call"
            waiting.remove(message["tool_call_id"])
            continue
        if waiting:
            break
        if not message.get("content") and not message.get("tool_calls"):
            return f"an empty {message['role']} message"
        for entry in message.get("tool_calls", ()):
            if not entry["id"] or entry["id"] in seen or not entry["function"]["name"]:
                return f"the call {entry['id']!r} has no name, or no id of its own"
            with suppress(ValueError):
                if isinstance(json.loads(entry["function"]["arguments"]), dict):
                    waiting.append(entry["id"])
                    seen.add(entry["id"])
                    continue
            return f"the arguments of {entry['id']} are not a JSON object"
    return f"the call {waiting[0]} has no result" if waiting else None


class ModelServer:
    def __init__(self, script, *, tls=None):
        self._script = itertools.repeat(script) if callable(script) else iter(script)
        self._tls = tls
        self.requests = []
        self.payloads = []
        self.headers = []
        self.paths = []
        self.peers = []

    @property
    def url(self):
        return f"{self.origin}/v1"

    @property
    def env(self):
        return {
            "OPENAI_BASE_URL": self.url,
            "OPENAI_API_KEY": KEY,
            "RABBET_MODEL": "openai-chat/test",
        }

    def use(self, monkeypatch):
        for name, value in self.env.items():
            monkeypatch.setenv(name, value)
        return self

    def __enter__(self):
        listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
        self.origin = f"{'https' if self._tls else 'http'}://127.0.0.1:{listener.getsockname()[1]}"
        self._ready = threading.Event()
        self._thread = threading.Thread(
            target=lambda: asyncio.run(self._serve(listener)), daemon=True
        )
        self._thread.start()
        self._ready.wait()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    async def _serve(self, listener):
        self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        server = web.Server(self._handle, handler_cancellation=True, access_log=None)
        runner = web.ServerRunner(server, shutdown_timeout=0.01)
        await runner.setup()
        await web.SockSite(runner, listener, backlog=4096, ssl_context=self._tls).start()
        self._ready.set()
        await self._stop.wait()
        await runner.cleanup()

    async def _handle(self, request):
        body = json.loads(payload := await request.content.read())
        self.payloads.append(payload)
        self.headers.append(request.headers)
        self.paths.append(request.raw_path)
        self.peers.append(request.transport.get_extra_info("peername"))
        self.requests.append(body)
        is_chat = request.path.endswith("/chat/completions")
        fault = history_fault(body["messages"]) if is_chat else None
        reply = error(400, f"Invalid history: {fault}") if fault else await self._next(body)
        await asyncio.sleep(reply.delay)
        if reply is HANG_UP:
            request.transport.abort()
        headers = {"Content-Type": reply.content_type, **reply.headers}
        response = web.StreamResponse(status=reply.status, headers=headers)
        with suppress(ConnectionError):
            await response.prepare(request)
            for piece in reply.pieces:
                while isinstance(piece, threading.Event) and not piece.is_set():
                    await asyncio.sleep(0.005)
                if isinstance(piece, bytes):
                    await response.write(piece)
                if reply.gap is not None:
                    await asyncio.sleep(reply.gap)
            if reply.ending == "hang":
                await self._stop.wait()
            if reply.ending == "drop" and request.transport:
                request.transport.close()
        return response

    async def _next(self, body):
        reply = next(self._script, None)
        if reply is None:
            return error(400, f"The script has no reply left for request {len(self.requests)}.")
        reply = reply(body) if callable(reply) else reply
        return _response(await reply if inspect.isawaitable(reply) else reply)
