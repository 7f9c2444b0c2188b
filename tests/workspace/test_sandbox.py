"""The sandbox, with the real bubblewrap, on files and servers that the tests make."""

import asyncio
import fcntl
import socket
import subprocess
import sys

import pytest

import rabbet
from rabbet import Agent, AgentError, FlowFaults, Refused, Sandbox, ScriptedModel, load_flow
from rabbet.evals import Case, Suite
from rabbet.models import call
from rabbet.store import open_store
from rabbet.tools.builtin import bash
from rabbet.workspace import require_sandbox, run_script
from tests.support.needs import missing

WHERE = 'test -e ~/planted && echo "free" || echo "confined"'


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("home")
    (folder / "planted").write_text("secret")
    monkeypatch.setenv("HOME", str(folder))
    try:
        require_sandbox(Sandbox(), folder / "project")
    except Refused as refusal:
        missing(str(refusal))
    return folder


@pytest.fixture
def tree(home):
    (home / "project").mkdir()
    return home / "project"


async def sh(script, tree, **extras):
    return await run_script(script, tree, 30, sandbox=Sandbox(**extras))


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@localhost"]
    subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True)


def shell_user():
    return ScriptedModel([call("bash", command=WHERE), lambda request: request.messages[-1].text])


async def test_a_command_that_ends_does_not_let_another_make_a_git_folder(tree):
    async def first():
        await sh("until test -e started; do sleep 0.01; done", tree)
        (tree / "ended").touch()

    second = "touch started; until test -e ended; do sleep 0.01; done; git init -q"
    _, ran = await asyncio.gather(first(), sh(second, tree))
    assert ran.code and not (tree / ".git").exists()


async def test_a_suite_that_a_tool_starts_is_confined_with_its_metrics(tree):
    seen = []

    async def judged(trial):
        seen.extend(
            [trial.output, (await Agent("j", model=shell_user(), tools=[bash]).prompt("?")).text]
        )
        return True

    async def evaluate() -> str:
        """Run the suite."""
        await Suite(
            "s", Agent("t", model=shell_user(), tools=[bash]), [Case("?")], metrics=[judged]
        ).run()
        return "Done."

    model = ScriptedModel([call("evaluate"), "Done."])
    await Agent("a", model=model, tools=[evaluate], sandbox=True).prompt("Go.", tree=tree)
    assert seen == ["confined\n"] * 2


async def test_it_writes_only_in_the_tree_and_reads_no_home(tree, home):
    await sh("echo a > inside; echo b > ../outside; echo c > ~/planted", tree)
    assert (tree / "inside").read_text() == "a\n"
    assert not (home / "outside").exists() and (home / "planted").read_text() == "secret"
    (tree / "link").symlink_to(home / "planted")
    ran = await sh(f"cat {home}/planted || cat link || test -w /usr || test -w /", tree)
    assert ran.code and "secret" not in ran.output


async def test_it_reaches_no_server_outside(tree, monkeypatch):
    monkeypatch.chdir(tree)
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(socket.AF_UNIX) as unix:
        unix.bind("db.sock")
        unix.listen()
        for script in (
            f"echo > /dev/tcp/127.0.0.1/{tcp.getsockname()[1]}",
            f"{sys.executable} -Sc \"import socket as s; s.socket(s.AF_UNIX).connect('db.sock')\"",
        ):
            assert (await run_script(script, tree, 30)).code == 0
            ran = await sh(script, tree)
            assert ran.code and ("refused" in ran.output or "Error" in ran.output)


async def test_git_can_be_read_and_not_changed(tree, home):
    git(tree, "init")
    git(tree, "commit", "--allow-empty", "-m", "First")
    git(tree, "init", "deep/nested")
    git(tree, "worktree", "add", str(home / "copy"))
    for folder, changes in (
        (tree, "touch .git/x || touch deep/nested/.git/x || mv .git a || mv deep b"),
        (home / "copy", f"echo > .git || rm .git || touch {tree}/.git/x || git branch new"),
    ):
        ran = await sh(f"git log --format=%s; {changes}", folder)
        assert ran.code and ran.output.startswith("First\n")


async def test_no_new_git_is_left(tree):
    ran = await sh("git init -q sub; git init -q", tree)
    assert ran.code and "allows no new .git" in ran.output
    assert not list(tree.rglob(".git")) and len(list(tree.glob("sub/.git-disabled-*"))) == 1


async def test_keys_and_the_store_are_hidden(tree, monkeypatch):
    (tree / "data").mkdir()
    store = open_store(tree / "data/runs.db")
    for name in (".env", "data/.env.local", "cloud.json"):
        (tree / name).write_text("secret")
    (tree / ".env.example").write_text("example ")
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tree / "cloud.json"))
    for name, value in {"DB_URL": "secret", "OPENAI_API_KEY": "secret", "MODE": "test"}.items():
        monkeypatch.setenv(name, value)
    script = "cat .env* data/.env* data/* cloud.json; echo $MODE; grep -s secret /proc/*/environ"
    assert (await sh(script, tree, env=["MODE", "OPENAI_API_KEY"])).output == "example test\n"
    assert (await sh("mv data x || rm data/runs.db || echo > data/runs.db-journal", tree)).code
    with pytest.raises(rabbet.store.UnknownRun):
        await store.find("none")


async def test_toolchains_and_named_paths_can_be_read(tree, home, monkeypatch):
    monkeypatch.delenv("CARGO_HOME", raising=False)
    for name in (".cargo/bin/cargo", ".cargo/credentials.toml", "sdk/lib", "sdk/.env"):
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(f"{name}\n")
    script = "cat ~/.cargo/{bin/cargo,credentials.toml} ~/sdk/{lib,.env}; touch ~/sdk/new"
    ran = await sh(f"exec 2>/dev/null; {script}", tree, read=["~/sdk"])
    assert (ran.code, ran.output) == (1, ".cargo/bin/cargo\nsdk/lib\n")
    (tree / "test_it.py").write_text("def test_it(tmp_path): assert tmp_path.is_dir()")
    ran = await sh(f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest -q", tree)
    assert "1 passed" in ran.output


async def test_a_process_that_leaves_its_group_ends_too(tree):
    await sh("setsid flock lock sh -c 'touch held; sleep 20' & until [ -e held ]; do :; done", tree)
    with (tree / "lock").open() as lock:
        await asyncio.wait_for(asyncio.to_thread(fcntl.flock, lock, fcntl.LOCK_EX), 10)
    assert (tree / "held").exists()


def echo(request):
    return request.messages[-1].text


@pytest.mark.parametrize("own", [False, Sandbox(read=["~/planted"])])
@pytest.mark.parametrize("way", ["prompt", "run"])
async def test_those_who_work_for_an_agent_see_no_more_than_it(tree, own, way):
    def inner():
        return Agent("inner", model=shell_user(), tools=[bash], sandbox=own)

    async def launch() -> str:
        return (await inner().run("Go", tree=tree)).output

    for first, helpers in (
        (call("inner", task="Go"), {"tools": [inner()]}),
        (call("launch"), {"tools": [launch]}),
        (call("transfer_to_inner"), {"handoffs": [inner()]}),
    ):
        outer = Agent("outer", model=ScriptedModel([first, echo]), sandbox=True, **helpers)
        assert (await getattr(outer, way)("Go", tree=tree)).output.strip() == "confined"


@pytest.mark.parametrize("way", ["prompt", "run"])
async def test_an_agent_in_a_middleware_is_confined_too(tree, way):
    class Guard(rabbet.Middleware):
        async def check_input(self, text, context):
            return (await Agent("guard", model=shell_user(), tools=[bash]).prompt(text)).output

    agent = Agent("a", model=ScriptedModel(echo), middleware=[Guard()], sandbox=True)
    assert (await getattr(agent, way)("Go", tree=tree)).output.strip() == "confined"


async def test_a_hand_off_back_is_no_way_out(tree):
    look = call("bash", command=WHERE)
    model = ScriptedModel([look, call("transfer_to_boxed"), look, echo, look, echo])
    back = ScriptedModel([call("transfer_to_front")])
    boxed = Agent("boxed", model=back, sandbox=True)
    front = Agent("front", model=model, tools=[bash], handoffs=[boxed])
    boxed.handoffs.append(front)
    for _ in range(2):
        assert (await front.prompt("Go", tree=tree, conversation="c")).output.strip() == "confined"
    assert echo(model.requests[1]).strip() == "free"


@pytest.mark.parametrize("program, cure", [("/no/bwrap", "apt install"), ("false", "namespaces")])
async def test_without_bubblewrap_nothing_is_spent(tree, monkeypatch, program, cure):
    monkeypatch.setenv("RABBET_BWRAP", program)
    agent = Agent("a", model=(model := shell_user()), tools=[bash], sandbox=True)
    with pytest.raises(AgentError, match=cure):
        await agent.prompt("Go", tree=tree)
    with pytest.raises(Refused, match=cure):
        await agent.run("Go", tree=tree)
    assert model.requests == []


async def test_bad_settings_are_refused(tree, home, project):
    (home / "link").symlink_to(tree)
    for path, why in (("~/", "whole home"), ("~/none", "missing"), ("~/link", "a link")):
        with pytest.raises(Refused, match=why):
            await sh("true", tree, read=[path])
    with pytest.raises(Refused, match="project's own folder"):
        await sh("true", home)
    with pytest.raises(ValueError, match="start the path"):
        Sandbox(read=["sdk"])
    project.flow("- { id: x, agent: a }", keys="sandbox: { read: [sdk] }")
    with pytest.raises(FlowFaults, match="paths that start with"):
        load_flow("main")


@pytest.mark.parametrize("where", ["nowhere", "run", "flow", "agent"])
async def test_any_setting_confines_checks_and_gives_the_coder_bash(project, where):
    project.write("check.sh", WHERE)
    project.agent("a", "tools: []\n" + "sandbox: true" * (where == "agent"))
    nodes = "- { id: x, agent: a }\n- { id: y, agent: coder }\n- { id: z, check: check.sh }"
    project.flow(nodes, keys="sandbox: { env: [MODE] }" * (where == "flow"))
    model = ScriptedModel(lambda request: "Done")
    run = await load_flow("main").run("Go", model=model, sandbox=where == "run")
    assert run.output["report"] == ("free\n" if where == "nowhere" else "confined\n")
    assert ("bash" in [tool.name for tool in model.requests[1].tools]) == (where != "nowhere")


async def test_the_coder_runs_tests_when_it_is_handed_off_to(project):
    project.write(
        "test_it.py",
        "import os\nassert not os.path.exists(os.path.expanduser('~/planted'))\nprint('passed')",
    )
    project.agent("a", "tools: [subagent]")
    project.agent("b", "tools: []\nsandbox: true\nhandoffs: coder")
    project.flow("- { id: x, agent: a }")
    script = [call("subagent", agent="b", task="Go"), call("transfer_to_coder")]
    script += [call("bash", command=f"{sys.executable} -S test_it.py"), echo, echo]
    assert (
        await load_flow("main").run("Go", model=ScriptedModel(script))
    ).output.strip() == "passed"


async def test_it_holds_on_a_resume_and_a_rerun(project, monkeypatch):
    project.write("check.sh", WHERE)
    project.flow("- { id: go, ask: Go on, confirm: true }\n- { id: z, check: check.sh }")
    run = project.json("run", "main", "Go", "--sandbox", "--ask", "park", status=3)["run"]
    with monkeypatch.context() as patch:
        patch.setenv("RABBET_BWRAP", "/no/bwrap")
        with pytest.raises(Refused, match="needs bubblewrap"):
            await rabbet.resume(run)
    assert (await rabbet.answer(run, True)).output["report"] == "confined\n"
    assert (await rabbet.rerun(run)).output["report"] == "confined\n"


async def test_it_holds_in_a_workflow(project):
    project.write("check.sh", WHERE)
    project.flow("- { id: z, check: check.sh }", keys="sandbox: true")
    flow, agent = load_flow("main"), Agent("a", model=shell_user(), tools=[bash])

    @rabbet.workflow
    async def both(text: str) -> str:
        checked = await flow.run(text)
        return checked.output["report"] + (await agent.prompt(text, sandbox=True)).output

    assert (await both.run("Go")).output.split() == ["confined", "confined"]
