"""The shipped flows on a real repository, against a scripted server."""

import asyncio
import re

import pytest

from rabbet import FlowFaults, load_flow
from rabbet.runtime.dry.export import script_of
from rabbet.store import open_store
from tests.support.project import user_texts
from tests.support.repos import Repo
from tests.support.server import call, submit

READERS = {"read", "grep", "find", "ls"}
APPROVE = call("verdict", approved=True)
CHECK = 'grep -qx hello greeting || { echo "greeting is misspelt"; exit 1; }\n'


@pytest.fixture
def repo(project):
    return Repo(project.path, {".rabbet/check.sh": CHECK, "notes": "First.\n"})


def offered(request):
    return {tool["function"]["name"] for tool in request.get("tools", ())}


def read_in(request, address):
    """The first line of what a node read at an address."""
    return re.search(rf"^## {address}\n\n(.*)", user_texts(request)[-1], re.M)[1]


class Builders:
    """The model behind `build`. Each plan is a list of tasks, written `FILE: CONTENT`.

    The coders of a round wait for each other after writing, so the run can end only if they work
    at once. While they wait, `seen` notes the worktrees and what the user's tree holds.
    """

    def __init__(self, repo, *plans):
        self.repo = repo
        self.plans = iter(plans)
        self.planner_was_told = []
        self.seen = []

    async def __call__(self, request):
        tools = offered(request)
        if "submit" in tools:
            self.planner_was_told.append(user_texts(request)[-1])
            tasks = next(self.plans)
            self.all_wrote = asyncio.Barrier(len(tasks))
            return submit({"tasks": tasks})
        if "write" in tools:
            return await self.code(request)
        return APPROVE if "verdict" in tools else "Greet and part\n\nIt is polite."

    async def code(self, request):
        if request["messages"][-1]["role"] == "user":
            path, content = read_in(request, "item").split(": ")
            return call("write", path=path, content=content + "\n")
        if await asyncio.wait_for(self.all_wrote.wait(), 60) == 0:
            visible = {name for name in self.repo.files() if not name.startswith(".rabbet")}
            self.seen.append((len(self.repo.worktrees()), visible))
        return "Written."


def test_build_lands_two_pairs_mends_a_failed_check_and_commits_after_a_yes(project, repo, serve):
    model = Builders(repo, ["greeting: helo", "farewell: goodbye"], ["greeting: hello"])
    server = serve(model)
    start = repo.git("rev-parse", "main")

    parked = project.json("run", "build", "Greet and part", "--ask", "park", status=3)
    assert model.seen == [(2, {"notes"}), (1, {"notes", "greeting", "farewell"})]
    first, second = model.planner_was_told
    assert "misspelt" not in first and "greeting is misspelt" in second
    assert "+hello" in parked["waiting"][0]["material"]
    assert repo.branches() == ["main"]

    run = project.json("answer", parked["run"], "yes")
    branch = "rabbet/greet-and-part"
    saved = {"committed": True, "sha": repo.git("rev-parse", branch), "branch": branch}
    assert run["output"]["output"] == saved
    assert repo.git("log", "--format=%s", branch).splitlines() == ["Greet and part", "First"]
    assert repo.git("show", f"{branch}:greeting", f"{branch}:farewell") == "hello\ngoodbye"
    assert repo.git("rev-parse", "main") == start and repo.git("status", "--short") == ""
    assert (repo.worktrees(), repo.branches()) == ([], ["main", branch])
    granted = set().union(*map(offered, server.requests))
    assert granted == READERS | {"write", "edit", "submit", "verdict"}


async def test_build_redoes_a_patch_that_did_not_land_and_alone_commits_nothing(repo, serve):
    model = Builders(repo, ["greeting: hello", "greeting: hi"], ["welcome: hi"])
    serve(model)
    run = await load_flow("build").run("Greet twice")
    assert run.output == {"case": "default"}
    assert '"landed": false' in model.planner_was_told[1]
    assert (repo.read("greeting"), repo.read("welcome")) == ("hello\n", "hi\n")
    assert repo.git("log", "--format=%s") == "First"
    assert (repo.worktrees(), repo.branches()) == ([], ["main", *run.branches])


async def test_build_says_what_it_needs_before_any_call(project, serve):
    server = serve([])
    with pytest.raises(FlowFaults) as raised:
        await load_flow("build").run("Anything")
    codes = {fault.code for fault in raised.value.faults}
    assert codes == {"check-script-missing", "not-a-repository"} and not server.requests


async def test_review_parts_confirmed_findings_from_dismissed_ones(repo, serve):
    repo.write({"notes": "Second.\n", "new.py": "print(1 / 0)\n"})
    real = {"file": "new.py", "line": 1, "severity": "high", "problem": "It divides by zero."}
    false = {"file": "notes", "severity": "low", "problem": "It is too short."}

    def verify(request):
        stands = real["problem"] in user_texts(request)[-1]
        return submit({"evidence": "Seen." if stands else "It is fine.", "confirmed": stands})

    server = serve([submit({"findings": [false, real]}), verify, verify])
    run = await load_flow("review").run("Prints a number")
    assert run.output == {
        "changed": True,
        "confirmed": [real | {"evidence": "Seen."}],
        "dismissed": [false | {"evidence": "It is fine."}],
    }
    for request in server.requests:
        assert "+print(1 / 0)" in user_texts(request)[0]
        assert offered(request) == READERS | {"submit"}
    script = script_of([entry.fact for entry in await open_store().read(run.id)])
    assert load_flow("review").dry_run("Prints a number", script=script).output == run.output


@pytest.mark.parametrize("changed", [True, False])
async def test_review_with_no_findings_or_no_changes(repo, serve, changed):
    repo.write({"notes": "Second.\n"} if changed else {})
    server = serve([submit({"findings": []})])
    run = await load_flow("review").run("Anything")
    assert run.output == {"changed": changed, "confirmed": [], "dismissed": []}
    assert len(server.requests) == int(changed)


async def test_explore_reads_at_once_and_with_no_tool_that_writes(repo, serve):
    both_have_read = asyncio.Barrier(2)

    async def follow(request):
        if request["messages"][-1]["role"] == "user":
            return call("read", path=read_in(request, "item"))
        await asyncio.wait_for(both_have_read.wait(), 60)
        return request["messages"][-1]["content"]

    server = serve([submit({"leads": ["notes", ".rabbet/check.sh"]}), *[follow] * 4, "Both."])
    run = await load_flow("explore").run("What is here?")
    [reports] = user_texts(server.requests[-1])
    assert run.output == "Both." and "First." in reports and "misspelt" in reports
    assert set().union(*map(offered, server.requests)) == READERS | {"submit"}


@pytest.mark.parametrize("ask", ["default", lambda question: None], ids=["nobody", "declined"])
async def test_an_unanswered_interview_still_gives_a_specification(project, serve, ask):
    question = {"question": "Which format?", "options": [{"label": "CSV"}, {"label": "TSV"}]}
    server = serve([submit({"question": question}), "# Export"])
    run = await load_flow("interview").run("An export", ask=ask)
    assert run.output == "# Export"
    assert "Which format?" in str(server.requests[1]["messages"])
