import asyncio
import sys
from pathlib import Path

import pytest

from rabbet.models import endpoint_model
from rabbet.workspace import ScriptResult, run_script

SLEEPER = "trap '' TERM; sleep 600 & echo $! > draft; mv draft pid"


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


async def sleeper_ends(folder):
    stat = Path("/proc", (folder / "pid").read_text().strip(), "stat")

    def ended():
        try:
            return stat.read_text().split()[2] == "Z"
        except OSError:
            return True

    await until(ended)


needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="looks at /proc")


async def test_outputs_are_interleaved_and_stdin_is_closed(tmp_path):
    ran = await run_script("echo a; echo b >&2; cat; echo c; exit 3", tmp_path, 60)
    assert ran == ScriptResult(3, "a\nb\nc\n", False)


async def test_a_signal_is_a_status(tmp_path):
    assert (await run_script("kill -9 $$", tmp_path, 60)).code == 137


async def test_only_the_end_is_kept_in_whole_characters(tmp_path):
    ran = await run_script("yes € | head -n 2000000; printf '\\377.'", tmp_path, 60)
    assert ran.cut
    assert ran.output == "€\n" * 1999 + "\ufffd."


async def test_a_large_script_saved_on_windows_knows_its_place(tmp_path):
    (tmp_path / "my scripts").mkdir()
    (tmp_path / "my scripts/lib.sh").write_text('echo "${BASH_SOURCE[0]}"')
    lines = ["\ufeff#!/bin/bash", "set -eu", *["# padding"] * 50_000, 'cd "$(dirname "$0")"']
    lines += ['echo "${BASH_SOURCE[0]}"', ". ./lib.sh", "false", "echo never"]
    ran = await run_script("\r\n".join(lines), tmp_path, 60, name="my scripts/check.sh")
    assert (ran.code, ran.output) == (1, "my scripts/check.sh\n./lib.sh\n")


async def test_keys_are_withheld(tmp_path, monkeypatch):
    for name in ("OPENAI_API_KEY", "ANY_API_KEY", "RABBET_STORE", "RABBET_SERVE_TOKEN"):
        monkeypatch.setenv(name, "hush")
    monkeypatch.setenv("PLAIN", "kept")
    ran = await run_script('env | grep -c =hush; echo "$PLAIN"', tmp_path, 60)
    assert ran.output == "0\nkept\n"


async def test_a_key_is_withheld_under_any_name(tmp_path, monkeypatch):
    monkeypatch.setenv("GATEWAY", "sk-given-in-code")
    monkeypatch.setenv("GROQ_API_KEY", "sk-from-the-environment")
    monkeypatch.setenv("SPARE", "sk-from-the-environment")
    endpoint_model("openai/m", base_url="https://gw.example/v1", api_key="sk-given-in-code")
    assert (await run_script('echo "[$GATEWAY$SPARE]"', tmp_path, 60)).output == "[]\n"


async def test_a_timeout_keeps_the_output_so_far(tmp_path):
    ran = await run_script("echo begun; trap '' TERM; sleep 600", tmp_path, 1)
    assert (ran.timed_out, ran.output) == (True, "begun\n")


@needs_proc
async def test_a_background_child_neither_hangs_the_call_nor_outlives_it(tmp_path):
    assert await run_script(SLEEPER, tmp_path, 60) == ScriptResult(0, "", False)
    await sleeper_ends(tmp_path)


@needs_proc
async def test_cancelling_kills_the_group(tmp_path):
    task = asyncio.create_task(run_script(f"{SLEEPER}; wait", tmp_path, None))
    await until((tmp_path / "pid").exists)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    await sleeper_ends(tmp_path)


@needs_proc
async def test_the_group_dies_with_a_killed_parent(tmp_path):
    program = (
        "import asyncio, sys, rabbet.workspace as w\n"
        "asyncio.run(w.run_script(sys.argv[1], '.', None))"
    )
    parent = await asyncio.create_subprocess_exec(
        sys.executable, "-c", program, f"{SLEEPER}; wait", cwd=tmp_path
    )
    await until((tmp_path / "pid").exists)
    parent.kill()
    await parent.wait()
    await sleeper_ends(tmp_path)
