"""One reply with two web searches and one citation, in each vendor's wire."""

from tests.support.server import chunk, events
from tests.support.wires import anthropic_events, call_block, gemini_chunk, text_block

URL = "https://weather.example/köln"
FIRST, LEAD, CITED = "Let me look.", "Köln 😀 is ", "sunny"
TEXT = f"{FIRST}\n\n{LEAD}{CITED}."
SEARCH = (
    {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}},
    [{"type": "input_json_delta", "partial_json": '{"query": "weather"}'}],
)
PAGE = {"type": "web_search_result", "url": URL, "title": "Sky", "encrypted_content": "opaque"}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": [PAGE]}, []


def claude(blocks, stop_reason="end_turn", searches=2):
    stream = list(anthropic_events(blocks, stop_reason))
    stream[-2]["usage"]["server_tool_use"] = {"web_search_requests": searches}
    return events(*stream)


def claudes_answer(url=URL):
    citation = {"type": "web_search_result_location", "url": url, "title": "Sky"}
    opening, deltas = text_block(CITED)
    cited = {"type": "citations_delta", "citation": citation | {"cited_text": "Sun all day"}}
    return [text_block(LEAD), (opening, [cited, *deltas]), text_block(".")]


def _anthropic(url, call):
    calls = [call_block("c1", call, "{}")] if call else []
    return claude([text_block(FIRST), SEARCH, FOUND, *claudes_answer(url), *calls])


def _responses(url, call, **fields):
    def message(text, *annotations):
        content = [{"type": "output_text", "text": text, "annotations": list(annotations)}]
        return {"type": "message", "role": "assistant", "content": content}

    span = {"start_index": len(LEAD), "end_index": len(LEAD + CITED)}
    citation = {"type": "url_citation", "url": url, "title": "Sky", **span}
    steps = [
        {
            "type": "web_search_call",
            "id": f"opaque{n}",
            "status": "completed",
            "action": {"type": kind},
        }
        for n, kind in enumerate(["search", "open_page", "search"])
    ]
    items = [message(FIRST), *steps, message(f"{LEAD}{CITED}.", citation)]
    if call:
        items.append({"type": "function_call", "call_id": "c1", "name": call, "arguments": "{}"})
    stream = []
    for item in items:
        for part in item.get("content", ()):
            stream.append({"type": "response.output_text.delta", "delta": part["text"]})
        stream.append({"type": "response.output_item.done", "item": item})
    response = {"output": items, "usage": {"input_tokens": 10, "output_tokens": 5}, **fields}
    return events(*stream, {"type": "response.completed", "response": response})


def _gemini(url, call):
    search = {"toolType": "GOOGLE_SEARCH_WEB", "id": "s1"}
    queries = ["weather", "sun", "sun", ""]
    asked = {"toolCall": search | {"args": {"queries": queries}}, "thoughtSignature": "opaque"}
    start = len(LEAD.encode())
    segment = {"startIndex": start, "endIndex": start + len(CITED), "text": CITED}
    grounding = {
        "webSearchQueries": queries,
        "groundingChunks": [{"web": {"uri": url, "title": "Sky"}}],
        "groundingSupports": [{"segment": segment, "groundingChunkIndices": [0, 7]}],
    }
    calls = [{"functionCall": {"name": call, "args": {}}}] if call else []
    return events(
        gemini_chunk([{"text": FIRST}, asked, {"toolResponse": search}, {"text": LEAD}]),
        gemini_chunk([{"text": f"{CITED}."}, *calls], "STOP", groundingMetadata=grounding),
    )


def _chat(url, call):
    start = TEXT.index(CITED)
    citation = {"url": url, "title": "Sky", "start_index": start, "end_index": start + len(CITED)}
    usage = {"prompt_tokens": 10, "completion_tokens": 5}
    calls = [{"index": 0, "id": "c1", "function": {"name": call, "arguments": "{}"}}]
    return events(
        chunk({"content": TEXT, "tool_calls": calls if call else None}),
        chunk({"annotations": [{"type": "url_citation", "url_citation": citation}]}),
        chunk(finish="stop", usage=usage | {"server_tool_use_details": {"web_search_requests": 2}}),
        "[DONE]",
    )


def searched(provider, url=URL, call=None, **fields):
    """`call` names a tool that the reply goes on to call."""
    write = {"anthropic": _anthropic, "openai": _responses, "google": _gemini}.get(provider, _chat)
    return write(url, call, **fields)
