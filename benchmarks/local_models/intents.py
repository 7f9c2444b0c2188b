"""Can a model choose among the 77 intents of BANKING77 (PolyAI, CC BY 4.0)?

`BANKING77` is the path of that data set's `test.csv`. It lists 40 questions for each intent in
turn, so every 30th row gives 103 questions that cover all the intents.
"""

import csv
import os
from pathlib import Path
from typing import Literal

from pydantic import create_model

from rabbet import Agent, Settings
from rabbet.evals import Case, Suite

with Path(os.environ["BANKING77"]).open(encoding="utf-8", newline="") as file:
    ROWS = list(csv.DictReader(file))

INTENTS = tuple(sorted({row["category"] for row in ROWS}))

sorter = Agent(
    "sorter",
    "A customer of a bank asks a question. Choose the intent that fits it best.",
    output=create_model("Sorted", intent=Literal[INTENTS]),
    settings=Settings(temperature=0),
)

suite = Suite(
    "banking77",
    sorter,
    [Case(row["text"].strip(), expect={"intent": row["category"]}) for row in ROWS[::30]],
)
