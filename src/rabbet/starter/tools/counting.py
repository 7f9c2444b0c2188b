from rabbet import tool


@tool(idempotent=True)
def count_words(text: str) -> int:
    """How many words a text has."""
    return len(text.split())
