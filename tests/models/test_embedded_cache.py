"""Fetching, converting and caching, against a hub on loopback with a made-up model."""

import asyncio
import os
import pty
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from rabbet import Agent, Settings
from rabbet.models.embedded import EmbeddedModel
from rabbet.models.model import ModelError, ModelUnavailable
from tests.support.hub import Hub, tiny_llama, tiny_weights
from tests.support.llama import need_local_extra

PREPARE = """
import asyncio, sys
from rabbet.models.embedded import EmbeddedModel
try:
    asyncio.run(EmbeddedModel(sys.argv[1]).prepare())
except KeyboardInterrupt:
    sys.exit(130)
"""


@pytest.fixture(autouse=True)
def cache(monkeypatch, tmp_path):
    need_local_extra()
    monkeypatch.setenv("RABBET_CACHE", str(tmp_path / "my caché"))
    return tmp_path / "my caché"


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with Hub() as hub:
        for name in [name for name in os.environ if name.startswith("HF_")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
        yield hub


def preparing(name, stderr=subprocess.PIPE):
    return subprocess.Popen([sys.executable, "-c", PREPARE, name], stderr=stderr, text=True)


def until(condition):
    while not condition():
        time.sleep(0.01)


def test_shards_of_each_type_are_converted_once_for_all_threads(hub, cache, capfd):
    import gguf

    hub.repos["a/shards"] = tiny_llama(("BF16", "F16", "F32"))
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda _: asyncio.run(EmbeddedModel("a/shards").prepare()), range(4)))

    assert len(hub.downloads) == 3
    out, err = capfd.readouterr()
    assert (out, [line.split()[0] for line in err.splitlines()]) == (
        "",
        ["Downloading", "Converting"],
    )
    assert all("a/shards" in path for path in hub.paths), "the client sends no telemetry"
    (kept,) = (path for path in cache.rglob("*.*") if path.suffix != ".lock")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, 1)
    converted = {tensor.name: tensor for tensor in gguf.GGUFReader(kept).tensors}
    pairs = [head + half + row for head in (0, 32) for row in range(16) for half in (0, 16)]
    for name, original in tiny_weights().items():
        tensor = converted.pop(names.get_name(name, try_suffixes=(".weight",)))
        expected = original[pairs] if "q_proj" in name or "k_proj" in name else original
        assert abs(gguf.dequantize(tensor.data, tensor.tensor_type) - expected).max() < 0.01
    assert not converted


def split_by(pattern):
    steps = [{"type": "Split", "pattern": {"Regex": pattern}}, {"type": "ByteLevel"}]
    return {"type": "Sequence", "pretokenizers": steps}


async def test_granite_keeps_its_four_scales(hub, cache):
    import gguf

    scales = {"attention": 0.25, "embedding": 12.0, "residual": 0.5}
    multipliers = {f"{name}_multiplier": scale for name, scale in scales.items()}
    hub.repos["a/granite"] = tiny_llama(model_type="granite", logits_scaling=8.0, **multipliers)
    await EmbeddedModel("a/granite").prepare()
    fields = gguf.GGUFReader(next(cache.rglob("*.gguf"))).fields
    keys = ("attention.scale", "embedding_scale", "residual_scale", "logit_scale")
    assert [fields[f"granite.{key}"].contents() for key in keys] == [0.25, 12.0, 0.5, 8.0]


async def test_smollm3_thinks_only_when_it_is_asked_to(hub):
    words = (
        r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
        r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    )
    hub.repos["a/smol"] = tiny_llama(
        model_type="smollm3",
        splitter=split_by(words),
        tokenizer={"ignore_merges": True},
        template="{{ messages[0].content }}{{ '' if enable_thinking is false else '!' }}",
    )

    async def prompt_tokens(of_model=None, of_agent=None):
        model = EmbeddedModel("a/smol", reasoning=of_model)
        agent = Agent("a", model=model, settings=Settings(max_tokens=1, reasoning=of_agent))
        return (await agent.prompt("x")).tokens.prompt

    assert [await prompt_tokens(), await prompt_tokens("none", "high")] == [1, 1]
    assert [await prompt_tokens("low"), await prompt_tokens(None, "low")] == [2, 2]


@pytest.mark.parametrize(
    ("repo", "cause"),
    [
        ({"model_type": "qwen2"}, "architecture qwen2"),
        ({"rope_scaling": {"rope_type": "llama3"}}, "rope_scaling"),
        ({"tokenizer": {"byte_fallback": True}}, "byte_fallback"),
        ({"tokenizer": {"ignore_merges": True}}, "ignore_merges"),
        ({"splitter": split_by(r"\w+")}, "pattern"),
        ({"model_type": "smollm3", "no_rope_layer_interval": 2}, "no_rope_layer_interval"),
        ({"model_type": "smollm3", "no_rope_layers": [0]}, "no_rope_layers"),
        ({"model_type": "granite", "num_attention_heads": None}, "damaged or unusual"),
        ({"dtypes": ("I8",)}, "I8 weights"),
        ({"template": None}, "Instruct version"),
        (None, "no such repo"),
    ],
)
async def test_what_cannot_be_converted_is_refused_before_the_download(hub, repo, cause):
    hub.repos["a/odd"] = repo and tiny_llama(**repo)
    with pytest.raises(ModelError, match=f"^local/a/odd: .*{cause}"):
        await EmbeddedModel("a/odd").prepare()
    assert hub.downloads == []


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("model.safetensors.index.json", b'{"weight_', r"index\.json is damaged"),
        ("model-1.safetensors", None, r"lacks model-1\.safetensors"),
    ],
)
async def test_a_damaged_or_missing_file_is_named(hub, file, content, cause):
    files = tiny_llama(("F16", "F16")) | {file: content}
    hub.repos["a/odd"] = {name: content for name, content in files.items() if content}
    with pytest.raises(ModelError, match=cause):
        await EmbeddedModel("a/odd").prepare()


def test_ctrl_c_ends_a_download_and_the_next_run_goes_on_from_there(hub, cache):
    hub.repos["a/large"] = tiny_llama(inner=32_768)
    hub.stall_at = 11 * 2**20
    with preparing("a/large") as first:
        until(lambda: any(path.stat().st_size for path in cache.rglob("*.safetensors")))
        first.send_signal(signal.SIGINT)
        assert first.communicate()[1] == "Downloading a/large (12.7 MB)\n"
    assert first.returncode == 130

    hub.resumed.set()
    with preparing("a/large") as second:
        assert second.wait() == 0
    assert [start > 0 for _, start in hub.downloads] == [False, True]

    hub.paths.clear()
    with preparing("a/large") as third:
        assert (third.communicate()[1], third.returncode) == ("", 0)
    assert not hub.paths, "a filled cache needs no network"


def test_a_second_process_waits_and_takes_over_when_the_first_is_killed(hub):
    hub.repos["a/shared"] = tiny_llama()
    hub.stall_at = 1
    with preparing("a/shared") as first:
        until(lambda: hub.downloads)
        hub.stall_at = None
        with preparing("a/shared") as second:
            assert second.stderr.readline().startswith("Waiting for another process")
            first.kill()
            assert second.wait() == 0


def test_a_terminal_gets_bars(hub, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    hub.repos["a/bars"] = tiny_llama()
    screen, terminal = pty.openpty()
    shown = b""
    with preparing("a/bars", terminal), os.fdopen(screen, "rb", buffering=0) as reader:
        os.close(terminal)
        with suppress(OSError):  # Linux's way to say that the other end has closed.
            while chunk := reader.read(4096):
                shown += chunk
    assert "━" in shown.decode()
    assert shown.rfind(b"\x1b[?25h") > shown.rfind(b"\x1b[?25l"), "the cursor is back"


async def test_a_damaged_download_is_not_kept_and_a_gguf_repo_needs_no_conversion(hub, cache):
    hub.repos["a/source"] = tiny_llama()
    await EmbeddedModel("a/source").prepare()
    model = next(cache.rglob("*.gguf")).read_bytes()
    others = dict.fromkeys(["m-F16.gguf", "m-Q8_0.gguf", "a-mmproj-Q4_K_M.gguf"], b"other")
    hub.repos["a/ready"] = others | {"small/m.q4_k_m.gguf": model}
    hub.downloads.clear()

    hub.damages = True
    with pytest.raises(ModelError, match="damaged"):
        await EmbeddedModel("a/ready").prepare()
    hub.damages = False
    await EmbeddedModel("a/ready").prepare()
    assert hub.downloads == [("small/m.q4_k_m.gguf", 0)] * 2
    with pytest.raises(ModelError, match=r"no GGUF file is Q2_K; the repo has m-F16\.gguf"):
        await EmbeddedModel("a/ready:Q2_K").prepare()


async def test_offline_with_an_empty_cache_names_the_cure(hub, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.raises(ModelError, match=r"not in the cache.*go online"):
        await EmbeddedModel("a/absent").prepare()


async def test_a_broken_file_is_one_line_and_no_log(tmp_path, capfd):
    path = tmp_path / "cut short.gguf"
    path.write_bytes(b"GGUF\x03\0\0\0")
    with pytest.raises(ModelError, match=r"\A.*could not load it.*\Z"):
        await EmbeddedModel(str(path)).prepare()
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("name", "cure"),
    [
        ("absent.gguf", "check the path"),
        ("page.gguf", "not a GGUF file"),
        ("smollm", "OWNER/REPO"),
        ("../up", "OWNER/REPO"),
    ],
)
def test_a_bad_name_is_refused_at_once(name, cure, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "page.gguf").write_text("<html>")
    with pytest.raises(ModelUnavailable, match=cure):
        EmbeddedModel(name)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    with pytest.raises(ModelUnavailable, match=r'pip install "\.\[local\]"'):
        EmbeddedModel("a/b")
