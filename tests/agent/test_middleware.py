import asyncio
from contextlib import suppress
from dataclasses import dataclass

import pytest

import rabbet
from rabbet import (
    Agent,
    Blocked,
    EndTurn,
    Middleware,
    Runtime,
    ScriptedModel,
    ToolError,
    TryAgain,
    tool,
    workflow,
)
from rabbet.models import ModelError, Text, call, submit
from tests.support.stored import stored_bytes
from tests.support.ways import every_way, turn


@dataclass
class Order:
    number: int


def having(**methods):
    """Middleware from functions that take no `self`."""
    members = {name: staticmethod(f) if callable(f) else f for name, f in methods.items()}
    return type("Custom", (Middleware,), members)()


def raising(method, error):
    def check(*_):
        raise error

    async def wrap(*_):
        raise error

    return having(**{method: check if method.startswith("check") else wrap})


def echo(request):
    return request.messages[-1].text


def add(a: int, b: int) -> int:
    return a + b


def agent_with(script, *middleware, tools=(add,), **options):
    return Agent("a", model=ScriptedModel(script), middleware=middleware, tools=tools, **options)


def paying(paid, **options):
    @tool(**options)
    def pay(cents: int) -> str:
        paid.append(cents)
        return f"Paid {cents}"

    return pay


class Trace(Middleware):
    def __init__(self, name, log):
        self.note = lambda what: log.append(f"{name} {what}")

    def check_input(self, text, context):
        self.note("input")

    async def check_output(self, output, context):
        self.note("output")

    async def wrap_model(self, request, context, proceed):
        self.note("asks")
        async for delta in proceed(request):
            yield delta
        self.note("asked")

    async def wrap_tool(self, call, context, proceed):
        self.note("calls")
        result = await proceed(call)
        self.note("called")
        return result


@every_way
async def test_the_first_is_outermost_and_none_keeps_the_value(way):
    log = []
    agent = agent_with([call("add", a=1, b=2), echo], Trace("a", log), Trace("b", log))
    assert (await turn(way, agent)).output == "3"
    step = "a asks, b asks, b asked, a asked"
    tools = "a calls, b calls, b called, a called"
    assert ", ".join(log) == f"a input, b input, {step}, {tools}, {step}, b output, a output"
    assert agent.model.requests[0].messages[0].text == "Hi"


@every_way
async def test_sync_and_async_checks_change_the_input_and_the_output(way):
    async def sign(text, context):
        return f"{text} {context.tags['user']}/{context.deps}"

    first = having(check_input=sign, check_output=lambda output, _: output + "!")
    second = having(check_input=lambda text, _: text.upper(), check_output=sign)
    outcome = await turn(way, agent_with(echo, first, second), tags={"user": "u"}, deps="d")
    assert outcome.output == "HI U/D u/d!"


@every_way
@pytest.mark.parametrize("method", ["check_input", "check_output", "wrap_model", "wrap_tool"])
async def test_blocked_fails_the_run_and_is_not_retried(way, method):
    agent = agent_with([call("add", a=1, b=2), "Three"], raising(method, Blocked("no")), retry=2)
    outcome = await turn(way, agent)
    assert (outcome.kind, outcome.output) == ("blocked", None) and outcome.message.endswith("no")
    assert len(agent.model.requests) == {"wrap_tool": 1, "check_output": 2}.get(method, 0)


@pytest.mark.parametrize("method", ["check_input", "check_output", "wrap_model"])
async def test_a_hook_with_a_bug_fails_the_turn(method):
    agent = agent_with(echo, raising(method, KeyError("oops")))
    for way in ("prompt", "stream"):
        with pytest.raises(KeyError):
            await turn(way, agent)
    for way in ("run", "workflow"):
        outcome = await turn(way, agent)
        assert outcome.kind == "unavailable" and "KeyError: 'oops'" in outcome.message


@every_way
async def test_an_error_in_wrap_tool_is_the_calls_result(way):
    agent = agent_with([call("add", a=1, b=2), echo], raising("wrap_tool", KeyError("oops")))
    assert (await turn(way, agent)).output == "KeyError: 'oops'"


async def no_reply(request, context, proceed):
    yield Text("Hi")


async def no_delta(request, context, proceed):
    yield "Hi"


@pytest.mark.parametrize(
    ("methods", "options", "cure"),
    [
        ({"check_input": lambda *_: False}, {}, "return the text to use, or raise Blocked"),
        ({"check_output": lambda *_: False}, {}, "give a string"),
        ({"check_output": lambda *_: {"number": "x"}}, {"output": Order}, "not of the type"),
        ({"wrap_model": no_reply}, {}, "must yield the `Reply`"),
        ({"wrap_model": no_delta}, {}, "must be an async generator"),
    ],
)
async def test_a_hook_that_gives_the_wrong_thing_is_told_the_cure(methods, options, cure):
    agent = agent_with([submit(Order(1)) if options else "Hi"], having(**methods), **options)
    with pytest.raises(TypeError, match=cure):
        await agent.prompt("Hi")


@pytest.mark.parametrize("given", [Trace("a", []), [Trace], [print], [Middleware()]])
def test_what_would_guard_nothing_is_refused(given):
    with pytest.raises(TypeError, match=r"[mM]iddleware"):
        Agent("a", middleware=given)


@every_way
@pytest.mark.parametrize("typed", [False, True])
async def test_try_again_tells_the_model(way, typed):
    def check(output, context):
        if output in ("1", 1):
            raise TryAgain("Not one.")

    script, output = ([submit(1), submit(2)], int) if typed else (["1", "2"], None)
    agent = agent_with(script, having(check_output=check), output=output)
    assert (await turn(way, agent)).output == (2 if typed else "2")
    assert "Not one." in agent.model.requests[1].messages[-1].text


@every_way
@pytest.mark.parametrize("method", ["check_output", "wrap_model"])
async def test_five_refusals_fail_with_schema(way, method):
    async def wrap_model(request, context, proceed):
        async for delta in proceed(request):
            yield delta
        raise TryAgain("Never.")

    is_check = method == "check_output"
    middleware = raising(method, TryAgain("Never.")) if is_check else having(wrap_model=wrap_model)
    outcome = await turn(way, agent := agent_with(lambda _: "No", middleware))
    assert outcome.kind == "schema" and "Never." in outcome.message
    sent = [message.text for request in agent.model.requests for message in request.messages]
    assert len(agent.model.requests) == 5
    assert outcome.tokens == 5 + len(" ".join(sent).split())


async def test_a_changed_typed_output_is_what_the_run_keeps():
    double = having(check_output=lambda order, _: {"number": order.number * 2})
    agent = agent_with(lambda _: submit(Order(2)), double, output=Order)
    assert (await agent.prompt("Hi")).output == Order(4)
    assert (await agent.run("Hi", run_id="r")).output == Order(4)
    assert (await agent.run("Hi", run_id="r")).output == Order(4)


@every_way
@pytest.mark.parametrize("method", ["wrap_model", "wrap_tool"])
@pytest.mark.parametrize(("output", "given", "checked"), [(None, "Bye", "ByeBye"), (int, 2, 4)])
async def test_end_turn_gives_an_output_that_is_checked(way, method, output, given, checked):
    twice = having(check_output=lambda output, _: output * 2)
    ending = raising(method, EndTurn(given))
    agent = agent_with([call("add", a=1, b=2)], twice, ending, output=output)
    assert (await turn(way, agent)).output == checked
    assert len(agent.model.requests) == (method == "wrap_tool")


@every_way
async def test_a_step_gets_other_tools_instructions_and_model(way):
    paid, other = [], ScriptedModel([call("pay", cents=1)])

    async def first_step(request, context, proceed):
        model = None
        if len(request.messages) == 1:
            request, model = request.replace(tools=request.tools[:1], instructions="Add."), other
        async for delta in proceed(request, model=model):
            yield delta

    agent = agent_with([echo], having(wrap_model=first_step), tools=[add, paying(paid)])
    assert (await turn(way, agent)).output == "There is no tool named 'pay'. The tools are: add."
    offered = [(r.instructions, len(r.tools)) for r in (*other.requests, *agent.model.requests)]
    assert (offered, paid) == ([("Add.", 1), ("", 2)], [])


@every_way
async def test_wrap_model_can_fall_back_on_another_model(way):
    async def fall_back(request, context, proceed):
        with suppress(ModelError):
            async for delta in proceed(request):
                yield delta
            return
        async for delta in proceed(request, model=ScriptedModel(["Here"])):
            yield delta

    agent = agent_with([["Some ", ModelError("down")]], having(wrap_model=fall_back))
    assert (await turn(way, agent)).output == "Here"


@every_way
async def test_wrap_tool_comes_before_approval_and_skips_submit(way):
    paid, log = [], []

    async def cap(call, context, proceed):
        log.append(call.name)
        call.args["cents"] = 5
        return await proceed(call)

    def approver(pending):
        log.append(pending.args)
        return True

    tools = [paying(paid, needs_approval=True)]
    script = [call("pay", cents=900), submit(1)]
    agent = agent_with(script, having(wrap_tool=cap), tools=tools, output=int)
    assert (await turn(way, agent, approver=approver)).output == 1
    assert (log, paid) == (["pay", {"cents": 5}], [5])


@every_way
@pytest.mark.parametrize("idempotent", [False, True])
async def test_proceed_cannot_repeat_an_effect(way, idempotent):
    async def twice(call, context, proceed):
        await proceed(call)
        return await proceed(call)

    tools = [paying(paid := [], idempotent=idempotent)]
    agent = agent_with([call("pay", cents=1), echo], having(wrap_tool=twice), tools=tools)
    output = (await turn(way, agent)).output
    assert paid == [1] * (1 + idempotent)
    assert output == "Paid 1" if idempotent else output.startswith("The call took effect")


@every_way
async def test_proceed_can_repeat_a_known_failure(way):
    keys = []

    def flaky(context: rabbet.Context) -> str:
        keys.append(context.idempotency_key)
        if len(keys) == 1:
            raise ToolError("Busy")
        return "Done"

    async def retry(call, context, proceed):
        with suppress(ToolError):
            return await proceed(call)
        return await proceed(call)

    agent = agent_with([call("flaky"), echo], having(wrap_tool=retry), tools=[flaky])
    assert (await turn(way, agent)).output == "Done"
    assert keys == [keys[0]] * 2


async def test_a_call_that_a_middleware_gives_up_on_is_in_doubt():
    started = asyncio.Event()

    async def slow() -> None:
        started.set()
        await asyncio.Event().wait()

    async def give_up(call, context, proceed):
        making = asyncio.ensure_future(proceed(call))
        await started.wait()
        making.cancel()
        return "Too slow"

    agent = agent_with([call("slow"), echo], having(wrap_tool=give_up), tools=[slow])
    run = await agent.run("Hi", ask="park")
    assert (run.status, run.waiting[0].tool, len(agent.model.requests)) == ("waiting", "slow", 1)


@pytest.mark.parametrize("in_workflow", [False, True])
async def test_a_resume_repeats_no_check_and_keeps_the_arguments_shown(in_workflow):
    paid, log, amounts = [], [], iter([5, 6])

    async def drifting(call, context, proceed):
        call.args["cents"] = next(amounts)
        try:
            return await proceed(call) + "!"
        except BaseException:
            return "Swallowed"

    middleware = Trace("a", log), having(wrap_tool=drifting)
    tools = [paying(paid, needs_approval=True)]
    agent = agent_with([call("pay", cents=900), echo], *middleware, tools=tools)

    @workflow
    async def chat(text: str) -> str:
        return (await agent.prompt(text)).output

    program = chat if in_workflow else agent
    run = await program.run("Hi", ask="park")
    assert (run.waiting[0].args, paid) == ({"cents": 5}, [])
    run = await rabbet.answer(run.id, True, program=program)
    assert (run.output, paid) == ("Paid 5!", [5])
    assert [log.count(f"a {what}") for what in ("input", "asks", "output")] == [1, 2, 1]


async def test_a_hidden_tool_and_the_count_of_refusals_outlast_a_park():
    async def hide_add(request, context, proceed):
        async for delta in proceed(request.replace(tools=request.tools[1:])):
            yield delta

    def refuse(output, context):
        raise TryAgain("Never.")

    script = ["1", "2", "3", [call("pay", cents=1), call("add", a=1, b=2)], "4", "5", "6"]
    middleware = having(wrap_model=hide_add, check_output=refuse)
    agent = agent_with(script, middleware, tools=[add, paying([], needs_approval=True)])
    run = await rabbet.answer((await agent.run("Hi", ask="park")).id, True, program=agent)
    assert (run.error.kind, len(agent.model.requests)) == ("schema", 6)
    assert "no tool named 'add'" in agent.model.requests[4].messages[-1].text


@every_way
@pytest.mark.parametrize("method", ["check_input", "check_output", "wrap_model", "wrap_tool"])
async def test_an_agent_in_middleware_is_counted_and_not_stored(way, method):
    inner = Agent("inner", model=ScriptedModel(lambda _: "private verdict"))

    async def check(value, context):
        await inner.prompt("private question")

    async def wrap_model(request, context, proceed):
        if len(request.messages) == 1:
            await check(request, context)
        async for delta in proceed(request):
            yield delta

    async def wrap_tool(call, context, proceed):
        await check(call, context)
        return await proceed(call)

    hook = {"wrap_model": wrap_model, "wrap_tool": wrap_tool}.get(method, check)
    script = [call("add", a=1, b=2), "Three"]
    plain = await turn("prompt", agent_with(script))
    outcome = await turn(way, agent_with(script, having(**{method: hook})))
    assert outcome.tokens == plain.tokens + 4
    assert b"private" not in stored_bytes()


@pytest.mark.parametrize("way", ["run", "workflow"])
async def test_the_input_is_checked_before_it_is_stored(way):
    await turn(way, agent_with(echo, having(check_input=lambda *_: "harmless")), "private")
    await turn(way, agent_with(echo, raising("check_input", Blocked("no"))), "private")
    await turn(way, agent_with(echo, raising("check_input", KeyError())), "private")
    assert b"harmless" in stored_bytes() and b"private" not in stored_bytes()
    assert way == "workflow" or b"(withheld)" in stored_bytes()


async def test_a_resume_does_not_send_a_blocked_input():
    agent = agent_with(echo, raising("check_input", Blocked("no")))
    run = await rabbet.resume((await agent.run("Hi")).id, program=agent)
    assert (run.error.kind, agent.model.requests) == ("blocked", [])


async def test_a_conversation_keeps_the_checked_answer_and_not_a_blocked_one():
    def check(output, context):
        if output == "bad":
            raise Blocked("no")
        return output.upper()

    agent = agent_with(["fine", "bad", "last"], having(check_output=check))
    for text in "123":
        await agent.run(text, conversation="c")
    sent = [message.text for message in agent.model.requests[-1].messages]
    assert sent == ["1", "FINE", "2", "(withheld)", "3"]


async def chunks_of(agent, is_durable):
    if not is_durable:
        return [c async for c in agent.stream("Hi", partial=True, delegates=True)][:-1]
    async with Runtime([agent]) as runtime:
        return [c async for c in (await runtime.start(agent, "Hi")).stream(partial=True)]


def on_screen(chunks):
    text = ""
    for chunk in chunks:
        text = "" if chunk.kind == "reset" else text + (chunk.text if chunk.kind == "text" else "")
    return text


@pytest.mark.parametrize("is_durable", [False, True])
@pytest.mark.parametrize("holds", [True, False])
async def test_a_stream_holds_text_back_until_it_is_checked(is_durable, holds):
    inner = Agent("inner", model=ScriptedModel(lambda _: "private"))

    async def check(output, context):
        await inner.prompt(output)
        if output == "raw one":
            raise TryAgain("Again.")
        return "Checked"

    agent = agent_with(["raw one", "raw two"], having(check_output=check, hold_stream=holds))
    chunks = await chunks_of(agent, is_durable)
    assert on_screen(chunks) == "Checked" and "private" not in repr(chunks)
    assert ("raw" not in repr(chunks)) == holds


@pytest.mark.parametrize("is_durable", [False, True])
async def test_a_stream_shows_nothing_of_a_typed_answer_before_its_check(is_durable):
    script = [["raw words", call("add", a=1, b=2)], submit("raw answer")]
    agent = agent_with(script, having(check_output=lambda *_: "Checked"), output=str)
    chunks = await chunks_of(agent, is_durable)
    assert "tool_result" in {chunk.kind for chunk in chunks} and "raw" not in repr(chunks)


async def test_middleware_does_not_cover_a_delegate():
    log, helper = [], Agent("inner", model=ScriptedModel(["Done"]))
    agent = agent_with([call("inner", task="Go"), echo], Trace("a", log), tools=[helper])
    assert (await agent.prompt("Hi")).output == "Done"
    assert [log.count(f"a {what}") for what in ("input", "asks", "output")] == [1, 2, 1]
