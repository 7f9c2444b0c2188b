"""The `openai` SDK in a bare loop. It is no framework: it shows what the peers pay for the SDK."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from openai import AsyncOpenAI, pydantic_function_tool
from pydantic import BaseModel

from . import API_KEY, MAX_MODEL_CALLS, PROMPT, TextRun, TypedRun, add


class AddArguments(BaseModel):
    a: int
    b: int


class Answer(BaseModel):
    total: int
    note: str


TOOLS = [
    pydantic_function_tool(AddArguments, name="add"),
    pydantic_function_tool(Answer, name="submit"),
]


@asynccontextmanager
async def typed_agent(base_url: str, model: str) -> AsyncIterator[TypedRun]:
    async def run() -> int:
        history: list[Any] = [{"role": "user", "content": PROMPT}]
        for _ in range(MAX_MODEL_CALLS):
            reply = await client.chat.completions.create(model=model, messages=history, tools=TOOLS)
            message = reply.choices[0].message
            history.append(message.to_dict())
            for call in message.tool_calls:
                if call.function.name == "submit":
                    return Answer.model_validate_json(call.function.arguments).total
                arguments = AddArguments.model_validate_json(call.function.arguments)
                result = await add(arguments.a, arguments.b)
                history.append({"role": "tool", "content": str(result), "tool_call_id": call.id})
        raise RuntimeError("the model never submitted an answer")

    async with AsyncOpenAI(base_url=base_url, api_key=API_KEY) as client:
        yield run


@asynccontextmanager
async def text_stream(base_url: str, model: str) -> AsyncIterator[TextRun]:
    async def run() -> AsyncIterator[str]:
        messages = [{"role": "user", "content": PROMPT}]
        chunks = await client.chat.completions.create(model=model, messages=messages, stream=True)
        async for chunk in chunks:
            for choice in chunk.choices:
                if choice.delta.content:
                    yield choice.delta.content

    async with AsyncOpenAI(base_url=base_url, api_key=API_KEY) as client:
        yield run
