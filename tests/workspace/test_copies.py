import asyncio
import os
import shutil
import subprocess
from itertools import count
from pathlib import Path

import pytest

from rabbet import workspace
from rabbet.workspace import Copies
from tests.support.repos import Repo, write_files

LINES = "".join(f"line {n}\n" for n in range(10))
LANDED = {"landed": True}


@pytest.fixture
def repo(tmp_path):
    files = {"a.txt": LINES, "sub/b.txt": "b\n", "gone": "g\n", ".gitignore": "*.env\n"}
    return Repo(tmp_path / "mon dépôt", files)


@pytest.fixture
def copies(repo):
    return Copies(repo.path, "run-1")


async def work(copies, name, files, parent=None):
    folder = await copies.open(name, parent)
    write_files(folder, files)
    return folder


def assert_nothing_left(repo):
    assert repo.worktrees() == []
    assert repo.git("for-each-ref", "refs/rabbet", "refs/heads/rabbet-copy") == ""
    assert list(Path(os.environ["XDG_DATA_HOME"]).glob("rabbet/copies/*")) == []


async def test_every_kind_of_change_lands_in_a_dirty_tree(repo, copies):
    repo.write({"gone": "stashed\n"})
    repo.git("stash")
    repo.write({"staged": "1"})
    repo.git("add", "staged")
    repo.write({"staged": "2", "brouillon été.txt": "mine\r\n"})
    before = repo.index_and_stash()
    names = ["deliver#2/work[1]@1", "deliver#2/work/1@1"]
    one, two = await asyncio.gather(*map(copies.open, names))
    assert (one / "staged").read_text() == "2"
    write_files(one, {"a.txt": LINES.replace("line 2", "two"), "x.bin": b"\0\xff\1"})
    (one / "gone").unlink()
    (one / "staged").chmod(0o755)
    subprocess.run("git add -A && git commit -qm Mine", shell=True, cwd=one, check=True)
    write_files(two, {"a.txt": LINES.replace("line 4", "four"), "brouillon été.txt": "ours \r\n"})
    (two / "gone").unlink()
    (two / "sub").rename(two / "moved")
    (two / "sub").symlink_to("moved")
    assert "+four" in await workspace.diff(two)

    assert await copies.land(names) == [LANDED, LANDED]
    assert repo.read("a.txt") == LINES.replace("line 2", "two").replace("line 4", "four")
    assert repo.read("brouillon été.txt") == "ours \r\n"
    assert repo.files()["x.bin"] == b"\0\xff\1"
    assert (repo.path / "sub").is_symlink() and repo.read("moved/b.txt") == "b\n"
    assert not (repo.path / "gone").exists()
    assert os.access(repo.path / "staged", os.X_OK)
    assert repo.index_and_stash() == before
    assert_nothing_left(repo)


async def test_a_conflict_stops_the_rest_and_loses_nothing(repo, copies):
    await work(copies, "1", {"a.txt": "first\n"})
    await work(copies, "2", {"a.txt": "second\n", "also": "2"})
    await work(copies, "3", {"third": "3"})
    first, second, third = entries = await copies.land(["1", "2", "3"])
    assert first == LANDED
    assert second["refused"] == "CONFLICT (content): Merge conflict in a.txt"
    assert third == {"landed": False, "branch": third["branch"]}
    assert repo.git("status", "--porcelain") == " M a.txt"
    assert await copies.land(["1", "2", "3"]) == entries
    await copies.forget()
    assert repo.git("show", f"{second['branch']}:a.txt", f"{third['branch']}:third") == "second\n3"
    assert repo.worktrees() == []


@pytest.mark.parametrize("name", ["my.env", "sub"])
async def test_an_ignored_file_in_the_way_refuses_the_whole_patch(repo, copies, name):
    repo.write({"my.env": "precious", "sub/my.env": "precious"})
    before = repo.files()
    folder = await copies.open("1")
    shutil.rmtree(folder / "sub")
    write_files(folder, {".gitignore": "", "a.txt": "changed", name: "theirs"})
    [entry] = await copies.land(["1"])
    assert name in entry["refused"]
    assert repo.files() == before


async def test_no_commit_identity_or_hook_is_needed(tmp_path, monkeypatch):
    repo = Repo(tmp_path / "new", {"sub/draft": "d"}, commit=False)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    for setting in ("user.useConfigOnly", "commit.gpgSign"):
        repo.git("config", setting, "true")
    for hook in ("post-checkout", "reference-transaction"):
        repo.write({f".git/hooks/{hook}": "#!/bin/sh\nexit 1"})
        (repo.path / ".git/hooks" / hook).chmod(0o755)
    copies = Copies(repo.path / "sub", "run-1")
    await work(copies, "日本 語", {"new": "n"})
    assert await copies.land(["日本 語", "never opened"]) == [LANDED, LANDED]
    assert repo.files() == {"sub/draft": b"d", "sub/new": b"n"}
    assert_nothing_left(repo)


async def test_work_in_inner_repositories_lands(repo, copies):
    Repo(repo.path / "module", {"m": "old"})
    repo.git("add", "module")
    folder = await copies.open("1")
    assert (folder / "module/m").read_text() == "old"
    write_files(folder, {"module/m": "new"})
    Repo(folder / "made", {"n": "made"}, commit=False)
    assert await copies.land(["1"]) == [LANDED]
    assert (repo.read("module/m"), repo.read("made/n")) == ("new", "made")


async def test_nested_copies_are_shelved_and_taken_back(repo, copies):
    await work(copies, "outer", {"o": "o"})
    await work(copies, "inner", {"i": "i"}, "outer")
    await copies.open("idle")
    assert sorted((await copies.shelve()).values()) == repo.branches()[1:]
    assert (len(repo.branches()), repo.worktrees()) == (3, [])

    later = Copies(repo.path, "run-1")
    assert [await later.exists(n) for n in ("inner", "idle", "other")] == [True, True, False]
    inner = await later.open("inner", "outer")
    assert (inner / "o").read_text() + (inner / "i").read_text() == "oi"
    assert await later.land(["inner"], "outer") == [LANDED]
    assert "i" not in repo.files()
    assert await later.land(["outer"]) == [LANDED]
    assert repo.read("o") + repo.read("i") == "oi"
    await later.forget()
    assert_nothing_left(repo)


async def test_a_lost_folder_is_made_afresh(copies):
    await work(copies, "1", {"early": ""})
    await copies.shelve()
    shutil.rmtree(await work(copies, "1", {"late": ""}))
    assert not await copies.exists("1")
    assert not (await copies.open("1") / "early").exists()


async def test_a_run_outside_git_has_nothing_to_put_away(tmp_path):
    copies = Copies(tmp_path, "run-1")
    assert await copies.shelve() == {}
    await copies.forget()
    assert list(tmp_path.iterdir()) == []


async def test_cancelling_waits_for_the_step_in_hand(repo, copies):
    task = asyncio.create_task(copies.open("1"))
    await asyncio.sleep(0)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert len(repo.worktrees()) == 1
    await copies.forget()
    assert_nothing_left(repo)


class Crash(Exception):
    pass


async def test_a_crash_after_any_change_loses_and_repeats_nothing(tmp_path, monkeypatch):
    call = subprocess.call
    changes = {"update-ref", "branch", "worktree", "read-tree", "apply"}
    left = 0

    def crashing(argv, **options):
        nonlocal left
        code = call(argv, **options)
        if changes & set(argv) and (left := left - 1) == 0:
            raise Crash
        return code

    async def despite_a_crash(step, *args):
        try:
            return await step(*args)
        except Crash:
            return await step(*args)

    monkeypatch.setattr(subprocess, "call", crashing)
    for point in count(1):
        left = point
        repo = Repo(tmp_path / str(point), {"log": "x\n" * 9, "gone": ""})
        copies = Copies(repo.path, "run-1")
        folder = await despite_a_crash(copies.open, "1")
        write_files(folder, {"log": "x\n" * 10})
        (folder / "gone").unlink()
        await despite_a_crash(copies.shelve)
        await despite_a_crash(copies.open, "1")
        assert await despite_a_crash(copies.land, ["1"]) == [LANDED]
        assert repo.files() == {"log": b"x\n" * 10}
        assert_nothing_left(repo)
        if left > 0:
            break
    assert point > 15
