"""Measures `rabbet serve` beside Pydantic AI's Vercel adapter on FastAPI. It needs Linux.

Each server is a process of its own, and this one plays the pages and checks every answer.
"""

import argparse
import asyncio
import json
import os
import subprocess
import sys
import tempfile
import uuid
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import aiohttp
from peers import allow_open_files, clean_environment, model_server
from report import machine, table, with_range
from workloads import NO_TELEMETRY, expect

HERE = Path(__file__).parent / "chat_servers"
TOKEN = "benchmark-token"
AGENTS = [f"{HERE / 'with_rabbet.py'}:{name}" for name in ("burst", "paced", "slow")]
COMMANDS = {
    "rabbet": ["-m", "rabbet", "serve", *AGENTS, "--port", "0"],
    "pydantic-ai": [str(HERE / "with_pydantic_ai.py")],
}
CASES = {
    "50 words, 5 ms apart; 10 chats at once": ("paced", 10),
    "50 words at once; 10 chats at once": ("burst", 10),
    "50 words at once; one chat at a time": ("burst", 1),
}
TURNS_IN_A_CHAT = 5


class Server(NamedTuple):
    url: str
    pid: int

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def peak_mib(self) -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1024


@contextmanager
def server(name: str, model_url: str) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as folder:
        settings = {"OPENAI_BASE_URL": model_url, "OPENAI_API_KEY": "unused", **NO_TELEMETRY}
        settings |= {"RABBET_SERVE_TOKEN": TOKEN, "RABBET_STORE": f"{folder}/runs.db"}
        command, env = [sys.executable, *COMMANDS[name]], clean_environment() | settings
        with subprocess.Popen(command, cwd=folder, env=env, stdout=subprocess.PIPE) as process:
            try:
                assert process.stdout is not None
                yield Server(process.stdout.readline().decode().strip(), process.pid)
            finally:
                process.kill()


def message(role: str, text: str) -> dict[str, Any]:
    return {"id": uuid.uuid4().hex, "role": role, "parts": [{"type": "text", "text": text}]}


def words(count: int) -> str:
    return "".join(f"w{index} " for index in range(count))


def pages() -> aiohttp.ClientSession:
    headers, connector = {"Authorization": f"Bearer {TOKEN}"}, aiohttp.TCPConnector(limit=0)
    return aiohttp.ClientSession(connector=connector, headers=headers, raise_for_status=True)


async def deltas(
    session: aiohttp.ClientSession, url: str, chat: str, messages: list[dict[str, Any]]
) -> AsyncIterator[str]:
    body, last = {"id": chat, "trigger": "submit-message", "messages": messages}, None
    async with session.post(url, json=body) as response:
        async for line in response.content:
            if line.startswith(b"data: {"):
                event = json.loads(line[6:])
                if (last := event["type"]) == "text-delta":
                    yield event["delta"]
    expect(last, "finish")


async def cpu_ms_per_turn(served: Server, agent: str, at_once: int, chats: int) -> float:
    async def chat() -> None:
        id, history = uuid.uuid4().hex, []
        async with places:
            for _ in range(TURNS_IN_A_CHAT):
                history.append(message("user", "Go on."))
                pieces = deltas(session, f"{served.url}/vercel/{agent}", id, history)
                expect(text := "".join([piece async for piece in pieces]), words(50))
                history.append(message("assistant", text))

    places = asyncio.Semaphore(at_once)
    async with pages() as session:
        await chat()
        before = served.cpu_seconds()
        await asyncio.gather(*(chat() for _ in range(chats)))
    return (served.cpu_seconds() - before) * 1000 / (chats * TURNS_IN_A_CHAT)


async def hold_streams(served: Server, count: int) -> tuple[int, int]:
    """The most streams that were in mid-reply at once, and the errors."""
    speaking = most = 0

    async def listen(chat: int) -> None:
        nonlocal speaking, most
        text, url = "", f"{served.url}/vercel/slow"
        async for piece in deltas(session, url, str(chat), [message("user", "Go.")]):
            speaking += not text
            text, most = text + piece, max(most, speaking)
        speaking -= 1
        expect(text, words(20))

    async with pages() as session:
        errors = await asyncio.gather(*map(listen, range(count)), return_exceptions=True)
    return most, sum(error is not None for error in errors)


def cpu_table(model_url: str, names: list[str], rounds: int, chats: int) -> str:
    rows = []
    with ExitStack() as stack:
        servers = {name: stack.enter_context(server(name, model_url)) for name in names}
        for case, (agent, at_once) in CASES.items():
            taken: dict[str, list[float]] = {name: [] for name in names}
            for _ in range(rounds):
                for name, served in servers.items():
                    taken[name].append(asyncio.run(cpu_ms_per_turn(served, agent, at_once, chats)))
            ratios = (
                [own / peer for own, peer in zip(*taken.values(), strict=True)] if names[1:] else []
            )
            rows.append(
                [case, *map(with_range, taken.values()), with_range(ratios) if ratios else "–"]
            )
    return table(["CPU a chat turn, ms", *names, "Ratio"], rows)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--chats", type=int, default=20, help="of five turns each, in a round")
    parser.add_argument("--streams", type=int, default=2000, help="held open at once, for 30 s")
    parser.add_argument("--alone", action="store_true", help="leave out Pydantic AI")
    arguments, errors = parser.parse_args(), 0
    allow_open_files(arguments.streams * 3 + 1024)
    with model_server() as model_url:
        if arguments.rounds:
            names = ["rabbet"] if arguments.alone else list(COMMANDS)
            print(cpu_table(model_url, names, arguments.rounds, arguments.chats), end="\n\n")
        if arguments.streams:
            with server("rabbet", model_url) as served:
                most, errors = asyncio.run(hold_streams(served, arguments.streams))
                peak = served.peak_mib()
            print(f"{most:,} streams at once, {errors} errors, and {peak:.0f} MiB at the peak.")
    print(machine())
    return int(errors > 0)


if __name__ == "__main__":
    sys.exit(main())
