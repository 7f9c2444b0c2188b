"""Each resume parses the same YAML, source and bytecode again, which would take half the time."""

import dis
from contextlib import contextmanager
from functools import lru_cache
from types import SimpleNamespace
from unittest.mock import patch

from rabbet.flow.read import document
from rabbet.runtime.catalogue import python_tools


@contextmanager
def parsing_once():
    """Only functions that always give the same result for the same text are remembered."""
    parser, disassemble = document.YAML, dis.get_instructions

    @lru_cache(maxsize=512)
    def instructions(code):
        return list(disassemble(code))

    @lru_cache(maxsize=32)
    def parse(text):
        return list(parser(typ="safe", pure=True).parse(text))

    with (
        patch.object(dis, "get_instructions", lambda code: iter(instructions(code))),
        patch.object(document, "YAML", lambda **_: SimpleNamespace(parse=parse)),
        patch.object(python_tools, "code_of", lru_cache(python_tools.code_of)),
    ):
        yield
