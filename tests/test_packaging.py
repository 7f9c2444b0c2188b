"""The package as users get it: installed outside the checkout, from a wheel or from git."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.llama import SMALL_MODEL, need_local_extra
from tests.support.needs import PROJECT, missing


def run(*command, **options):
    ran = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout


def wheel(folder):
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", folder, PROJECT)
    return next(folder.glob("*.whl"))


def git_url(_):
    if not (PROJECT / ".git").exists():
        missing("this copy of the project is no git repository")
    return f"git+{PROJECT.as_uri()}"


@pytest.mark.timeout(600)
@pytest.mark.parametrize("source", [wheel, git_url])
def test_debate_runs_on_the_real_model_outside_the_checkout(source, tmp_path):
    need_local_extra()
    site = tmp_path / "site"
    install = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation"]
    run(*install, "--no-index", "--target", site, source(tmp_path))
    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}

    found = run(sys.executable, "-c", "import rabbet; print(rabbet.__file__)", **outside)
    assert found.startswith(str(site)) and (site / "rabbet" / "py.typed").exists()
    if source is git_url:  # It is built alike, so the model need not debate twice.
        assert "judge" in run(site / "bin" / "rabbet", "plan", "debate", **outside)
        return
    command = [site / "bin" / "rabbet", "run", "debate", "Is tea best?", "--model", SMALL_MODEL]
    decision = json.loads(run(*command, **outside))
    assert set(decision) == {"winner", "answer", "reason"}
