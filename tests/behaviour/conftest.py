"""What flows do, whichever engine drives them."""

import pytest

from rabbet import load_flow, runtime
from tests.support.temporal import OnTemporal, temporal_server  # noqa: F401


class Local:
    """Runs the project's flow `main`."""

    async def run(self, input="go", **options):
        return await load_flow("main").run(input, **options)

    answer = staticmethod(runtime.answer)
    resume = staticmethod(runtime.resume)
    stop = staticmethod(runtime.stop)


@pytest.fixture(params=["local", "temporal"])
async def engine(project, request):
    if request.param == "local":
        yield Local()
    else:
        async with OnTemporal(request.getfixturevalue("temporal_server")) as engine:
            yield engine
