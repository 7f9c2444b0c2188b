"""Takes the docs' pictures of the dashboard, from a demo store whose replies are scripted."""

import argparse
import asyncio
import os
import socket
import tempfile
from contextlib import chdir
from pathlib import Path

from playwright.async_api import Page, async_playwright

from benchmarks import demo
from rabbet import load_flow
from rabbet.cli.detached import DetachedControl
from rabbet.dashboard import serving
from rabbet.dashboard.export import run_as_html
from rabbet.dashboard.playground.launching import ApplicationLauncher
from rabbet.store import Store, open_store
from tests.support.dashboard import LAUNCH, Dashboard

IMAGES = Path(__file__).resolve().parent.parent / "docs" / "images"
WIDTH, TALLEST = 1280, 920
IN_DOCS = {
    "run": "run",
    "conversation": "conversation",
    "suite": "evals",
    "inbox": "inbox",
    "two-runs": "two-runs",
}
"""The name in `docs/images` of each page that has a picture there."""


async def paths_of(store: Store, runs: dict[str, str]) -> dict[str, str]:
    latest, earlier, *_ = (each.id for each in await store.evals())
    return {
        "overview": "/?range=7d",
        "runs": "/runs",
        "run": f"/runs/{runs['run']}",
        "failed-run": f"/runs/{(await store.runs(status='failed'))[0].run}",
        "conversations": "/conversations",
        "conversation": "/conversations/board",
        "inbox": "/inbox",
        "evals": "/evals",
        "suite": "/evals/suite?name=triage",
        "eval": f"/evals/{latest}",
        "two-evals": f"/evals/compare?a={earlier}&b={latest}",
        "playground": "/playground",
        "start": "/playground/support",
        "chat": "/playground/desk",
        "choose-run": f"/compare?b={runs['after']}",
        "two-runs": f"/compare?a={runs['before']}&b={runs['after']}",
        "new-case": f"/runs/{runs['run']}/case",
        "problem": "/nowhere",
    }


async def take(page: Page, name: str, url: str, folder: Path | None) -> None:
    await page.emulate_media(color_scheme="light")
    await page.goto(url)
    if name not in ("problem", "export"):
        await page.wait_for_selector("#live[data-state=live]")
    if name in IN_DOCS:
        body = await page.locator("body").bounding_box()
        clip = body | {"height": min(body["height"], TALLEST)}
        await page.screenshot(path=IMAGES / f"{IN_DOCS[name]}.png", clip=clip)
    for theme in ("light", "dark") if folder else ():
        await page.emulate_media(color_scheme=theme)
        await page.screenshot(path=folder / f"{name}-{theme}.png", full_page=True)


async def main(project: Path, folder: Path | None) -> None:
    runs, store = await demo.fill(project), open_store()
    launcher = ApplicationLauncher(lambda: store, [load_flow("support"), demo.desk()])
    export = project / "run.html"
    export.write_bytes(await run_as_html(store, runs["run"]))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        site = serving(store, DetachedControl(store), listener, launcher=launcher, project=project)
        async with site as url, async_playwright() as playwright:
            paths = await paths_of(store, runs)
            urls = {name: Dashboard(url).opening(path) for name, path in paths.items()}
            async with await playwright.chromium.launch(**LAUNCH) as browser:
                page = await browser.new_page(viewport={"width": WIDTH, "height": TALLEST})
                for name, each in (urls | {"export": export.as_uri()}).items():
                    if folder or name in IN_DOCS:
                        await take(page, name, each, folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all", type=Path, metavar="FOLDER", help="also save every page there")
    folder = (given := parser.parse_args().all) and given.resolve()
    with tempfile.TemporaryDirectory() as temporary, chdir(temporary):
        os.environ |= {"RABBET_STORE": f"{temporary}/runs.db", "RABBET_RETRIES": "0"}
        asyncio.run(main(Path(temporary), folder))
