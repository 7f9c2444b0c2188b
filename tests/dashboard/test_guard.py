import signal
import socket
import subprocess
from http.cookies import SimpleCookie
from urllib.request import urlopen

import pytest

from rabbet.store import open_store
from tests.support.dashboard import UI, started

ROUTES = ["/", "/runs", "/runs/abc", "/inbox", "/evals", "/events", "/static/app.js", "/nowhere"]


async def status_of(site, url, method="GET", **headers):
    async with site.session.request(method, url, headers=headers) as response:
        return response.status


async def test_every_route_needs_the_token(site):
    for route in ROUTES:
        for query in ("", "?token=", "?token=wrong", "?token=é%ff", f"?token={site.token[:-1]}"):
            assert await status_of(site, site.at(route) + query) == 401
    assert await status_of(site, site.at("/runs/abc/stop"), "POST") == 401


async def test_any_route_exchanges_the_token_for_a_cookie(site):
    for route in ROUTES:
        async with site.session.get(site.opening(route)) as response:
            [cookie] = SimpleCookie(response.headers["Set-Cookie"]).values()
        assert (cookie["httponly"], cookie["samesite"], cookie["path"]) == (True, "Lax", "/")
        assert await status_of(site, site.at("/runs"), Cookie=f"{cookie.key}={cookie.value}") == 200
    assert await status_of(site, site.at("/runs"), Cookie=f"{cookie.key}=wrong") == 401


async def test_only_our_own_host_names_are_answered(site):
    port = site.url.port
    for host in (f"localhost:{port}", "127.0.0.1:9", f"[::1]:{port}", "dash.test", "LOCALHOST"):
        assert await status_of(site, site.opening("/"), Host=host) == 200
    for host in ("other.test", f"localhost.other.test:{port}", "localhost@other.test", "192.0.2.1"):
        assert await status_of(site, site.opening("/"), Host=host) == 403


async def test_another_origin_can_neither_read_nor_act(site, run):
    parked = await run("asking", ask="park")
    stop = site.opening(f"/runs/{parked.id}/stop")
    for origin in ("http://other.test", "null", f"http://127.0.0.1:{site.url.port + 1}", ""):
        assert await status_of(site, site.opening("/"), Origin=origin) == 403
        assert await status_of(site, stop, "POST", Origin=origin) == 403
    assert await status_of(site, stop) == 405
    assert (await open_store().summary(parked.id)).status == "waiting"
    assert await status_of(site, site.opening("/"), Origin=site.at("")) == 200


async def test_every_response_has_a_strict_policy(site):
    for url in (site.at("/"), *map(site.opening, ROUTES)):
        async with site.session.get(url) as response:
            policy = response.headers["Content-Security-Policy"]
            assert response.headers["X-Content-Type-Options"] == "nosniff"
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy and "*" not in policy


async def test_no_page_repeats_the_token(site, run, serve):
    serve(["long " * 2000])
    done = await run("simple")
    assert site.token not in await site.get(f"/runs/{done.id}")


def test_the_command_prints_its_url_first_and_ends_cleanly():
    with started(stderr=subprocess.PIPE) as ui:
        assert ui.url.host == "127.0.0.1" and len(ui.token) >= 32
        with urlopen(ui.opening("/events")) as stream:
            assert stream.readline().startswith(b"retry:")
            ui.process.send_signal(signal.SIGINT)
            _, said = ui.process.communicate()
    assert ui.process.returncode == 130
    assert "Traceback" not in said and ui.token not in said


@pytest.mark.parametrize(
    ("options", "words"), [(["--port", "{port}"], "is in use"), (["--host", ""], "--host is empty")]
)
def test_a_place_that_cannot_be_listened_on_is_one_line(options, words):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        given = [option.format(port=taken.getsockname()[1]) for option in options]
        ended = subprocess.run([*UI, *given], capture_output=True, text=True)
    assert (ended.returncode, ended.stdout) == (2, "")
    [line] = ended.stderr.splitlines()
    assert words in line
