"""The columns that the `extract` flow fills in, unless a project has a class of this name."""

import datetime
from decimal import Decimal

from pydantic import BaseModel, Field


class Extracted(BaseModel):
    """The main facts of one document."""

    kind: str = Field(description="Such as invoice, receipt, contract or letter.")
    title: str
    date: datetime.date | None = Field(None, description="When it was issued.")
    sender: str | None = None
    recipient: str | None = None
    reference: str | None = Field(None, description="Its own number, such as an invoice's.")
    total: Decimal | None = Field(None, description="The whole amount, with no currency sign.")
    currency: str | None = Field(None, description="As a code, such as EUR.")
    summary: str = Field(description="One sentence.")
