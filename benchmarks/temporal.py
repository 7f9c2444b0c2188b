"""What a visit costs on Temporal, with one worker and with two, beside the local driver.

    python -m benchmarks.temporal [--visits 1000] [--repeat 3] [--poll-rate 1000]

It starts Temporal's dev server and PostgreSQL on loopback. Each visit is an agent turn of one
model call, to a server in this process that answers at once. CPU is read from /proc, on Linux.
"""

import argparse
import os
import statistics
import tempfile
import time
import uuid
from contextlib import ExitStack
from pathlib import Path

from rabbet import load_flow
from rabbet.temporal import Temporal
from tests.support.postgres import PostgresServer
from tests.support.project import Project
from tests.support.server import ModelServer
from tests.support.temporal import TemporalServer, Worker

FLOW = """
    - id: each
      map-from: input
      max: 100000
      concurrency: {concurrency}
      do: [{{ id: one, agent: a, reads: [item] }}]
"""


def cpu(pid):
    """Seconds, with those of its children, which PostgreSQL's backends are."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK") + sum(map(cpu, children))


def measure(name, visits, engine, parts):
    """Visits a second, and each part's CPU milliseconds a visit."""
    flow = load_flow(name)
    before, began = {part: sum(map(cpu, pids)) for part, pids in parts.items()}, time.perf_counter()
    run = flow.run_sync([f"item {n}" for n in range(visits)], engine=engine)
    seconds = time.perf_counter() - began
    assert run.ok and len(run.output) == visits, run.error
    used = {part: sum(map(cpu, pids)) - before[part] for part, pids in parts.items()}
    return {"visits/s": visits / seconds} | {f"{p} ms": s * 1000 / visits for p, s in used.items()}


def report(label, samples):
    rates = [sample["visits/s"] for sample in samples]
    medians = (f"{key} {statistics.median(s[key] for s in samples):.1f}" for key in samples[0])
    print(f"{label:26} {', '.join(medians)} (visits/s from {min(rates):.0f} to {max(rates):.0f})")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--visits", type=int, default=1000)
    parser.add_argument("--repeat", type=int, default=3)
    parser.add_argument("--poll-rate", type=int, default=1000, help="a stock server has 20")
    options = parser.parse_args()
    with ExitStack() as stack:
        project = Project(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        project.flow(FLOW.format(concurrency=50), "wide", input="[string]")
        project.flow(FLOW.format(concurrency=1), "narrow", input="[string]")
        os.chdir(project.path)
        config = {"history.transferProcessorMaxPollRPS": options.poll_rate}
        server, postgres = map(stack.enter_context, (TemporalServer(config), PostgresServer()))
        os.environ |= stack.enter_context(ModelServer(lambda _: "Done.")).env
        os.environ["RABBET_STORE"] = postgres.new_database()
        [(folder,)] = postgres.sql("SHOW data_directory")
        database = Path(folder, "postmaster.pid").read_text().split()[0]

        queue, workers = uuid.uuid4().hex, []
        for count in (0, 1, 2):
            engine, parts = None, {"database": [database]}
            if count:
                worker = Worker(server.address, project.path, "--queue", queue)
                stack.callback(worker.process.kill)
                workers.append(worker.ready().process.pid)
                engine = Temporal(server.address, queue=queue)
                parts |= {"workers": workers, "Temporal": [server.pid]}
            measure("wide", 100, engine, parts)  # Imports and connections.
            for name, visits in (("wide", options.visits), ("narrow", options.visits // 10)):
                samples = [measure(name, visits, engine, parts) for _ in range(options.repeat)]
                report(f"{f'{count} worker(s)' if count else 'local'}, {name}", samples)
        print(f"load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")


if __name__ == "__main__":
    main()
