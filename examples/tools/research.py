"""The outside world of flows/research.md: Wikipedia, and a file.

rabbet run examples/flows/research.md '{"topic": "Tidal power"}' --model openai/gpt-5-mini
"""

import os
from pathlib import Path
from typing import TypedDict

import aiohttp

from rabbet import tool


class Page(TypedDict):
    url: str
    text: str


@tool(idempotent=True)
async def search_wikipedia(query: str, limit: int = 5) -> list[Page]:
    """The introductions of the pages that best match a search."""
    api = os.environ.get("WIKI_API", "https://en.wikipedia.org/w/api.php")
    asked = {"action": "query", "format": "json", "formatversion": "2", "prop": "extracts|info"}
    asked |= {"generator": "search", "gsrsearch": query, "gsrlimit": str(limit)}
    asked |= {"exintro": "1", "explaintext": "1", "inprop": "url"}
    async with (
        aiohttp.ClientSession(headers={"User-Agent": "rabbet-example"}) as session,
        session.get(api, params=asked, raise_for_status=True) as response,
    ):
        pages = (await response.json()).get("query", {}).get("pages", [])
    return [Page(url=page["fullurl"], text=page.get("extract", "")) for page in pages]


@tool(idempotent=True)
def save_text(path: str, text: str) -> str:
    """Write a file, and give its path."""
    Path(path).write_text(text, encoding="utf-8")
    return path
