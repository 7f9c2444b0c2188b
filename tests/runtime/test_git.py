"""Flows that read, copy and commit a real repository."""

import asyncio
import shutil
import subprocess
from pathlib import Path

import pytest

from rabbet import load_flow, resume
from rabbet.runtime import Refused, answer, stop
from tests.support.project import ByNode, user_texts, wait_until
from tests.support.server import KEY, call, error, silent

PAIRS = """
    - id: work
      map: [one, two]
      concurrency: 2
      copies: true
      do: [{ id: code, agent: a, reads: [item] }%s]
"""


def git(*arguments):
    return subprocess.run(["git", *arguments], check=True, capture_output=True, text=True).stdout


@pytest.fixture(autouse=True)
def repository(project):
    project.agent("a", "tools: [bash]")
    project.write(".gitignore", ".rabbet/\n")
    project.write("shared", "base\n")
    git("init", "-q", "-b", "main")
    git("add", ".")
    git("commit", "-qm", "Start")
    yield
    assert len(git("worktree", "list").splitlines()) == 1


def coder(then="Done.", **commands):
    """Runs its item's command, and then answers."""

    def reply(request):
        item = user_texts(request)[0].split("\n")[4]
        if len(request["messages"]) == 2:
            return call("bash", command=commands[item])
        return then(item) if callable(then) else then

    return reply


async def test_copies_start_from_a_dirty_tree_and_leave_the_index_and_stash(project, serve):
    project.write("shared", "stashed\n")
    git("stash", "-q")
    project.write("staged", "staged\n")
    git("add", "staged")
    project.write("staged", "and more\n")
    project.write("my notes é", "untracked\n")
    before = git("ls-files", "--stage"), git("stash", "list")
    project.flow(PAIRS % "")
    serve(coder(one="cat staged 'my notes é' > 'çà et là'", two=r"printf '\0\377' > blob"))
    run = await load_flow("main").run("go")
    assert [entry["landed"] for entry in run.output] == [True, True]
    assert project.read("çà et là") == "and more\nuntracked\n"
    assert Path("blob").read_bytes() == b"\0\xff"
    assert (git("ls-files", "--stage"), git("stash", "list")) == before
    assert git("for-each-ref", "--format=%(refname)").split() == ["refs/heads/main", "refs/stash"]


async def test_a_conflicting_patch_stays_on_a_branch(project, serve):
    project.flow(PAIRS % "")
    serve(coder(one="echo one > shared", two="echo two > shared"))
    run = await load_flow("main").run("go")
    first, second = run.output
    assert (first["landed"], second["landed"], project.read("shared")) == (True, False, "one\n")
    assert second["refused"] and run.branches == (second["branch"],)
    assert git("show", f"{second['branch']}:shared") == "two\n"


async def test_a_failed_branch_lands_too_and_its_resume_lands_nothing_twice(project, serve):
    project.flow(PAIRS % "")
    failures = [error(400)]
    then = lambda item: failures.pop() if item == "two" and failures else "Done."  # noqa: E731
    serve(coder(then, one="echo one >> a", two="echo two >> b"))
    run = await load_flow("main").run("go")
    assert (run.path, project.read("a"), project.read("b")) == ("work[2]/code", "one\n", "two\n")
    run = await resume(run.id)
    assert [entry["landed"] for entry in run.output] == [True, True]
    assert (project.read("a"), project.read("b")) == ("one\n", "two\n")


async def test_a_stopped_run_lands_nothing_and_loses_nothing(project, serve):
    project.flow(PAIRS % "")
    hung = []
    then = lambda item: "Done." if len(hung) == 2 else hung.append(item) or silent()  # noqa: E731
    serve(coder(then, one="echo one > a", two="echo two > b"))
    running = asyncio.create_task(load_flow("main").run("go", run_id="stop-me"))
    await asyncio.to_thread(wait_until, lambda: len(hung) == 2)
    await stop("stop-me")
    run = await running
    assert (run.status, project.read("a"), len(run.branches)) == ("stopped", "", 2)
    assert len(git("worktree", "list").splitlines()) == 1
    assert (await resume(run.id)).ok
    assert (project.read("a"), project.read("b")) == ("one\n", "two\n")


@pytest.mark.parametrize("worktree_lost", [False, True])
def test_a_killed_run_takes_back_its_worktrees_or_redoes_the_branch(project, serve, worktree_lost):
    project.flow(PAIRS % ", { id: wait, agent: b }")
    model = ByNode(
        code=coder(one="echo one >> a", two="echo two >> b"), wait=[silent(), silent(), "."]
    )
    serve(model)
    with project.start("run", "main", "go") as process:
        wait_until(lambda: model.asked["wait"] == 2)
        process.kill()
    if worktree_lost:
        folders = [
            line[9:]
            for line in git("worktree", "list", "--porcelain").splitlines()
            if line.startswith("worktree ")
        ]
        shutil.rmtree(folders[1])
    assert project.json("resume", project.json("runs")[0]["run"])["ok"]
    assert (project.read("a"), project.read("b")) == ("one\n", "two\n")
    assert model.asked["code"] == (6 if worktree_lost else 4)


COMMITS = """
    - { id: code, agent: a, reads: [input] }
    - { id: message, agent: b, reads: [diff] }
    - { id: save, commit: message }
"""


@pytest.mark.parametrize("has_commits", [True, False])
async def test_a_commit_goes_on_the_runs_own_branch(project, serve, has_commits):
    if not has_commits:
        git("update-ref", "-d", "HEAD")
    project.flow(COMMITS)
    serve(model := ByNode(code=coder(**{"Add é": "echo new >> file"}), message="Add a file"))
    run = await load_flow("main").run("Add é")
    sha = git("rev-parse", "HEAD").strip()
    assert run.output == {"committed": True, "sha": sha, "branch": "rabbet/add-e"}
    assert "+new" in model.prompts("message")[0]
    assert (await load_flow("main").run("Add é")).output["branch"] == "rabbet/add-e-2"


async def test_a_clean_tree_and_an_empty_message(project, serve):
    project.flow(COMMITS)
    serve(ByNode(message=["Nothing", " \n"]))
    assert (await load_flow("main").run("go")).output == {"committed": False, "branch": "rabbet/go"}
    assert (await load_flow("main").run("go")).error.kind == "empty-message"


async def test_a_run_with_a_branch_resumes_only_on_it(project, serve):
    project.flow(COMMITS + "    - { id: q, ask: Well? }")
    serve(ByNode(code=coder(go="touch file")))
    run = await load_flow("main").run("go", ask="park")
    git("switch", "-q", "main")
    with pytest.raises(Refused, match="git switch rabbet/go"):
        await answer(run.id, "Fine.")
    git("switch", "-q", "rabbet/go")
    assert (await resume(run.id)).output == "Fine."


async def test_a_refused_commit_has_made_the_runs_branch_all_the_same(project, serve):
    project.flow(COMMITS)
    hook = project.write(".git/hooks/pre-commit", "#!/bin/sh\necho Not today; exit 1")
    hook.chmod(0o755)
    serve(ByNode(code=coder(go="touch file")))
    run = await load_flow("main").run("go")
    assert (run.error.kind, run.error.message) == ("unavailable", "Not today")
    hook.unlink()
    git("switch", "-q", "main")
    with pytest.raises(Refused, match="git switch rabbet/go"):
        await resume(run.id)
    git("switch", "-q", "rabbet/go")
    assert (await resume(run.id)).output["committed"]


async def test_a_key_in_a_diff_or_a_report_is_hidden(project, serve):
    project.write(".env", f"OPENAI_API_KEY={KEY}\n")
    project.write("check.sh", "cat .env")
    project.flow("- { id: test, check: check.sh }\n- { id: one, agent: b, reads: [diff, test] }")
    serve(model := ByNode())
    await load_flow("main").run("go")
    assert model.prompts("one")[0].count("OPENAI_API_KEY=[redacted]") == 2


@pytest.mark.parametrize("command", [["stop"], ["prune", "--status", "waiting"]])
def test_a_waiting_run_keeps_its_worktrees_until_it_is_put_away(project, serve, command):
    project.flow(PAIRS % ", { id: q, ask: Well? }")
    serve(coder(one="echo one > a", two="true"))
    run = project.json("run", "main", "go", "--ask", "park", status=3)["run"]
    assert len(git("worktree", "list").splitlines()) == 3
    said = project.rabbet(*command, *[run] * (command == ["stop"])).stderr
    [branch] = git("branch", "--list", "rabbet-copy/*").split()
    assert branch in said and git("show", f"{branch}:a") == "one\n"
