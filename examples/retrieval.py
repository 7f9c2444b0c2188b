"""An agent that answers from documents, which it searches with the vector library USearch.

pip install usearch
python examples/retrieval.py "How long do refunds take?"
"""

import asyncio
import os
import sys

import numpy as np
from usearch.index import Index

from rabbet import Agent, Context, tool
from rabbet.models import embed

EMBEDDINGS = os.environ.get("EMBEDDINGS", "openai/text-embedding-3-small")
PASSAGES = [
    "Refunds reach your card within five working days.",
    "Delivery is free for orders above $50.",
    "Hinges have a warranty of ten years.",
]


async def vectors_of(texts: list[str]) -> np.ndarray:
    vectors, _ = await embed(EMBEDDINGS, texts)
    return np.array(vectors, dtype=np.float32)


@tool(idempotent=True)
async def search(query: str, context: Context[Index]) -> list[str]:
    """Find the passages of the handbook that are nearest to the query."""
    [vector] = await vectors_of([query])
    return [PASSAGES[key] for key in context.deps.search(vector, 2).keys]


clerk = Agent("clerk", "Search the handbook, and answer only from it.", tools=[search])


async def main(question: str) -> None:
    vectors = await vectors_of(PASSAGES)
    index = Index(ndim=vectors.shape[1], metric="cos")
    index.add(np.arange(len(PASSAGES)), vectors)
    print((await clerk.prompt(question, deps=index)).output)


if __name__ == "__main__":
    asyncio.run(main(" ".join(sys.argv[1:]) or "How long do refunds take?"))
