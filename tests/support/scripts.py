"""Scripted models that go by the request alone, so that they work across resumes and processes."""

import asyncio

from rabbet import ScriptedModel
from rabbet.models import ToolMessage


def calling(*calls, then=None):
    """Makes the calls at each new message, and then gives `then`, or repeats the last result."""

    def reply(request):
        last = request.messages[-1]
        return (then or last.text) if isinstance(last, ToolMessage) else list(calls)

    return ScriptedModel(reply)


def texts(messages):
    return [message.text for message in messages]


async def until(condition, seconds=60):
    """Wait until `condition`, a function that may be async, gives something true."""
    async with asyncio.timeout(seconds):
        while True:
            value = condition()
            if value := await value if asyncio.iscoroutine(value) else value:
                return value
            await asyncio.sleep(0.01)


async def cancel(task):
    task.cancel()
    await asyncio.wait([task])
