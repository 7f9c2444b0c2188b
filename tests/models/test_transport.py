"""The HTTP exchange itself, against servers that write their bytes by hand."""

import asyncio
import gzip
import json
import re
from contextlib import asynccontextmanager, closing, suppress

import aiohttp
import pytest

from rabbet import Agent, AgentError
from rabbet.models import endpoint_model
from tests.support.server import ModelServer, closed_port, delayed, error, raw


def answer(text):
    return json.dumps({"choices": [{"message": {"content": text}}]}).encode()


def sized(body, status=b"200 OK", headers=b""):
    return b"HTTP/1.1 %b\r\n%bContent-Length: %d\r\n\r\n%b" % (status, headers, len(body), body)


async def read_request(reader):
    head = (await reader.readuntil(b"\r\n\r\n")).decode()
    length = re.search(r"content-length: (\d+)", head, re.IGNORECASE)
    return head, await reader.readexactly(int(length[1]) if length else 0)


@asynccontextmanager
async def listening(talk):
    async def connected(reader, writer):
        with closing(writer), suppress(asyncio.IncompleteReadError, ConnectionError):
            await talk(reader, writer)

    with closing(await asyncio.start_server(connected, "127.0.0.1", 0)) as server:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}"


def agent_at(url, **options):
    return Agent("a", model=endpoint_model("vllm/m", base_url=url, retries=0, **options))


def replying(reply, heads=None):
    async def talk(reader, writer):
        head, _ = await read_request(reader)
        if heads is not None:
            heads.append(head)
        writer.write(reply)

    return talk


REPLIES = {
    "after early hints": b"HTTP/1.1 103 Early Hints\r\n\r\n" + sized(answer("Hi.")),
    "compressed": sized(gzip.compress(answer("Hi.")), headers=b"Content-Encoding: gzip\r\n"),
    "ended by closing": b"HTTP/1.0 200 OK\r\n\r\n" + answer("Hi."),
}


@pytest.mark.parametrize("form", REPLIES)
async def test_a_reply_is_read_however_http_frames_it(form):
    async with listening(replying(REPLIES[form])) as address:
        assert (await agent_at(f"http://{address}").prompt("Hi.")).text == "Hi."


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (b"SSH-2.0-OpenSSH\r\n", "broke before a reply came"),
        (b"HTTP/1.1 204 No Content\r\n\r\n", "the reply is empty"),
        (sized(answer("Hi."))[:-5], "broke in mid-reply"),
    ],
)
async def test_what_is_no_reply_is_named(reply, words):
    async with listening(replying(reply)) as address:
        with pytest.raises(AgentError, match=words):
            await agent_at(f"http://{address}").prompt("Hi.")


async def test_requests_sent_at_once_each_have_their_own_length():
    async def measure(reader, writer):
        while True:
            _, body = await read_request(reader)
            writer.write(sized(answer(str(len(json.loads(body)["messages"][0]["content"])))))

    sizes = [1, 3_000_000, 20, 70_000] * 2
    async with listening(measure) as address:
        agent = agent_at(f"http://{address}")
        results = await asyncio.gather(*(agent.prompt("x" * size) for size in sizes))
    assert [int(result.text) for result in results] == sizes


async def test_a_refusal_is_heard_before_the_request_is_all_sent():
    over = asyncio.Event()

    async def refuse(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(sized(b"who are you?", b"401 Unauthorized"))
        await over.wait()

    async with listening(refuse) as address:
        with pytest.raises(AgentError, match="who are you"):
            await agent_at(f"http://{address}").prompt("x" * 10_000_000)
        over.set()


async def test_the_reply_to_a_cancelled_request_never_reaches_the_next():
    heard, cancelled = asyncio.Event(), asyncio.Event()

    async def echo(reader, writer):
        while True:
            text = json.loads((await read_request(reader))[1])["messages"][0]["content"]
            if text == "slow":
                heard.set()
                await cancelled.wait()
            writer.write(sized(answer(text)))

    async with listening(echo) as address:
        agent = agent_at(f"http://{address}")
        await agent.prompt("first")
        slow = asyncio.create_task(agent.prompt("slow"))
        await heard.wait()
        slow.cancel()
        await asyncio.wait([slow])
        cancelled.set()
        assert (await agent.prompt("next")).text == "next"


async def test_a_proxy_is_sent_its_login(monkeypatch):
    heads = []
    async with listening(replying(sized(answer("Hi.")), heads)) as proxy:
        monkeypatch.setenv("http_proxy", f"http://me:pw@{proxy}")
        monkeypatch.setenv("no_proxy", "")
        await agent_at("http://models.test/v1").prompt("Hi.")
    assert heads[0].startswith("POST http://models.test/v1/chat/completions HTTP/1.1\r\n")
    assert "Proxy-Authorization: Basic bWU6cHc=\r\n" in heads[0]


async def test_https_asks_a_proxy_for_a_tunnel(monkeypatch):
    heads = []
    async with listening(replying(sized(b"", b"407 Log in"), heads)) as proxy:
        monkeypatch.setenv("https_proxy", f"http://me:pw@{proxy}")
        monkeypatch.setenv("no_proxy", "")
        with pytest.raises(AgentError, match=f"proxy at http://{proxy}, which answered 407"):
            await agent_at("https://models.test/v1").prompt("Hi.")
    assert heads[0].startswith("CONNECT models.test:443 HTTP/1.1\r\n")
    assert "Proxy-Authorization: Basic bWU6cHc=\r\n" in heads[0]


async def test_cookies_are_not_kept():
    heads = []
    reply = sized(answer("Hi."), headers=b"Set-Cookie: who=me\r\nConnection: close\r\n")
    async with listening(replying(reply, heads)) as address:
        agent = agent_at(f"http://{address.replace('127.0.0.1', 'localhost')}")
        await agent.prompt("One.")
        await agent.prompt("Two.")
    assert "who=me" not in heads[1]


async def test_a_server_that_stops_reading_a_request_is_given_up_on():
    over = asyncio.Event()
    async with listening(lambda reader, writer: over.wait()) as address:
        with pytest.raises(AgentError, match="sent nothing"):
            await agent_at(f"http://{address}", idle_timeout=0.1).prompt("x" * 10_000_000)
        over.set()


async def test_a_users_session_is_used_and_left_open_and_follows_no_redirect():
    moved = raw("", 307, headers={"location": "/elsewhere"})
    options = {"raise_for_status": True, "timeout": aiohttp.ClientTimeout(total=0.01)}
    async with aiohttp.ClientSession(headers={"x-team": "tea"}, **options) as session:
        with ModelServer([delayed(0.05, "Hi."), error(400, "Not so."), moved]) as server:
            agent = agent_at(server.url, session=session)
            assert (await agent.prompt("Hi.")).text == "Hi."
            for words in ("Not so", "keys do not follow redirects"):
                with pytest.raises(AgentError, match=words):
                    await agent.prompt("Hi.")
            with pytest.raises(AgentError, match="belongs to another event loop"):
                agent_at(server.url.replace("127.0.0.1", "localhost"), session=session).prompt_sync(
                    "Hi."
                )
        assert not session.closed
    assert [headers["x-team"] for headers in server.headers] == ["tea"] * 3
    with pytest.raises(AgentError, match="the session is closed"):
        await agent.prompt("Hi.")


def test_a_session_function_is_called_once_for_each_event_loop():
    made = []

    def make():
        made.append(aiohttp.ClientSession())
        return made[-1]

    async def twice():
        return [(await agent.prompt("Hi.")).text for _ in range(2)]

    with ModelServer(lambda body: "Hi.") as server:
        agent = agent_at(server.url, session=make)
        assert asyncio.run(twice()) + asyncio.run(twice()) == ["Hi."] * 4
    assert [session.closed for session in made] == [True, True]


async def test_what_is_no_session_is_refused():
    with closed_port() as url:
        with pytest.raises(TypeError, match="session takes an aiohttp"):
            agent_at(url, session="mine")
        with pytest.raises(AgentError, match="the session function gave a dict"):
            await agent_at(url, session=dict).prompt("Hi.")
