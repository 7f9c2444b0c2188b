import pytest

from rabbet import workspace
from rabbet.workspace import GitError
from tests.support.repos import Repo


@pytest.fixture
def repo(tmp_path):
    files = {"a.txt": "one\n", "sub/b.txt": "two\n", ".gitignore": "build/\n"}
    return Repo(tmp_path / "mon dépôt", files)


async def test_only_a_folder_that_git_sees_is_a_repository(repo, tmp_path):
    repo.write({"build/x": ""})
    folders = [repo.path, repo.path / "sub", repo.path / "build", tmp_path, tmp_path / "gone"]
    assert [await workspace.is_repository(f) for f in folders] == [True, True, False, False, False]
    assert await workspace.tree_state(tmp_path) is None
    with pytest.raises(GitError, match="not a git repository"):
        await workspace.diff(tmp_path)


async def test_diff_ignores_the_users_settings_and_leaves_the_index(repo):
    settings = {"diff.external": "false", "color.ui": "always", "diff.noprefix": "true"}
    for setting in settings.items():
        repo.git("config", *setting)
    assert await workspace.diff(repo.path) == ""
    repo.write({"a.txt": "uno\n", "été.txt": "new\n", "build/x": "ignored"})
    Repo(repo.path / "empty", commit=False)
    before = repo.index_and_stash()
    diff = await workspace.diff(repo.path)
    assert "+++ b/a.txt\n@@ -1 +1 @@\n-one\n+uno\n" in diff
    assert "+++ b/été.txt\n@@ -0,0 +1 @@\n+new\n" in diff
    assert "ignored" not in diff
    assert repo.index_and_stash() == before


async def test_diff_is_cut_and_needs_no_commit(tmp_path):
    repo = Repo(tmp_path, {"big": "é\n" * 50_000}, commit=False)
    diff = await workspace.diff(repo.path)
    assert 59_990 < len(diff.encode()) <= 60_000
    assert diff.endswith("cut here, at 60,000 bytes.]\n")


async def test_the_state_follows_content_alone(repo):
    first = await workspace.tree_state(repo.path)
    repo.write({"a.txt": "one\n", "build/x": ""})
    assert await workspace.tree_state(repo.path) == first
    repo.write({"new": "1"})
    second = await workspace.tree_state(repo.path)
    repo.write({"new": "2"})
    third = await workspace.tree_state(repo.path)
    assert len({first, second, third}) == 3
    await workspace.commit(repo.path, "main", "Add")
    assert await workspace.tree_state(repo.path) == third


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("Réparer l'été: ~^..lock", "reparer-l-ete-lock"),
        ("", "run"),
        ("日本語", "run"),
        ("abc " * 100_000, "-".join(["abc"] * 10)),
    ],
    ids=["accents", "empty", "japanese", "long"],
)
async def test_any_text_names_a_free_branch(repo, text, name):
    assert await workspace.free_branch(repo.path, text) == f"rabbet/{name}"
    repo.git("branch", f"rabbet/{name}")
    repo.git("branch", f"rabbet/{name}-2/inner")
    assert await workspace.free_branch(repo.path, text) == f"rabbet/{name}-3"


@pytest.mark.parametrize("born", [True, False])
async def test_commit_makes_the_branch_only_when_there_is_work(tmp_path, born):
    repo = Repo(tmp_path, commit=born)
    assert await workspace.commit(repo.path, "rabbet/x", "Nothing") is None
    assert await workspace.current_branch(repo.path) == "main"
    message = "--amend $(touch pwned) é\n\n# A heading"
    for content in "12":
        repo.write({"new": content})
        sha = await workspace.commit(repo.path, "rabbet/x", message)
        assert sha == repo.git("rev-parse", "rabbet/x") == await workspace.head(repo.path)
    assert repo.git("log", "-1", "--format=%an|%B") == f"Test|{message}"
    assert repo.git("status", "--porcelain") == ""


async def test_commit_refuses_once_head_has_left(repo):
    repo.git("branch", "rabbet/x")
    with pytest.raises(GitError, match="git switch rabbet/x"):
        await workspace.commit(repo.path, "rabbet/x", "Late")


async def test_a_hook_may_refuse_a_commit(repo):
    repo.write({".git/hooks/pre-commit": "#!/bin/sh\necho lint failed; exit 1", "new": "kept"})
    (repo.path / ".git/hooks/pre-commit").chmod(0o755)
    with pytest.raises(GitError, match="lint failed"):
        await workspace.commit(repo.path, "rabbet/x", "Try")
    assert repo.read("new") == "kept"


async def test_a_subfolder_is_diffed_and_committed_alone(repo):
    repo.write({"a.txt": "outside\n", "sub/c.txt": "inside\n"})
    repo.git("add", "a.txt")
    diff = await workspace.diff(repo.path / "sub")
    assert "+++ b/c.txt" in diff
    assert "outside" not in diff
    await workspace.commit(repo.path / "sub", "rabbet/x", "Inside")
    assert repo.git("status", "--porcelain") == "M  a.txt"
