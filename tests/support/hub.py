"""A stand-in for the Hugging Face Hub on loopback, and a Llama small enough to make up."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

COMMIT = "c" * 40
WIDTH = 64


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos = {}
        self.downloads = []
        """The name and first byte of each download of weights."""
        self.paths = set()
        self.stall_at = None
        """A download of weights sends this many bytes, and then nothing until `resumed` is set."""
        self.resumed = threading.Event()
        self.damages = False

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.resumed.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients are killed in mid-download on purpose."""


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        hub.paths.add(self.path)
        asked = re.match(r"(?:/api/models)?/([^/]+/[^/?]+)(?:/resolve/\w+/(.+))?", self.path)
        files = hub.repos.get(asked[1]) if asked else None
        if files is None:
            return self._send(404, b"", {"x-error-code": "RepoNotFound"})
        if not asked[2]:
            listing = {"id": asked[1], "sha": COMMIT, "siblings": [{"rfilename": n} for n in files]}
            return self._send(200, json.dumps(listing).encode(), {})
        if asked[2] not in files:
            return self._send(403, b"", {})  # As mirrors do. The Hub itself answers 404.
        return self._send_file(asked[2], files[asked[2]])

    do_HEAD = do_GET

    def _send_file(self, name, content):
        hub = self.server
        headers = {"etag": hashlib.sha256(content).hexdigest(), "x-repo-commit": COMMIT}
        first, last = self.headers.get("range", "bytes=0-").removeprefix("bytes=").split("-")
        body, stall_at = content[int(first) : int(last) + 1 if last else None], None
        if self.command == "GET" and not last and name.endswith((".safetensors", ".gguf")):
            hub.downloads.append((name, int(first)))
            body, stall_at = body[::-1] if hub.damages else body, hub.stall_at
        headers["content-range"] = f"bytes {first}-{int(first) + len(body) - 1}/{len(content)}"
        self._send(206 if "range" in self.headers else 200, body, headers, stall_at)

    def _send(self, status, body, headers, stall_at=None):
        self.send_response(status)
        for header in (headers | {"content-length": len(body)}).items():
            self.send_header(*header)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:stall_at])
            if stall_at:
                self.server.resumed.wait()
                self.wfile.write(body[stall_at:])

    def log_message(self, *_):
        pass


def tiny_weights(inner=WIDTH):
    import numpy as np

    square, layer = (WIDTH, WIDTH), "model.layers.0"
    shapes = {
        "model.embed_tokens": (320, WIDTH),
        "model.norm": (WIDTH,),
        f"{layer}.input_layernorm": (WIDTH,),
        f"{layer}.post_attention_layernorm": (WIDTH,),
        **{f"{layer}.self_attn.{part}_proj": square for part in "qkvo"},
        f"{layer}.mlp.gate_proj": (inner, WIDTH),
        f"{layer}.mlp.up_proj": (inner, WIDTH),
        f"{layer}.mlp.down_proj": (WIDTH, inner),
    }
    random = np.random.default_rng(1)
    return {f"{name}.weight": random.uniform(-1, 1, shape) for name, shape in shapes.items()}


def tiny_llama(
    dtypes=("BF16",),
    inner=WIDTH,
    tokenizer=None,
    splitter=None,
    template="{{ messages }}",
    **config,
):
    """The files of a repo, with a shard for each of `dtypes`."""
    from gguf.vocab import bytes_to_unicode

    vocabulary = [*bytes_to_unicode().values(), "ab"]
    documents = {
        "config.json": {
            "model_type": "llama",
            "hidden_size": WIDTH,
            "intermediate_size": inner,
            "num_attention_heads": 2,
            "num_hidden_layers": 1,
            "max_position_embeddings": 8192,
            "rms_norm_eps": 1e-5,
            "vocab_size": 320,
            **config,
        },
        "tokenizer.json": {
            "pre_tokenizer": splitter or {"type": "ByteLevel"},
            "added_tokens": [{"id": len(vocabulary), "content": "<|end|>", "special": True}],
            "model": {
                "vocab": {token: index for index, token in enumerate(vocabulary)},
                "merges": [["a", "b"]],
                **(tokenizer or {}),
            },
        },
        "tokenizer_config.json": {"eos_token": "<|end|>", "chat_template": template},
    }
    weights, files, homes = list(tiny_weights(inner).items()), {}, {}
    for index, dtype in enumerate(dtypes):
        name = f"model-{index}.safetensors" if len(dtypes) > 1 else "model.safetensors"
        shard = dict(weights[index :: len(dtypes)])
        files[name] = _safetensors(shard, dtype)
        homes |= dict.fromkeys(shard, name)
    if len(dtypes) > 1:
        documents["model.safetensors.index.json"] = {"metadata": {}, "weight_map": homes}
    return files | {name: json.dumps(document).encode() for name, document in documents.items()}


def _safetensors(tensors, dtype):
    header, data = {}, b""
    for name, values in tensors.items():
        if dtype == "BF16":
            stored = (values.astype("<f4").view("<u4") >> 16).astype("<u2")
        else:
            stored = values.astype({"F16": "<f2", "F32": "<f4", "I8": "i1"}[dtype])
        span = [len(data), len(data) + stored.nbytes]
        header[name] = {"dtype": dtype, "shape": values.shape, "data_offsets": span}
        data += stored.tobytes()
    written = json.dumps(header).encode()
    return len(written).to_bytes(8, "little") + written + data
