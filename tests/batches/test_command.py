"""`rabbet batch` as a process: its exit statuses, kills, and a real model.

The questions are BANKING77's (PolyAI, CC BY 4.0). `BATCH_ROWS=3080` runs all of them.
"""

import csv
import json
import os
import pty
import signal
import subprocess
import threading
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest
from click.testing import CliRunner

from rabbet import Batch
from rabbet.cli.app import app
from rabbet.cli.render.batch_progress import progress_line
from rabbet.events import Spend, Tokens
from rabbet.store import open_store
from tests.support.llama import SMALL_MODEL, cached_model
from tests.support.project import COMMAND, user_texts, wait_until
from tests.support.server import error, silent, submit

BANKING = Path(__file__).parents[3] / "shared/banking77/test.csv"
ROWS = int(os.environ.get("BATCH_ROWS", "60"))
AT_ONCE = 8
APP = """
from typing import Literal, TypedDict
from rabbet import Agent

class Intent(TypedDict):
    category: str

class Topic(TypedDict):
    topic: Literal["card", "transfer", "other"]

intent = Agent("intent", output=Intent)
topic = Agent("topic", "Say what the customer asks about.", output=Topic)
"""


def read(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def questions():
    if not BANKING.exists():
        pytest.skip("the questions are not in ../shared/banking77")
    return [{name: cell.strip() for name, cell in row.items()} for row in read(BANKING)]


async def test_killed_three_times_it_ends_with_every_row_once(project, serve, questions):
    questions, out = questions[:ROWS], project.path / "out.csv"
    labels = {row["text"]: row["category"] for row in questions}
    answered, kill_at, is_time = [], [0], threading.Event()

    def reply(request):
        if len(answered) >= kill_at[0]:
            is_time.set()
            return silent()
        answered.append(text := user_texts(request)[0])
        return submit({"category": labels[text]})

    serve(reply)
    project.write("app.py", APP)
    command = ("batch", "app.py:intent", str(BANKING), "--out", "out.csv", "--limit", str(ROWS))
    # The SIGTERM leaves an output for the kills to keep whole.
    for fifth, number in enumerate([signal.SIGTERM, *[signal.SIGKILL] * 3], 1):
        kill_at[0] = ROWS * fifth // 5
        with project.start(*command) as process:
            wait_until(lambda: len(answered) == kill_at[0] and is_time.is_set())
            process.send_signal(number)
            assert process.wait() == (130 if number == signal.SIGTERM else -number)
        is_time.clear()
        assert [row["text"] for row in read(out)] == [row["text"] for row in questions]

    kill_at[0] = 2 * ROWS
    result = project.json(*command)
    rows = read(out)
    assert [(row["text"], row["output.category"], row["status"]) for row in rows] == [
        (row["text"], row["category"], "done") for row in questions
    ]
    runs = await open_store().runs(tags={"batch": result["batch"]}, limit=None)
    assert sorted(run.run for run in runs) == sorted(row["run"] for row in rows)
    assert (len(runs), result["tokens"]["total"]) == (ROWS, 15 * ROWS)
    # Only a reply that was on its way at a kill is asked for again.
    again = (Counter(answered) - Counter(row["text"] for row in questions)).total()
    assert again <= 4 * AT_ONCE
    print(f"{ROWS} rows, and {again} replies asked for again")
    assert not list(project.path.glob(".out*"))


def test_a_sample_on_the_embedded_model_with_a_bar(project, questions):
    cached_model()
    project.write("app.py", APP)
    arguments = [
        "app.py:topic",
        BANKING,
        "--out",
        "out.csv",
        "--limit",
        "3",
        "--model",
        SMALL_MODEL,
    ]
    ours, theirs = pty.openpty()
    environment, shown = {**os.environ, "TERM": "xterm"}, b""
    with subprocess.Popen([*COMMAND, "batch", *arguments], stderr=theirs, env=environment) as ran:
        os.close(theirs)
        with suppress(OSError):
            while data := os.read(ours, 4096):
                shown += data
    os.close(ours)
    assert ran.returncode == 0, shown
    assert "━" in shown.decode()
    assert b"3/3" in shown
    topics = [row["output.topic"] for row in read(project.path / "out.csv")]
    assert len(topics) == 3
    assert set(topics) <= {"card", "transfer", "other"}


def test_exit_statuses_and_messages(project, serve):
    def batch(*more):
        return CliRunner().invoke(app, ["batch", "main", "in.csv", "--out", "out.csv", *more])

    serve([error(400, "No \x1b[2J."), "Fine."])
    project.flow("- { id: one, agent: a }", input="{ n: integer }")
    project.write("in.csv", "n\nx\n1\ny\n")
    ran = batch("--json")
    assert (ran.exit_code, [f["line"] for f in json.loads(ran.stdout)["faults"]]) == (2, [2, 4])
    project.write("in.csv", "n\n1\n")
    assert [batch("--tag", "batch=x").exit_code, batch("--events", "in.csv").exit_code] == [2, 2]
    ran = batch()
    assert (ran.exit_code, ran.stdout, "\x1b" in ran.stderr) == (1, "", False)
    assert "failed: line 2: provider" in ran.stderr
    assert batch().exit_code == 0
    project.flow("- { id: sure, ask: 'Sure?', confirm: true }", input="{ n: integer }")
    ran = batch()
    assert (ran.exit_code, "rabbet answer" in ran.stderr) == (3, True), ran.stderr


def test_the_time_left_goes_by_the_rows_of_this_command():
    spend = Spend(Tokens(900, 100), 1.5)
    batch = Batch(
        name="b", out="", rows=3000, done=999, failed=1, pending=2000, ran=10, spend=spend
    )
    assert progress_line(batch, 20) == "1,000/3,000, 1 failed, 1,000 tokens, $1.50, 1:06:40 left"
