"""The person's commands as a server does them: through a `Runtime`, with a reader on the stream."""

from rabbet import Runtime


async def start(program, input, run, launch_options, options):
    async with Runtime([program], **options) as runtime:
        return await _follow(await runtime.start(program, input, run_id=run, **launch_options))


async def answer(program, run, said, options):
    async with Runtime([program], **options) as runtime:
        await runtime.get(run).answer(**said)
        return await _follow(runtime.get(run))


async def take_up(program, run, options):
    async with Runtime([program], **options) as runtime:
        return await _follow(await runtime.get(run))


async def _follow(handle):
    async for _ in handle.stream():
        pass
    return await handle.result()
