"""What Temporal makes hard: long runs, large values, and work that is spread over workers."""

import asyncio
import shutil
import socket
import subprocess
import threading
from collections import Counter
from contextlib import suppress

import pytest

from rabbet import load_flow, runtime
from rabbet.agent.facts import ToolEnded
from rabbet.models import ScriptedModel
from rabbet.store import RunHeld, StoreError, open_store
from rabbet.store.facts import BlockEntered, NodeLeft, VisitBegun, VisitDone
from rabbet.temporal import Temporal
from tests.support.needs import missing
from tests.support.project import ByNode, user_texts, wait_until
from tests.support.repos import Repo
from tests.support.server import call, error, silent, submit
from tests.support.temporal import OnTemporal


@pytest.fixture
async def engine(project, temporal_server):
    async with OnTemporal(temporal_server, workers=2) as engine:
        yield engine


async def until(condition):
    return await asyncio.to_thread(wait_until, condition)


async def test_a_long_run_continues_as_new_in_the_order_fed(
    project, serve, engine, temporal_server
):
    project.flow("""
        - id: each
          map: [x, y, z]
          concurrency: 3
          do:
            - id: round
              loop: step.output >= 45
              max: 15
              on-fail: continue
              do: [{ id: step, agent: a, memory: flow, output: integer }]
    """)
    serve(model := ByNode(step=lambda request: submit(len(user_texts(request)))))
    run = await engine.run()
    # One conversation runs through every branch, so any slip in a replay would break the count.
    assert [len(user_texts(request)) for request in model.requests["step"]] == [*range(1, 46)]
    assert [entry["output"]["iterations"] for entry in run.output] == [15, 15, 15]
    query = f"WorkflowId = '{run.id}' AND ExecutionStatus = 'ContinuedAsNew'"
    await until(lambda: run.id in temporal_server.command("workflow", "list", "-q", query).stdout)
    facts = (entry.fact for entry in await open_store().read(run.id))
    kinds = VisitBegun | VisitDone | BlockEntered | NodeLeft
    written = Counter((type(fact), fact.key) for fact in facts if isinstance(fact, kinds))
    assert set(written.values()) == {1}


async def test_five_megabytes_go_in_and_out(project, engine):
    project.tools('''
        @tool(idempotent=True)
        def loud(text: str) -> str:
            """Shout."""
            return text.upper()
    ''')
    project.flow("""
        - { id: one, tool: loud, args: { text: input } }
        - { id: two, tool: loud, args: { text: one } }
    """)
    run = await engine.run("é\0" + "abcde" * 1_000_000)
    assert run.ok and run.output == "É\0" + "ABCDE" * 1_000_000


async def test_a_fail_fast_map_cancels_the_leaves_on_the_workers(project, engine):
    project.tools('''
        @tool
        async def work(name: str) -> str:
            """Fail once the others have begun, or run until cancelled."""
            pathlib.Path(f"begun-{name}").touch()
            try:
                while name != "bad" or len(list(pathlib.Path().glob("begun-*"))) < 3:
                    await asyncio.sleep(0.05)
            except asyncio.CancelledError:
                pathlib.Path(f"cancelled-{name}").touch()
                raise
            raise RuntimeError("broken")
    ''')
    project.flow("""
        - id: each
          map: [x, bad, y, never]
          concurrency: 3
          fail-fast: true
          do: [{ id: one, tool: work, args: { name: item } }]
    """)
    run = await engine.run()
    assert (run.error.kind, run.path) == ("unavailable", "each[2]/one")
    left = {path.name for path in project.path.glob("*-*")}
    assert left == {"begun-x", "begun-bad", "begun-y", "cancelled-x", "cancelled-y"}


async def test_a_turn_in_progress_counts_what_other_visits_spend(project, serve, engine):
    project.flow("""
        - id: both
          parallel:
            left: [{ id: slow, agent: a }]
            right: [{ id: one, agent: a }, { id: two, agent: a }, { id: q, ask: Well? }]
    """)
    others_done = threading.Event()

    async def slow(_):
        await asyncio.to_thread(others_done.wait, 120)
        return call("none")

    async def one(_):
        await until(lambda: model.asked["slow"])
        return "One."

    serve(model := ByNode(slow=slow, one=one))
    run = await engine.run(max_tokens=40, ask=lambda _: others_done.set() or "Fine.")
    assert (run.error.kind, run.path, run.tokens.total) == ("budget", "both/left/slow", 45)


async def test_a_live_run_hears_answers_and_deadlines_and_is_never_driven_here(
    project, serve, engine
):
    project.flow("""
        - id: all
          fail-fast: true
          parallel:
            busy: [{ id: slow, agent: a }]
            asking:
              - { id: soft, ask: Sure?, confirm: true, default: true, timeout: 1s }
              - { id: q, ask: Which? }
              - { id: last, agent: a, reads: [q] }
    """)
    serve(model := ByNode(slow=silent(), last=error(400)))
    running, store = asyncio.create_task(engine.run(ask="park", run_id="live")), open_store()
    while not any(each.wait.visit == "all/asking/q" for each in await store.waits()):
        assert not running.done()
        await asyncio.sleep(0.05)
    with pytest.raises(runtime.Refused, match="is on Temporal"):
        await runtime.resume("live")
    answered = await engine.answer("live", "teal")
    assert answered.path == (await running).path == "all/asking/last"
    assert "teal" in model.prompts("last")[0] and model.asked["slow"] == 1


async def test_an_answer_that_comes_as_a_detached_run_parks_is_not_lost(project, engine):
    project.flow("- { id: q, ask: Which? }")
    store, engine.temporal.detach = open_store(), True
    run = await engine.run(ask="park")
    while not await store.waits(run.id):
        await asyncio.sleep(0.001)
    # As the dashboard does: it leaves the answer to a run that still seems to be going.
    await store.answer(run.id, "q@1", "teal")
    if (await store.summary(run.id)).status == "waiting":
        with suppress(RunHeld):
            await engine.resume(run.id)
    while (await store.summary(run.id)).status != "done":
        await asyncio.sleep(0.05)
    assert (await engine.resume(run.id)).output == "teal"


@pytest.mark.parametrize(("word", "told"), [(True, "paid"), ("Too dear.", "Too dear.")])
async def test_the_launchers_approver_decides(project, serve, engine, word, told):
    project.tools('''
        @tool(needs_approval=True)
        def pay(sum: int) -> str:
            """Pay."""
            return "paid"
    ''')
    project.agent("a", "tools: [pay]")
    project.flow("- { id: one, agent: a }")
    server, asked = serve([call("pay", sum=5), "Done."]), []
    assert (await engine.run(approver=lambda call: asked.append(call) or word)).ok
    assert [(call.agent, call.tool, call.args) for call in asked] == [("a", "pay", {"sum": 5})]
    assert told in server.requests[1]["messages"][-1]["content"]


async def test_a_store_that_fails_once_leaves_no_call_in_doubt(project, engine, monkeypatch):
    project.tools('''
        @tool
        def count() -> int:
            """Count."""
            with open("count", "a") as file:
                return file.write("x")
    ''')
    project.flow("- { id: one, tool: count }")
    store, faults = open_store(), [StoreError("the disk is full")]
    append = store.append

    async def flaky(run, facts, lease):
        if faults and any(isinstance(fact, ToolEnded) for fact in facts):
            raise faults.pop()
        await append(run, facts, lease)

    monkeypatch.setattr(store, "append", flaky)
    assert ((await engine.run()).output, project.read("count"), faults) == (1, "x", [])


async def test_a_run_in_a_working_tree_keeps_to_its_host(project, serve, engine):
    project.agent("a", "tools: [write]")
    project.flow("""
        - id: each
          map: [x, y]
          concurrency: 2
          copies: true
          do: [{ id: one, agent: a, reads: [item] }]
        - { id: save, commit: input }
    """)
    repo = Repo(project.path, {"README": "Hello"})

    def write(request):
        name = user_texts(request)[0].split("\n")[4]
        return "Done." if len(request["messages"]) > 2 else call("write", path=name, content=name)

    serve(write)
    run = await engine.run("add both")
    assert run.output["branch"] == "rabbet/add-both"
    assert repo.git("show", "--name-only", "--format=").split() == ["x", "y"]
    described = engine.server.command("workflow", "describe", "--workflow-id", run.id).stdout
    assert f"{engine.temporal.queue}@{socket.gethostname()}" in described


async def test_a_detached_run_whose_tree_is_gone_is_not_left_running(
    project, serve, temporal_server, tmp_path, monkeypatch
):
    project.agent("a", "tools: [write]")
    project.flow("- { id: each, map: [x], copies: true, do: [{ id: one, agent: a }] }")
    Repo(project.path, {"README": "Hello"})
    serve(ByNode())
    engine = OnTemporal(temporal_server)
    engine.temporal.detach = True
    run = await engine.run()
    monkeypatch.chdir(tmp_path)
    moved = project.path.rename(tmp_path / "moved")
    async with engine:
        engine.temporal.detach = False
        await asyncio.to_thread(temporal_server.command, "workflow", "result", "-w", run.id)
        summary = await open_store().summary(run.id)
        assert summary.status == "interrupted" and str(project.path) in summary.error.message
        moved.rename(project.path)
        assert (await engine.resume(run.id)).ok


@pytest.mark.parametrize(("body", "kept"), [("context.tree.name", True), ("'far'", False)])
async def test_so_does_one_whose_python_tool_asks_for_the_tree(project, engine, body, kept):
    project.tools(f'@tool\ndef where(context: Context) -> str:\n    "Where."\n    return {body}')
    project.flow("- { id: one, tool: where }")
    run = await engine.run()
    assert run.ok and ("host" in (await open_store().trace(run.id)).options.temporal) is kept


async def test_tls_needs_a_trusted_certificate(project, engine, tmp_path, monkeypatch):
    if not shutil.which("openssl"):
        missing("openssl is not installed")
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    making = "openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=test"
    extensions = ["-addext=subjectAltName=IP:127.0.0.1", "-addext=basicConstraints=CA:FALSE"]
    subprocess.run([*making.split(), *extensions, "-out", certificate, "-keyout", key], check=True)
    project.flow("- { id: q, ask: Sure?, confirm: true, default: true }")
    async with engine.server.behind_tls(certificate, key) as address:
        flags = ["--temporal", address, "--queue", engine.temporal.queue, "--tls"]
        refused = await asyncio.to_thread(project.json, "run", "main", "go", *flags, status=2)
        assert "trusted certificate" in refused["error"]["message"]
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert (await asyncio.to_thread(project.json, "run", "main", "go", *flags))["ok"]


async def test_what_cannot_be_sent_to_a_worker_is_refused(project, temporal_server):
    project.flow("- { id: one, agent: a }")
    engine = Temporal(temporal_server.address)
    with pytest.raises(ValueError, match="cannot be sent"):
        await load_flow("main").run("go", model=ScriptedModel(["Hi."]), engine=engine)


@pytest.mark.parametrize(
    ("address", "given", "tls"),
    [
        ("temporal.example:7233", {}, False),
        ("temporal.example:7233", {"api_key": "k"}, True),
        ("temporal.example:7233", {"api_key": "k", "tls": False}, False),
        ("[::1]:7233", {"api_key": "k"}, False),
    ],
)
def test_a_key_leaves_the_machine_only_over_tls_unless_told(address, given, tls):
    assert Temporal.at(Temporal(address, **given).place(on_this_host=False)).tls is tls


async def test_workers_keep_to_the_sandbox(project, engine, tmp_path_factory):
    if not shutil.which("bwrap"):
        missing("bubblewrap is not installed")
    outside = tmp_path_factory.mktemp("outside")
    project.write("check.sh", f"test -e {outside} || echo confined")
    project.flow("- { id: tests, check: check.sh }")
    run = await engine.run("Go", sandbox=True)
    assert run.output["report"] == "confined\n"
