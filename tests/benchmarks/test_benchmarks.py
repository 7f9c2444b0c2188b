"""The benchmarks still run. Each workload checks its own answers; nothing here is timed."""

import asyncio
import importlib
import subprocess
import sys
import time
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


@pytest.fixture(scope="module")
def load():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(BENCHMARKS)
        yield importlib.import_module


@pytest.fixture(scope="module")
def base_url(load):
    with load("peers").model_server() as url:
        yield url


@pytest.mark.parametrize(
    ("workload", "size"),
    [
        ("turn", {"runs": 1}),
        ("long", {"steps": 5}),
        ("crowd", {}),
        ("stream", {"deltas": 5}),
        ("start", {}),
        ("durable", {"iterations": 3, "items": 3}),
    ],
)
async def test_rabbet_gives_each_figure_of_the_table(load, base_url, workload, size):
    workloads = load("workloads")
    trial = workloads.Trial(load("contestants.with_rabbet"), base_url, 3, time.time())
    figures = await workloads.WORKLOADS[workload](trial, **size)
    assert {row.figure for row in load("report").ROWS if row.workload == workload} <= set(figures)
    assert not figures.get("errors")
    assert figures.get("synchronous", "FULL") == "FULL"


@pytest.mark.parametrize(
    "steps",
    [
        ["map", "resume"],
        ["runs"],
        ["batch", "again"],
        ["conversation"],
        ["nodes"],
        ["loops"],
        ["record"],
    ],
)
def test_each_growth_workload_runs(load, base_url, steps, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", base_url)
    sized = load("sized_workloads")
    for step in steps:
        assert asyncio.run(sized.WORKLOADS[step](sized.Trial(10, base_url, tmp_path)))


def test_the_table_is_in_floors_and_marks_what_is_missed(load):
    medians = {
        ("turn", "floor"): {"cpu_ms_per_call": 0.2},
        ("turn", "rabbet"): {"cpu_ms_per_call": 0.5},
        ("turn", "peer"): {},
        ("crowd", "floor"): {"cpu_s": 2},
        ("crowd", "rabbet"): {"cpu_s": 3, "errors": 4},
    }
    assert load("report").in_floors(medians).splitlines()[2:] == [
        "| `turn`: CPU a model call | 0.20 ms | 2 | 2.50, over the limit | failed |",
        "| `crowd`: CPU | 2.00 s | 2 | 1.50, 4 errors | – |",
    ]


@pytest.mark.parametrize(
    ("command", "row"),
    [
        ("peers.py --contestant rabbet --workload start --rounds 1", "| `start`: "),
        ("growth.py --workload loops", "| 3 → 30 |"),
        pytest.param(
            "serving.py --alone --rounds 1 --chats 1 --streams 0",
            "| 50 words at once; ",
            marks=pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc"),
        ),
    ],
)
def test_the_commands_print_their_tables(command, row):
    done = subprocess.run(
        [sys.executable, *command.split()], cwd=BENCHMARKS, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert row in done.stdout
