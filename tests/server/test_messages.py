"""Messages and attachments that are odd, as ordinary pages send them."""

import base64
import json

import pytest

from rabbet import Agent
from tests.support.serving import events_in


def send(http, part):
    message = {"id": "m", "role": "user", "parts": [part]}
    return http.post("/vercel/clerk", content=json.dumps({"id": "c", "messages": [message]}))


def file(media_type, content):
    return {"type": "file", "url": f"data:{media_type};base64,{base64.b64encode(content).decode()}"}


def test_half_of_an_emoji_is_replaced_and_nothing_else_is(serve, app):
    served = serve(["Yes."])
    send(app(Agent("clerk")), {"type": "text", "text": "\ude00 😀 \\ud83d \\\ud83d😀 \ud83d"})
    heard = served.requests[0]["messages"][0]["content"]
    assert heard == "\ufffd 😀 \\ud83d \\\ufffd😀 \ufffd"


@pytest.mark.parametrize(
    "media_type", ["application/octet-stream", "application/vnd.ms-excel", "image/svg+xml"]
)
def test_a_text_file_is_known_by_its_content(serve, app, media_type):
    served = serve(["Yes."])
    send(app(Agent("clerk")), file(media_type, b"oak,3"))
    assert "\noak,3\n" in served.requests[0]["messages"][0]["content"]


def test_a_file_that_no_model_could_read_is_refused(app):
    http = app(Agent("clerk"))
    files = file("application/zip", b"PK\3\4\0"), file("text/csv", b"\xe9"), file("image/png", b"")
    assert [send(http, each).status_code for each in files] == [415, 415, 422]


def test_a_message_with_another_image_is_another_message(serve, app):
    served, http = serve(["A lamp.", "A desk."]), app(Agent("clerk"))
    for content in (b"lamp", b"desk", b"desk"):
        send(http, file("image/png", content))
    assert len(served.requests) == 2


def test_a_new_thread_may_begin_with_the_pages_own_greeting(app):
    greeting = {"id": "g", "role": "assistant", "content": "How can I help?"}
    body = {"threadId": "t", "runId": "r", "messages": [greeting]}
    sent = events_in(app(Agent("clerk")).post("/ag-ui/clerk", json=body))
    assert [each["type"] for each in sent] == ["RUN_STARTED", "RUN_FINISHED"]
