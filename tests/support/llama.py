"""The small real model, and a llama.cpp server that makes native tool calls with it."""

import os
import subprocess
import sys
from contextlib import contextmanager
from importlib.util import find_spec

from tests.support.needs import missing

REPO = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMALL_MODEL = f"local/{REPO}"
KEY = "key-of-the-test-server"

# SmolLM2's own template drops tools. llama.cpp learns a call's syntax by rendering this one, and
# the worked example makes so small a model open with a call and not with prose.
TEMPLATE = r"""
{%- macro turn(role, text) -%}
  {{ '<|im_start|>' + role + '\n' + text + '<|im_end|>\n' }}
{%- endmacro -%}
{%- if tools -%}
  {{ turn('system', 'Reply only with a call to one of these tools: ' + tools | tojson) }}
  {{- turn('user', 'Are you there?') }}
  {{- turn('assistant', '<tool_call>[{"name": "greet", "arguments": {}}]</tool_call>') }}
{%- endif -%}
{%- for message in messages -%}
  {{ '<|im_start|>' + ('user' if message.role == 'tool' else message.role) + '\n' }}
  {{- message.content or '' }}
  {%- for call in message.tool_calls or [] -%}
    {%- set given = call.function.arguments -%}
    {{ '<tool_call>[' if loop.first else ', ' }}
    {{- '{"name": "' + call.function.name + '", "arguments": ' }}
    {{- given if given is string else given | tojson }}
    {{- '}]</tool_call>' if loop.last else '}' }}
  {%- endfor -%}
  {{ '<|im_end|>\n' }}
{%- endfor -%}
{{ '<|im_start|>assistant\n' if add_generation_prompt else '' }}
""".strip()

_SERVE = """
import os, sys, xllamacpp
params = xllamacpp.CommonParams()
params.model.path, params.chat_template, key = sys.argv[1:]
params.hostnames, params.api_keys, params.ui = ["127.0.0.1"], [key], False
params.n_ctx, params.verbosity, params.sampling.temp = 2048, 1, 0
server = xllamacpp.Server(params)
print(server.listening_address, flush=True)
sys.stdin.read()
os._exit(0)
"""


def need_local_extra():
    if not find_spec("xllamacpp"):
        missing('the embedded model needs pip install ".[local]"')


def cached_model(repo=REPO, purpose="chat"):
    """The path of a real model, which is downloaded if it is not in the user's cache."""
    need_local_extra()
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from rabbet.models.embedded.cache import cached_gguf
    from rabbet.models.embedded.notices import Unusable
    from rabbet.models.embedded.source import Repo

    try:
        return cached_gguf(Repo(repo), purpose, lambda notice: None)
    except Unusable as error:
        missing(f"{repo}: {error}")


@contextmanager
def llama_server():
    """Yields the server's address. It wants `KEY`."""
    command = [sys.executable, "-c", _SERVE, cached_model(), TEMPLATE, KEY]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    environment = os.environ | {"OMP_WAIT_POLICY": "PASSIVE"}
    with subprocess.Popen(command, env=environment, **pipes) as process:
        address = process.stdout.readline().strip()
        assert address.startswith("http://127.0.0.1:"), "llama.cpp did not start"
        yield address
