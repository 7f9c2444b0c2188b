"""Settings and media as users give them."""

import pytest

from rabbet import Agent, Media, Settings
from rabbet.models import ModelError, Request, UserMessage
from tests.support.server import ModelServer
from tests.support.wires import PROVIDERS, model_at, reply


@pytest.mark.parametrize("stop", ["END", ["END"], ("END",)])
async def test_one_stop_sequence_or_a_list_of_them(stop):
    with ModelServer([reply("anthropic", "Hi.")]) as server:
        model = model_at(server, "anthropic")
        await Agent("a", model=model, settings=Settings(stop=stop)).prompt("Hi.")
    assert server.requests[0]["stop_sequences"] == ["END"]


@pytest.mark.parametrize(
    ("name", "media_type"),
    [("a b.PNG", "image/png"), ("é.webp", "image/webp"), ("data:v1.2.pdf", "application/pdf")],
)
def test_media_from_a_file(tmp_path, name, media_type):
    (tmp_path / name).write_bytes(b"data")
    assert Media.from_file(str(tmp_path / name)) == Media(media_type, b"data", name)


def test_what_is_no_media_says_how_to_give_it():
    for given in [("image/png", "a.png"), (b"data", "image/png"), ("png", b"data")]:
        with pytest.raises(TypeError, match="from_file"):
            Media(*given)
    with pytest.raises(ValueError, match="names no type"):
        Media.from_file("picture")


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_a_request_that_cannot_be_written_is_not_blamed_on_the_server(provider):
    request = Request("", [UserMessage("Hi.", ("a.png",))])
    with ModelServer([]) as server, pytest.raises(ModelError, match="cannot be written"):
        await anext(model_at(server, provider).stream(request))
    assert not server.requests
