"""One call of a tool, made by a model that writes its arguments as given."""

import json

from rabbet import Agent
from rabbet.models import Call, ScriptedModel


async def result_of(function, arguments="{}", **options):
    """The message that the model reads. `arguments` is JSON text, or data to write as JSON."""
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    agent = Agent("a", tools=[function], **options)
    model = ScriptedModel([Call("", agent.tools[0].name, text), "Done."])
    await agent.prompt("Go", model=model)
    return model.requests[1].messages[-1]


async def read_from(function, arguments="{}", **options):
    result = await result_of(function, arguments, **options)
    assert not result.is_error, result.text
    return json.loads(result.text)
