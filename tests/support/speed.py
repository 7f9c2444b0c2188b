"""Hooks that shorten a run of the whole suite. They change no test."""

import gc

# Each worker takes whole files, in order. A long file that began last would leave the others idle.
LONGEST = (
    "tests/temporal/",
    "tests/dashboard/test_browser.py",
    "tests/dashboard/test_inbox.py",
    "tests/dashboard/test_reading.py",
    "tests/cli/",
    "tests/batches/test_command.py",
    "tests/benchmarks/",
    "tests/server/test_command.py",
    "tests/runtime/test_cuts.py",
    "tests/runtime/test_kills.py",
    "tests/runtime/test_stress.py",
    "tests/workflows/test_commands.py",
    "tests/flow/test_limits.py",
    "tests/simulation/",
    "tests/test_packaging.py",
    "tests/api/test_typing.py",
)


def pytest_collection_modifyitems(config, items):
    if hasattr(config, "workerinput"):
        items.sort(key=lambda item: not item.nodeid.startswith(LONGEST))


def pytest_collection_finish():
    """Spare each later garbage collection a search through all that the test files imported."""
    gc.collect()
    gc.freeze()
