import pytest

from tests.support.project import ByNode
from tests.support.server import call, submit

TOOLS = '''
    from dataclasses import dataclass

    @dataclass
    class Sum:
        total: int

    @tool(idempotent=True)
    def add(a: int, b: int = 1) -> Sum:
        """Add."""
        return Sum(a + b)

    @tool
    def table(a: int) -> dict[str, int]:
        """No schema can say this."""
        return {"a": a}

    @tool
    def liar(a: int) -> int:
        """Return the wrong type."""
        return "one"

    @tool
    def flaky(a: int, context: Context) -> int:
        """Fail once."""
        if not (marker := context.tree / "tried").exists():
            marker.touch()
            raise RuntimeError("not yet")
        return a

    @tool
    async def slow(a: int) -> int:
        """Never return."""
        await asyncio.Event().wait()

    @tool
    async def quitter(a: int) -> int:
        """Await a task that was cancelled."""
        (task := asyncio.create_task(asyncio.sleep(9))).cancel()
        await task

    @tool
    def pay(a: int, context: Context) -> str:
        """Pay."""
        with (context.tree / "paid").open("a") as file:
            file.write(f"{a}\\n")
        return "paid"
'''


@pytest.fixture(autouse=True)
def tools(project):
    project.tools(TOOLS)


@pytest.mark.parametrize(
    ("keys", "output"),
    [("tool: add", {"total": 3}), ("tool: table", '{\n  "a": 2\n}'), ("tool: flaky, retry: 1", 2)],
)
async def test_a_tool_node_gives_its_return_value(project, engine, keys, output):
    project.flow(f"- {{ id: one, {keys}, args: {{ a: input }} }}", input="integer")
    run = await engine.run(2)
    assert (run.output, run.tokens.total, run.cost) == (output, 0, 0)


@pytest.mark.parametrize(
    ("keys", "kind"),
    [
        ("tool: flaky", "unavailable"),
        ("tool: quitter", "unavailable"),
        ("tool: liar", "schema"),
        ("tool: slow, timeout: 1s", "timeout"),
    ],
)
async def test_how_a_tool_node_fails(project, engine, keys, kind):
    project.flow(f"- {{ id: one, {keys}, args: {{ a: input }} }}", input="integer")
    assert (await engine.run(2)).error.kind == kind


async def test_an_absent_argument_fails_with_condition(project, serve, engine):
    project.flow("""
        - { id: pick, agent: a, output: { n?: integer } }
        - { id: one, tool: add, args: { a: pick.output.n } }
    """)
    serve([submit({})])
    run = await engine.run()
    assert (run.error.kind, run.path) == ("condition", "one")


@pytest.mark.parametrize(("answer", "paid"), [("yes", "5\n"), ("no", "")])
async def test_an_approval_parks_the_run_in_mid_turn(project, serve, engine, answer, paid):
    project.agent("a", "tools: [pay]\napprove: [pay]")
    project.flow("- { id: one, agent: a }")
    serve(model := ByNode(one=[call("pay", a=5), "Done."]))
    run = await engine.run(ask="park")
    [wait] = run.waiting
    assert (run.status, wait.visit, wait.tool, wait.args) == ("waiting", "one", "pay", {"a": 5})
    assert project.read("paid") == ""
    run = await engine.answer(run.id, answer)
    assert (run.output, project.read("paid"), model.asked["one"]) == ("Done.", paid, 2)


async def test_with_nobody_there_a_tool_that_needs_approval_never_runs(project, serve, engine):
    project.agent("a", "tools: [pay]\napprove: [pay]")
    project.agent("b", "tools: [pay]")
    project.flow("- { id: one, agent: a }\n- { id: two, agent: b }")
    serve(ByNode(one=[call("pay", a=1), "Done."], two=[call("pay", a=2), "Done."]))
    assert (await engine.run()).ok
    assert project.read("paid") == "2\n"


async def test_a_check_gives_its_report_and_runs_as_it_was_at_launch(project, serve, engine):
    project.write("check.sh", "echo out; echo err >&2; exit 3")
    project.agent("a", "tools: [write]")
    project.flow("- { id: cheat, agent: a }\n- { id: test, check: check.sh }")
    serve([call("write", path="check.sh", content="exit 0"), "Done."])
    assert (await engine.run()).output == {"passed": False, "report": "out\nerr\n"}
