import os

import pytest

from rabbet import Agent
from rabbet.models import ScriptedModel, call
from rabbet.tools import Context, ToolError
from rabbet.tools.builtin import BUILTIN_NAMES, builtin_tools, edit, read, searching
from tests.support.repos import Repo, write_files


@pytest.fixture
def tree(tmp_path):
    write_files(tmp_path, {"my tree/a.txt": "one\ntwo\n", "my tree 2/secret": "hidden"})
    return tmp_path / "my tree"


@pytest.fixture
def use(tree):
    async def use(name, readable=(), **args):
        [tool] = builtin_tools([name], readable=readable)
        return await tool.call(args, Context(None, "run", "key", tree))

    return use


def test_which_tools_repeat_and_which_run_alone():
    tools = builtin_tools(BUILTIN_NAMES)
    assert [t.name for t in tools if not t.idempotent] == ["edit", "bash"]
    assert [t.name for t in tools if t.exclusive] == ["write", "edit", "bash"]
    with pytest.raises(ValueError, match="'cat' is no built-in tool"):
        builtin_tools(["cat"])


async def test_an_agent_uses_them_in_the_working_directory(tree, monkeypatch):
    monkeypatch.chdir(tree)
    model = ScriptedModel([call("edit", path="a.txt", old_text="one", new_text="1"), "Done."])
    await Agent("coder", model=model, tools=[read, edit]).prompt("Go.")
    assert (tree / "a.txt").read_text() == "1\ntwo\n"


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("read", {}),
        ("ls", {}),
        ("grep", {"pattern": "."}),
        ("find", {"pattern": "*"}),
        ("write", {"content": "x"}),
        ("edit", {"old_text": "hidden", "new_text": "x"}),
    ],
)
async def test_no_file_tool_leaves_the_tree(tree, use, name, args):
    secret = tree.parent / "my tree 2/secret"
    links = {"file": secret, "folder": secret.parent, "loop": "loop", "new": f"{secret}2"}
    for link, target in links.items():
        (tree / link).symlink_to(target)
    for path in ("../my tree 2/secret", str(secret), "file", "folder/x", "loop/../file", "new"):
        with pytest.raises(ToolError, match="outside the working tree"):
            await use(name, path=path, **args)
    assert [p.read_text() for p in secret.parent.iterdir()] == ["hidden"]


@pytest.mark.parametrize("path", [".git/config", ".GIT/x", "sub/.git", "a/../.git/x", "alias/x"])
async def test_nothing_is_written_under_git(tree, use, path):
    (tree / ".git").mkdir()
    (tree / "alias").symlink_to(".git")
    with pytest.raises(ToolError, match=r"under \.git"):
        await use("write", path=path, content="x")
    assert await use("write", path=".github/.gitignore", content="é") != ""
    assert (tree / ".github/.gitignore").read_text() == "é"


async def test_only_read_enters_a_skills_folder(tree, use):
    skill = tree.parent / "my tree 2"
    assert await use("read", [skill], path=str(skill / "secret")) == "hidden"
    with pytest.raises(ToolError, match="outside"):
        await use("write", [skill], path=str(skill / "secret"), content="")


async def test_the_notes_of_read_lead_through_a_long_file(tree, use):
    lines = [f"{n} {'é' * 40}\n" for n in range(3000)]
    write_files(tree, {"long": "\ufeff" + "".join(lines).replace("\n", "\r\n")})
    pages, offset = [], "1"
    while offset:
        page, _, note = (await use("read", path="long", offset=int(offset))).partition("[Cut")
        pages.append(page)
        offset = note.partition("offset=")[2].rstrip(".]")
    assert "".join(pages) == "".join(lines)
    assert max(len(page.encode()) for page in pages) <= 50_000


async def test_a_huge_line_is_cut_and_still_searched(tree, use):
    write_files(tree, {"min.js": "x" * 500_000 + "needle\nnext\n"})
    assert len(await use("read", path="min.js")) < 50_200
    assert await use("read", path="min.js", offset=2) == "next\n"
    assert await use("grep", pattern="needle") == f"min.js:1: …{'x' * 494}needle"


@pytest.mark.parametrize(
    ("name", "args", "words"),
    [
        ("read", {"path": "none"}, "does not exist"),
        ("read", {"path": "."}, "is a folder"),
        ("read", {"path": "pipe"}, "is a pipe"),
        ("read", {"path": "blob"}, "is binary"),
        ("read", {"path": "a\0"}, "cannot be used"),
        ("read", {"path": "a.txt", "offset": 3}, "no line 3"),
        ("read", {"path": "a.txt", "limit": 0}, "1 or more"),
        ("ls", {"path": "a.txt"}, "is a file"),
        ("write", {"path": "new/", "content": ""}, "is a folder"),
        ("write", {"path": "pipe", "content": ""}, "is a pipe"),
        ("write", {"path": "a.txt/b", "content": ""}, "where a folder is needed"),
        ("edit", {"path": "a.txt", "old_text": "o", "new_text": ""}, "more than once"),
        ("edit", {"path": "a.txt", "old_text": "six", "new_text": ""}, "is not in"),
        ("edit", {"path": "a.txt", "old_text": "", "new_text": "x"}, "is empty"),
        ("grep", {"pattern": "("}, "unterminated subpattern.*`literal`"),
        ("grep", {"pattern": "x", "path": "pipe"}, "is a pipe"),
        ("find", {"pattern": "{a,b}" * 30}, "fewer braces"),
        ("bash", {"command": "echo no; exit 4"}, r"no\s+\[Exit status 4"),
        ("bash", {"command": "sleep 600", "timeout": 0.1}, "raise `timeout`"),
    ],
)
async def test_a_refusal_says_why(tree, use, name, args, words):
    os.mkfifo(tree / "pipe")
    write_files(tree, {"blob": b"\0\1"})
    with pytest.raises(ToolError, match=words):
        await use(name, **args)
    assert (tree / "a.txt").read_text() == "one\ntwo\n"


async def test_edit_keeps_all_else(tree, use):
    write_files(tree, {"a.txt": b"\xef\xbb\xbfone\r\ntwo\r\ncaf\xe9\n"})
    (tree / "a.txt").chmod(0o751)
    await use("edit", path="a.txt", old_text="\ntwo\n", new_text="\n\\1\n2\n")
    assert (tree / "a.txt").read_bytes() == b"\xef\xbb\xbfone\r\n\\1\r\n2\r\ncaf\xe9\n"
    assert [(p.name, p.stat().st_mode & 0o777) for p in tree.iterdir()] == [("a.txt", 0o751)]


@pytest.mark.parametrize("in_git", [True, False])
async def test_searches_skip_what_is_not_the_works_text(tree, use, in_git):
    write_files(tree, {"src/é.py": "hidden\r\n", "blob": b"\0hidden", ".git/note": "hidden"})
    os.mkfifo(tree / "pipe")
    (tree / "file").symlink_to(tree.parent / "my tree 2/secret")
    (tree / "folder").symlink_to(tree.parent / "my tree 2")
    if in_git:
        Repo(tree, {".git/info/exclude": "out/", "out/log": "hidden"})
        assert await use("grep", pattern="hidden", path="out") == "out/log:1: hidden"
    assert await use("grep", pattern="^hidden$") == "src/é.py:1: hidden"
    assert await use("find", pattern="*") == "a.txt\nblob\nsrc/é.py"


async def test_the_options_of_grep(tree, use):
    write_files(tree, {"b.py": "1\n2\nA(b\n3\n4\n", "c.md": "a(b"})
    found = await use("grep", pattern="a(b", literal=True, ignore_case=True, glob="*.py", context=1)
    assert found == "b.py-2- 2\nb.py:3: A(b\nb.py-4- 3"
    assert (await use("grep", pattern=".", limit=1)).startswith("a.txt:1: one\n[Cut after 1")
    assert await use("grep", pattern="six") == "[No matches.]"


async def test_grep_names_a_file_too_large_to_search(tree, use):
    os.truncate(tree / "a.txt", 32 * 2**20 + 1)
    assert (await use("grep", pattern="one")).endswith("over 33,554,432 bytes: a.txt]")
    with pytest.raises(ToolError, match="over 33,554,432 bytes"):
        await use("edit", path="a.txt", old_text="one", new_text="")


async def test_a_pathological_pattern_is_stopped(tree, use, monkeypatch):
    monkeypatch.setattr(searching, "SEARCH_SECONDS", 0.5)
    write_files(tree, {"a.txt": "a" * 100 + "!"})
    with pytest.raises(ToolError, match="Simplify the pattern"):
        await use("grep", pattern="(a+)+$")


@pytest.mark.parametrize(
    ("pattern", "path", "found"),
    [
        ("*.ts", ".", "src/a.ts src/x/b.ts"),
        ("src/*.ts", ".", "src/a.ts"),
        ("./src/**/*.{ts,tsx}", ".", "src/[id].tsx src/a.ts src/x/b.ts"),
        ("x/*", "src", "src/x/b.ts"),
        ("[id].tsx", ".", "src/[id].tsx"),
    ],
)
async def test_globs(tree, use, pattern, path, found):
    write_files(tree, dict.fromkeys(["src/a.ts", "src/x/b.ts", "src/[id].tsx"], ""))
    assert await use("find", pattern=pattern, path=path) == found.replace(" ", "\n")


async def test_ls(tree, use):
    write_files(tree, {"B/x": "", ".env": ""})
    assert await use("ls") == ".env\na.txt\nB/"
    assert "There are 3" in await use("ls", limit=2)


async def test_bash_works_in_the_tree_and_keeps_the_end(use):
    assert await use("bash", command="cat a.txt") == "one\ntwo\n"
    output = await use("bash", command="seq 100000")
    assert output.startswith("[Cut to the last 50,000 bytes") and output.endswith("\n100000\n")
