"""The benchmarks still run. Each workload checks its own answers; nothing here is timed."""

import asyncio
import importlib
import subprocess
import sys
import time
from pathlib import Path

import pytest

from rabbet.evals import load_suite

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
        ("durable-turn", {"runs": 1}),
        ("workflow", {"steps": 3}),
        ("idle", {"settling": 0.05, "watched": 0.05}),
    ],
)
@pytest.mark.parametrize("contestant", ["with_rabbet", "floor"])
async def test_each_figure_of_the_tables_is_given(load, base_url, contestant, workload, size):
    workloads = load("workloads")
    trial = workloads.Trial(load(f"contestants.{contestant}"), base_url, 3, time.time())
    figures = await workloads.WORKLOADS[workload](trial, **size)
    assert {row.figure for row in load("report").ROWS if row.workload == workload} <= set(figures)
    assert not figures.get("errors")


@pytest.mark.parametrize(
    "steps",
    [
        ["map", "resume"],
        ["loop"],
        ["steps"],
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


def rounds(figure, *values, **more):
    return {round: {figure: value, **more} for round, value in enumerate(values)}


def test_the_tables_pair_each_round_and_mark_what_is_missed(load):
    samples = {
        ("turn", "floor"): rounds("cpu_ms_per_call", 0.2, 0.4, 0.1),
        ("turn", "rabbet"): rounds("cpu_ms_per_call", 0.5, 0.8, 0.3),
        ("turn", "peer"): rounds("failure", "exit status 1"),
        ("workflow", "floor"): rounds("cpu_us_per_step", 10),
        ("workflow", "rabbet"): rounds("cpu_us_per_step", 20, errors=4),
        ("workflow", "slow"): rounds("cpu_us_per_step", 100),
        ("workflow", "quick"): rounds("cpu_us_per_step", 40),
        ("idle", "rabbet"): rounds("percent_of_a_core", 0.5),
    }
    assert [row for row in load("report").tables(samples).splitlines() if "`" in row] == [
        "| `turn`: CPU a model call | 0.20 (0.10–0.40) ms | 2.1 "
        "| 2.50 (2.00–3.00), over the limit | failed |",
        "| `workflow`: CPU a step | 10.0 µs | – | 2.00, 4 errors | 10.0 | 4.00 |",
        "| `workflow`: CPU a step, over the best peer's (quick) | 1/3 | 0.50, over the limit |",
        "| `idle`: percent of a core | 2 | 0.50 |",
    ]


def test_the_suites_for_local_models_load(tmp_path, monkeypatch):
    table = tmp_path / "test.csv"
    table.write_text("text,category\n" + "Where is my card?,card\n" * 30 + "Is there a fee?,fee\n")
    monkeypatch.setenv("BANKING77", str(table))
    suites = (
        load_suite(BENCHMARKS / "local_models" / name) for name in ("intents.py", "tool_use.py")
    )
    assert [len(suite.cases) for suite in suites] == [2, 20]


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
