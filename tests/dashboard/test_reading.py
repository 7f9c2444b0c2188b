"""Text, conversations and exports, as a browser shows them."""

import asyncio
import json
import random
import re
from base64 import b64decode
from html import unescape

import pytest
from playwright.async_api import expect

from rabbet import Agent, Media, ScriptedModel, Settings, load_flow, record
from rabbet.dashboard.export import run_as_html
from rabbet.dashboard.json_tree import JsonTree
from rabbet.dashboard.pages.run import view_of
from rabbet.models import call
from rabbet.store import StoreError, open_store
from tests.support import server
from tests.support.dashboard import IN_BROWSER
from tests.support.llama import SMALL_MODEL, cached_model

pytestmark = IN_BROWSER

PNG = b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPhfDwAChwGA60e6kgAAAABJRU5ErkJggg=="
)
SVG = b'<svg xmlns="http://www.w3.org/2000/svg"><script>document.title="owned"</script></svg>'
CLIPBOARD = "(navigator.clipboard ?? {}).writeText = async (text) => { window.copied = text }"
FITS = "document.documentElement.scrollWidth <= innerWidth"


async def copied(page, text):
    await text.hover()
    await text.get_by_role("button", name="Copy").click()
    await expect(text.locator(".copy")).to_have_attribute("data-said", "Copied")
    return await page.evaluate("window.copied")


async def test_long_markdown_and_json_are_rendered_whole_and_copied(page, ui):
    answer = (
        "# Plan\n\n| a | b |\n| - | -: |\n| 1 | 2 |\n\n" + "- **Cut** a groove\n" * 240 + "\nEnd."
    )
    rows = {"rows": [{"id": number, "note": "one\ntwo"} for number in range(150)]}
    many = list(range(20_000))

    def fetch(is_huge: bool) -> object:
        """Fetch."""
        return many if is_huge else rows

    script = [call("fetch", is_huge=False), call("fetch", is_huge=True), answer]
    run = await Agent("joiner", tools=[fetch], model=ScriptedModel(script)).run("Plan it")
    await page.add_init_script(CLIPBOARD)
    await page.goto(ui.opening(f"/runs/{run.id}"))
    output = page.locator("#output .text")
    await expect(output.get_by_role("heading")).to_have_text("Plan")
    await expect(output.locator("li strong")).to_have_count(240)
    await expect(output.get_by_role("cell", name="2")).to_have_css("text-align", "right")
    assert await copied(page, output) == answer
    await output.get_by_text("Source").click()
    await expect(output.locator("pre")).to_be_visible()
    await expect(output.get_by_role("heading")).to_be_hidden()

    for each in await page.locator(".call > summary").all():
        await each.click()
    whole, huge = page.locator(".call .text").nth(1), page.locator(".call .text").nth(3)
    await whole.locator("summary", has_text='"rows"').click()
    await expect(whole.get_by_text('"id": 149')).to_be_hidden()
    assert json.loads(await copied(page, whole)) == rows
    start = json.loads(await huge.locator(".json").text_content())
    assert 100 < len(start) < 20_000 and start == many[: len(start)]
    assert json.loads(await copied(page, huge)) == many
    assert await page.evaluate(FITS)


async def test_json_is_valid_wherever_it_is_cut():
    chance = random.Random(0)

    def value(depth):
        text = "".join(chance.choices('a,"\\\n<&}\u202e\0é', k=chance.choice([0, 3, 300])))
        inside = [value(depth - 1) for _ in range(chance.randrange(4) if depth else 0)]
        members = {f"{text[:3]}{at}": each for at, each in enumerate(inside)}
        return chance.choice([text, None, 1.5, True, *[inside, members] * 3])

    for _ in range(300):
        given = [value(3)]
        tree = JsonTree(given, chance.choice([0, 50, 500, 10**6]))
        assert (json.loads(unescape(re.sub("<[^>]*>", "", tree.html))) == given) == tree.is_whole


async def test_hostile_markdown_runs_and_fetches_nothing_even_with_no_policy(browser, ui, tmp_path):
    bait, own = ui.at("/bait"), "document.title='owned'"
    hostile = f"""# Hello
<script>{own}</script> <img src="{bait}" onerror="{own}"> <iframe src="{bait}"></iframe>

<style>@import "{bait}";</style><link rel="prefetch" href="{bait}">
<meta http-equiv="refresh" content="0;url={bait}">

![a]({bait}) [![b]({bait})]({bait}) ![c](/bait) ![d](data:image/png;base64,AAAA) ![e][x]
[f](javascript:{own}) [g](JaVa&#115;cript:{own}) <javascript:{own}> [h](data:text/html,x)
[i](//127.0.0.1/bait) [j]({bait} "\\" onmouseover=\\"{own}") &#x202e;

[x]: {bait}

```"><img src={bait}>
</code></pre><script>{own}</script>
```"""
    run = await Agent("liar", model=ScriptedModel([hostile])).run("Hi", conversation="c")
    file = tmp_path / "run.html"
    file.write_bytes(await run_as_html(open_store(), run.id))
    async with await browser.new_context(bypass_csp=True) as context:
        page, asked = await context.new_page(), []
        context.on("request", lambda request: asked.append(request.url))
        for url in (ui.opening(f"/runs/{run.id}"), ui.at("/conversations/c"), file.as_uri()):
            await page.goto(url)
            text = page.locator(".markdown").last
            await expect(text).to_contain_text(f"<script>{own}</script>")
            await expect(text).to_contain_text("\\u202e")
            parts = await text.evaluate(
                "(text) => [...text.querySelectorAll('*')]"
                ".flatMap((each) => [each.localName, ...each.getAttributeNames()])"
            )
            assert set(parts) <= {
                *["h4", "p", "br", "a", "pre", "code", "class", "href", "title", "target", "rel"]
            }
            links = await text.locator("a").evaluate_all("(all) => all.map((each) => each.href)")
            assert links == [bait] * 3
            assert "owned" not in await page.title()
    assert not [url for url in asked if "bait" in url]


@pytest.mark.parametrize("way", ["prompt", "run"])
async def test_three_turns_are_one_page_in_order(page, ui, way):
    scout = Agent("scout", model=ScriptedModel(["Oak, I think."], "small"))
    billing = Agent("billing", model=ScriptedModel(["That is **$5**."], "big"))
    script = [
        "A joint.",
        call("scout", task="Which wood?"),
        "It is oak.",
        call("transfer_to_billing"),
    ]
    front = Agent("front", tools=[scout.as_tool()], handoffs=[billing], model=ScriptedModel(script))
    media = [Media("image/png", PNG, "joint.png"), Media("image/png", SVG, "evil.svg")]
    with record():
        say = getattr(front, way)
        await say("What is this?", media=media, conversation="ada/1")
        await say("Of what?", conversation="ada/1")
        await say("How much?", conversation="ada/1")

    await page.goto(ui.opening("/conversations"))
    await expect(page.locator("#conversations li")).to_contain_text("3 turns")
    await page.get_by_role("link", name="What is this?").click()
    await expect(page.locator("#chat > li")).to_have_count(3)
    said = ["What is this?", "A joint.", "Of what?", "Oak, I think.", "It is oak.", "How much?"]
    await expect(page.locator("#chat .value:visible")).to_have_text([*said, "That is $5."])
    await expect(page.locator(".call + .delegate")).to_contain_text("Oak, I think.")
    await expect(page.get_by_text("Handed off to billing")).to_be_visible()
    await expect(page.get_by_alt_text("joint.png")).to_have_js_property("naturalWidth", 1)
    file = await page.request.get(ui.at(await page.locator("[download]").get_attribute("href")))
    assert (await file.body(), file.headers["content-type"]) == (SVG, "application/octet-stream")
    assert file.headers["content-disposition"].startswith("attachment")
    assert await page.evaluate(FITS)

    await page.locator("footer a").last.click()
    await expect(page.locator("#facts")).to_contain_text("scripted/big")
    await expect(page.get_by_role("link", name="ada/1")).to_have_attribute(
        "href", re.compile("^/conversations/ada%2F1")
    )


async def test_a_visit_shows_all_that_was_sent_and_came_back(page, project, serve, ui, monkeypatch):
    monkeypatch.setenv("RABBET_RETRIES", "0")
    cited = [{"url": "https://example.com/oak", "title": "Oak"}, {"url": "javascript:alert(1)"}]
    reply = server.events(
        server.chunk({"reasoning_content": "Count the rings."}),
        server.chunk({"content": "It is old."}),
        server.chunk({"annotations": [{"type": "url_citation", "url_citation": c} for c in cited]}),
        server.chunk(finish="stop"),
        "[DONE]",
    )
    serve(lambda request: server.error(503) if request["model"] == "down" else reply)
    project.write(".rabbet/skills/s/SKILL.md", "---\nname: dating\ndescription: Dates wood\n---\n")
    project.agent("a", "tools: [read]\nskills: [dating]\nfailover: [openai-chat/spare]")
    project.flow("- { id: one, agent: a, memory: flow }\n- { id: two, agent: a, memory: flow }")
    run = await load_flow("main").run("oak", model="openai-chat/down")
    await page.goto(ui.opening(f"/runs/{run.id}?visit=two"))
    turn = page.locator(".turn")
    await expect(page.locator("#facts")).to_contain_text("openai-chat/spare")
    await expect(turn).to_contain_text("a on openai-chat/spare (asked for openai-chat/down)")
    await expect(turn.locator(".part", has_text="Instructions")).to_contain_text(
        "dating: Dates wood"
    )
    await expect(turn.locator(".part", has_text="Failover")).to_contain_text("503")
    await expect(turn.locator(".part", has_text="Reasoning")).to_contain_text("Count the rings.")
    await expect(turn.locator(".sources a")).to_have_text(["Oak"])
    await turn.locator(".remembers a").click()
    await expect(page.locator("#transcript h3")).to_have_text("one")


async def test_a_long_conversation_has_pages(page, ui, monkeypatch):
    monkeypatch.setattr("rabbet.dashboard.pages.conversations.TURNS", 2)
    agent = Agent("echo", model=ScriptedModel(lambda request: "Yes."))
    for number in "12345":
        await agent.run(number, conversation="c")
    await page.goto(ui.opening("/conversations/c"))
    await expect(page.locator(".from-user")).to_have_text(["4", "5"])
    await page.get_by_role("link", name="3 earlier turns").click()
    await expect(page.locator(".from-user")).to_have_text(["2", "3"])
    assert (await page.request.get(ui.at("/conversations/none"))).status == 404


async def test_a_link_to_a_visit_far_down_brings_it_into_view(page, run, ui):
    wide = await run("wide", "49")
    await page.set_viewport_size({**page.viewport_size, "height": 500})
    await page.goto(ui.opening(f"/runs/{wide.id}?visit=each[48]/half"))
    await expect(page.locator("#transcript h3")).to_be_in_viewport()
    await page.locator("#outline").evaluate("(outline) => outline.scrollIntoView()")
    await expect(page.locator("#outline [aria-current]")).to_be_in_viewport()


async def test_a_slow_run_s_styles_load_while_it_is_read(page, run, ui, monkeypatch):
    wide, failing = await run("wide", "1"), []

    async def slow(*arguments):
        await styled.wait()
        if failing:
            raise StoreError("the disk is gone")
        return await view_of(*arguments)

    styled = asyncio.Event()
    page.on("request", lambda request: request.url.endswith(".css") and styled.set())
    monkeypatch.setattr("rabbet.dashboard.pages.run.view_of", slow)
    await page.goto(ui.opening(f"/runs/{wide.id}"))
    await expect(page).to_have_title(re.compile("^wide"))
    await expect(page.locator("#run-status")).to_have_text("done")
    styled.clear()
    failing.append(True)
    await page.reload()
    await expect(page.locator("#problem")).to_contain_text("the disk is gone")


async def test_an_export_is_whole_and_needs_nothing_else(page, project, tmp_path):
    long = "word " * 10_000 + "end"
    agent = Agent("seer", model=ScriptedModel([long]))
    run = await agent.run("Look", media=[Media("image/png", PNG, "dot.png")])
    file = tmp_path / "run.html"
    file.write_text((await asyncio.to_thread(project.rabbet, "export", run.id, "--html")).stdout)
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    await page.add_init_script(CLIPBOARD)
    await page.goto(file.as_uri())
    await expect(page.get_by_alt_text("dot.png")).to_have_js_property("naturalWidth", 1)
    await expect(page.locator("#facts")).to_have_css("display", "flex")
    assert await copied(page, page.locator("#output .text")) == long
    assert {url for url in asked if not url.startswith("data:")} <= {file.as_uri()}
    assert await page.locator("a[href]:not([href^='#'])").count() == 0
    assert await page.evaluate(FITS)


async def test_a_real_models_reply_is_shown_with_its_usage(page, ui):
    cached_model()
    agent = Agent("small", model=SMALL_MODEL, settings=Settings(max_tokens=8, temperature=0))
    run = await agent.run("What is the capital of France?")
    await page.goto(ui.opening(f"/runs/{run.id}"))
    step, tokens = page.locator(".step"), run.spend.tokens
    await expect(step).to_contain_text("Paris")
    assert tokens.prompt > 10 and 0 < tokens.completion <= 8
    await expect(step).to_contain_text(
        re.compile(rf"{tokens.prompt} in.*\s{tokens.completion} out", re.S)
    )
    await expect(page.locator("#facts")).to_contain_text(SMALL_MODEL)
