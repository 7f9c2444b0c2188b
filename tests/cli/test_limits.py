"""Each stated limit, far exceeded, is refused by a process that has little memory."""

import itertools
import json
import resource
import subprocess

import pytest

from tests.support.project import COMMAND
from tests.support.server import Response, calls

MEMORY = 512 * 2**20
ONE = "- { id: one, agent: a, output: integer }"


def run_in_little_memory(*arguments):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))

    command = [*COMMAND, "run", "main", *arguments, "--json"]
    ran = subprocess.run(command, preexec_fn=cap, capture_output=True, text=True)
    assert "Traceback" not in ran.stderr
    return json.loads(ran.stdout)


def grow(file):
    with file.open("ab") as opened:
        opened.truncate(4 * 2**30)  # Sparse, so it takes no disk.
    return file


ALIASES = "".join(f"x{n}: &x{n} [{f'*x{n - 1}, ' * 9 if n else 'a'}]\n" for n in range(12))


@pytest.mark.parametrize(
    "write",
    [
        lambda project: grow(project.flow(ONE)),
        lambda project: project.flow(ONE, keys=ALIASES),
        lambda project: project.flow("".join(f"- {{ id: n{n}, ask: Q }}\n" for n in range(5001))),
        lambda project: project.flow(ONE, input="[" * 100_000 + "string" + "]" * 100_000),
    ],
    ids=["size", "aliases", "nodes", "nesting"],
)
def test_a_flow(project, write):
    write(project)
    assert [fault["code"] for fault in run_in_little_memory("go")["faults"]] == ["too-large"]


def test_an_input(project):
    project.flow(ONE)
    [fault] = run_in_little_memory("--input-file", grow(project.write("input", "")))["faults"]
    assert "10 MB" in fault["message"]


@pytest.mark.parametrize(
    ("reply", "kind", "words"),
    [
        (
            Response(itertools.chain([b"data: "], itertools.repeat(b"x" * 2**20))),
            "provider",
            "32 MB",
        ),
        (calls(("submit", '{"value":' + "[" * 100_000)), "schema", "64 levels"),
    ],
    ids=["size", "depth"],
)
def test_a_reply(project, serve, reply, kind, words):
    project.flow(ONE)
    serve(lambda _: reply)
    error = run_in_little_memory("go")["error"]
    assert error["kind"] == kind and words in error["message"]
