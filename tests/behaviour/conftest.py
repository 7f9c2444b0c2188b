"""What flows do, whichever engine drives them."""

import pytest

from rabbet import load_flow, runtime


class Local:
    """Runs the project's flow `main`."""

    async def run(self, input="go", **options):
        return await load_flow("main").run(input, **options)

    answer = staticmethod(runtime.answer)
    resume = staticmethod(runtime.resume)
    stop = staticmethod(runtime.stop)


@pytest.fixture
def engine(project):
    return Local()
