"""The limit: only the HTTP, JSON, validation and commits that no runtime can skip."""

import asyncio
import sqlite3
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, closing, contextmanager
from pathlib import Path
from typing import Any

import aiohttp
import msgspec

from . import API_KEY, MAX_MODEL_CALLS, PROMPT, Durable, Flows, TextRun, TypedRun, add, increment


class AddArguments(msgspec.Struct):
    a: int
    b: int


class Answer(msgspec.Struct):
    total: int
    note: str


class Function(msgspec.Struct):
    name: str
    arguments: str


class ToolCall(msgspec.Struct):
    id: str
    type: str
    function: Function


class Message(msgspec.Struct, omit_defaults=True):
    role: str | None = None
    content: str | None = None
    tool_calls: list[ToolCall] = []
    tool_call_id: str | None = None


class Usage(msgspec.Struct):
    prompt_tokens: int
    completion_tokens: int


class Choice(msgspec.Struct):
    message: Message


class Completion(msgspec.Struct):
    choices: list[Choice]
    usage: Usage


class ChunkChoice(msgspec.Struct):
    delta: Message


class Chunk(msgspec.Struct):
    choices: list[ChunkChoice]
    usage: Usage | None = None


def tool(name: str, arguments: type) -> dict[str, Any]:
    schema = msgspec.json.schema(arguments)["$defs"][arguments.__name__]
    return {"type": "function", "function": {"name": name, "parameters": schema}}


TOOLS = [tool("add", AddArguments), tool("submit", Answer)]
encode = msgspec.json.encode
decode = msgspec.json.decode


def open_client() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=1000),
        headers={"Authorization": f"Bearer {API_KEY}", "Content-Type": "application/json"},
        raise_for_status=True,
    )


@asynccontextmanager
async def typed_agent(
    base_url: str, model: str, record: Callable[[Message], None] | None = None
) -> AsyncIterator[TypedRun]:
    async def run() -> int:
        history = [Message("user", PROMPT)]
        for _ in range(MAX_MODEL_CALLS):
            if record:
                record(history[-1])
            body = encode({"model": model, "messages": history, "tools": TOOLS})
            async with client.post(f"{base_url}/chat/completions", data=body) as response:
                message = decode(await response.read(), type=Completion).choices[0].message
            history.append(message)
            if record:
                record(message)
            for call in message.tool_calls:
                if call.function.name == "submit":
                    return decode(call.function.arguments, type=Answer).total
                arguments = decode(call.function.arguments, type=AddArguments)
                result = await add(arguments.a, arguments.b)
                history.append(Message("tool", str(result), tool_call_id=call.id))
        raise RuntimeError("the model never submitted an answer")

    async with open_client() as client:
        yield run


@asynccontextmanager
async def text_stream(base_url: str, model: str) -> AsyncIterator[TextRun]:
    async def run() -> AsyncIterator[str]:
        body = encode({"model": model, "messages": [Message("user", PROMPT)], "stream": True})
        async with client.post(f"{base_url}/chat/completions", data=body) as response:
            unfinished = b""
            async for received in response.content.iter_any():
                *lines, unfinished = (unfinished + received).split(b"\n")
                for line in lines:
                    if line.startswith(b"data: {"):
                        for choice in decode(line[6:], type=Chunk).choices:
                            if choice.delta.content:
                                yield choice.delta.content

    async with open_client() as client:
        yield run


class Journal:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        connection.execute("PRAGMA journal_mode=WAL")
        connection.execute("PRAGMA synchronous=FULL")
        connection.execute("CREATE TABLE journal (seq INTEGER PRIMARY KEY, result BLOB)")
        [self.synchronous] = connection.execute("PRAGMA synchronous").fetchone()

    def record(self, *results: object) -> None:
        """One commit, however many results."""
        with self._connection:
            rows = [(encode(result),) for result in results]
            self._connection.executemany("INSERT INTO journal (result) VALUES (?)", rows)

    async def loop(self, steps: int) -> int:
        count = 0
        while count < steps:
            self.record(result := await increment(count))
            count = result["count"]
        return count

    async def fan_out(self, items: int) -> int:
        async def identity(item: int) -> int:
            return item

        results = await asyncio.gather(*map(identity, range(items)))
        self.record(*results)
        return sum(results)


@contextmanager
def open_journal(database: Path) -> Iterator[Journal]:
    with closing(sqlite3.connect(database)) as connection:
        yield Journal(connection)


@asynccontextmanager
async def durable_flows(database: Path) -> AsyncIterator[Flows]:
    with open_journal(database) as journal:
        yield Flows(journal.loop, journal.loop, journal.fan_out, journal.synchronous)


@asynccontextmanager
async def durable_agent(base_url: str, model: str, database: Path) -> AsyncIterator[Durable]:
    with open_journal(database) as journal:
        async with typed_agent(base_url, model, journal.record) as run:
            yield Durable(run, journal.synchronous)


@asynccontextmanager
async def durable_workflow(database: Path) -> AsyncIterator[Durable]:
    with open_journal(database) as journal:
        yield Durable(journal.loop, journal.synchronous)
