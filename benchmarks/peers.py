"""Measures agent runtimes side by side against a local scripted model.

Every sample runs in a fresh process, and contestants take turns within a round.
The tables go to stdout, and progress to stderr.
On a slow machine some peers need more than the default `--timeout` for `crowd`:
raise it, or lower `--crowd-size`.
"""

import argparse
import json
import os
import platform
import resource
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from report import DURABLE_WORKLOADS, machine, tables
from workloads import WORKLOADS, Figures

HERE = Path(__file__).parent
AGENT_WORKLOADS = ("turn", "long", "crowd", "stream", "start")
ALL_WORKLOADS = AGENT_WORKLOADS + DURABLE_WORKLOADS


class Contestant(NamedTuple):
    module: str
    packages: tuple[str, ...]
    workloads: tuple[str, ...] = AGENT_WORKLOADS
    is_peer: bool = True


# To add a contestant, write a module as `contestants/__init__.py` describes and list it here.
CONTESTANTS = {
    "floor": Contestant("contestants.floor", ("aiohttp", "msgspec"), ALL_WORKLOADS, False),
    "rabbet": Contestant(
        "contestants.with_rabbet", ("rabbet", "pydantic"), tuple(WORKLOADS), False
    ),
    "openai": Contestant("contestants.with_openai", ("openai",)),
    "pydantic-ai": Contestant(
        "contestants.with_pydantic_ai",
        ("pydantic-ai-slim", "dbos", "openai"),
        (*AGENT_WORKLOADS, "durable-turn", "workflow"),
    ),
    "openai-agents": Contestant("contestants.with_openai_agents", ("openai-agents", "openai")),
    "langgraph": Contestant(
        "contestants.with_langgraph",
        ("langgraph", "langchain", "langchain-openai", "langgraph-checkpoint-sqlite", "openai"),
        ALL_WORKLOADS,
    ),
    "agno": Contestant("contestants.with_agno", ("agno", "openai")),
}


@contextmanager
def model_server() -> Iterator[str]:
    command = [sys.executable, str(HERE / "model_server.py"), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout is not None
            yield f"http://127.0.0.1:{int(server.stdout.readline())}/v1"
        finally:
            server.terminate()


def clean_environment() -> dict[str, str]:
    """Keys, proxies and tracing settings in the caller's own must not reach a contestant."""
    inherited = ("PATH", "PYTHONPATH", "TMPDIR")
    return {name: os.environ[name] for name in inherited if name in os.environ}


def take_sample(script_and_arguments: list[str], timeout_s: float) -> Figures:
    try:
        worker = subprocess.run(
            [sys.executable, *script_and_arguments],
            cwd=HERE,
            env=clean_environment(),
            capture_output=True,
            text=True,
            timeout=timeout_s,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return {"failure": f"not finished after {timeout_s:g} s"}
    if worker.returncode:
        return {"failure": f"exit status {worker.returncode}: {worker.stderr[-1000:]}"}
    figures: Figures = json.loads(worker.stdout.splitlines()[-1])
    return {
        name: round(value, 4) if isinstance(value, float) else value
        for name, value in figures.items()
    }


def medians(samples: list[Figures]) -> dict[str, float]:
    columns: dict[str, list[float]] = {}
    for sample in samples:
        for name, value in sample.items():
            if not isinstance(value, str):
                columns.setdefault(name, []).append(value)
    return {name: round(statistics.median(values), 3) for name, values in columns.items()}


def allow_open_files(count: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < count:
        resource.setrlimit(resource.RLIMIT_NOFILE, (count if hard < 0 else min(count, hard), hard))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--contestant", nargs="+", choices=CONTESTANTS, default=list(CONTESTANTS))
    parser.add_argument("--workload", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=9, help="samples of the floor and Rabbet")
    parser.add_argument(
        "--peer-rounds", type=int, default=3, help="samples of a peer, and of `idle`"
    )
    parser.add_argument("--crowd-size", type=int, default=1000, help="runs in `crowd` and `idle`")
    parser.add_argument("--timeout", type=float, default=90, help="seconds allowed per sample")
    parser.add_argument("--json", type=Path, help="a file for every sample and median")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    samples: dict[tuple[str, str], dict[int, Figures]] = {
        (workload, name): {}
        for workload in arguments.workload
        for name in ("floor", *arguments.contestant)
        if workload in CONTESTANTS[name].workloads
    }
    packages = sorted({package for _, name in samples for package in CONTESTANTS[name].packages})
    versions = {"python": platform.python_version()} | {name: version(name) for name in packages}

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Unwind, so that children stop.
    allow_open_files(4096)
    with model_server() as base_url:
        for done in range(1, arguments.rounds + 1):
            # Peers take most of the time, so they run in fewer rounds, spread over the whole.
            peers_due = round(done * arguments.peer_rounds / arguments.rounds)
            for (workload, name), taken in samples.items():
                if (CONTESTANTS[name].is_peer or workload == "idle") and len(taken) >= peers_due:
                    continue
                trial = [CONTESTANTS[name].module, workload, base_url, str(arguments.crowd_size)]
                command = ["workloads.py", *trial, str(time.time())]
                taken[done] = take_sample(command, arguments.timeout)
                print(workload, name, taken[done], file=sys.stderr)

    results = [
        {"workload": workload, "contestant": name, "median": medians(taken), "samples": taken}
        for (workload, name), rounds in samples.items()
        if (taken := list(rounds.values()))
    ]
    if arguments.json:
        arguments.json.write_text(json.dumps({"versions": versions, "results": results}, indent=2))
    print(tables(samples))
    print(f"\n{machine()}; {', '.join(f'{name} {versions[name]}' for name in packages)}.")
    every_sample = [sample for taken in samples.values() for sample in taken.values()]
    return int(any(sample.get("failure") or sample.get("errors") for sample in every_sample))


if __name__ == "__main__":
    sys.exit(main())
