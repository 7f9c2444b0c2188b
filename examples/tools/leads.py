"""The outside world of flows/leads.md: a CSV file, and crm.db, which stands for a CRM.

rabbet run examples/flows/leads.md '{"leads": "examples/leads.csv", "product": "Door hinges"}'
"""

import csv
import sqlite3
from contextlib import closing
from pathlib import Path

from pydantic import BaseModel

from rabbet import tool


class Lead(BaseModel):
    email: str
    company: str
    notes: str = ""


@tool(idempotent=True)
def read_leads(file: Path) -> list[Lead]:
    """The rows of a CSV file."""
    with file.open(encoding="utf-8-sig", newline="") as lines:
        return [Lead.model_validate(row) for row in csv.DictReader(lines)]


@tool(idempotent=True)
def save_lead(lead: Lead, score: int, mail: str = "") -> None:
    """File a lead, with the draft of a mail if it has one. Nothing is sent."""
    with closing(sqlite3.connect("crm.db", timeout=60)) as crm, crm:
        crm.execute("CREATE TABLE IF NOT EXISTS leads (email PRIMARY KEY, company, score, mail)")
        row = (lead.email, lead.company, score, mail)
        crm.execute("REPLACE INTO leads VALUES (?, ?, ?, ?)", row)
