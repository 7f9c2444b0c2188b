"""Flow and agent files for tests, and a root on disk to put them in."""

from pathlib import Path
from textwrap import dedent, indent

import pytest

from rabbet.flow.faults import FlowFaults
from rabbet.runtime.catalogue import find_flow

TOOLS = '''
from rabbet import tool

@tool
def stock(item: str, shelf: int = 1) -> int:
    """How many of an item are in stock."""
    return 3
'''


def flow_text(nodes, sections="", *, name="main", input="string", head=""):
    """`sections` has the ids that get one, with spaces between."""
    body = "".join(f"\n## {id}\nDo {id}.\n" for id in sections.split())
    listed = indent(dedent(nodes).strip("\n"), "  ")
    keys = f"name: {name}\ndescription: A flow\ninput: {input}\n{head}"
    return f"---\n{keys}nodes:\n{listed}\n---\n{body}"


def agent_text(name, head=""):
    return f"---\nname: {name}\ndescription: An agent\n{head}---\nYou are {name}.\n"


def write(root, files):
    for name, text in files.items():
        path = Path(root, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())


def load(root, text, files=None):
    """Check `text` as flows/main.md, beside the agents `a`, `b` and `coder`, who can write."""
    agents = {"a": "", "b": "", "coder": "tools: read, edit\n"}
    write(root, {f"agents/{name}.md": agent_text(name, head) for name, head in agents.items()})
    write(root, {"tools/shop.py": TOOLS, "flows/main.md": text, **(files or {})})
    return find_flow("flows/main.md", root)


def faults_of(root, text, files=None):
    with pytest.raises(FlowFaults) as refusal:
        load(root, text, files)
    return refusal.value.faults


EVERYTHING = """\
---
name: main
description: Every kind of node
input: { goal: string, limit?: integer }
model: openai/gpt-5
timeout: 10m
budget: { tokens: 5000, usd: 1.5 }
nodes:
  - id: plan
    agent: a
    reads: [input.goal, diff]
    output: { who: a | b, urgent: boolean, tasks: [{ text: string }], unsure: Question }
    retry: 2
    timeout: 90s
  - id: pick
    agent-from: plan.output.who
    among: [a, b]
    memory: flow
    model: anthropic/claude
  - id: gate
    choice:
      - when: plan.output.urgent && plan.output.who != "b"
        do:
          - id: which
            ask: Which way?
            options: [left, { label: right, description: The long way }]
            enough: Neither
            default: left
    default: []
  - id: both
    parallel:
      left:
        - id: free
          ask-from: plan.output.unsure
      right:
        - id: count
          tool: stock
          args: { item: input.goal }
    fail-fast: true
  - id: deliver
    loop: audit.output.approved && tests.output.passed
    give-up: size(deliver.ledger) > 9
    max: 3
    ledger: deliver
    carry: { first: plan.output.tasks, next: deliver.ledger }
    do:
      - id: work
        map-from: deliver.carry
        max: 4
        concurrency: 2
        copies: true
        do:
          - id: code
            agent: coder
            memory: work
            reads: [item.text, deliver.previous.audit]
      - id: tests
        check: scripts/test.sh
      - id: audit
        agent: b
        verdict: deliver
        reads: [work, tests.output.report]
  - id: each
    map: [one, two]
    on-fail: continue
    do:
      - id: call
        flow: sub
        input: item
  - id: sure
    ask: Commit?
    confirm: true
    default: false
  - id: save
    commit: pick
---

## plan
Plan the café.

## pick
Name the change.

## code
Write the code.

## audit
Audit the work.
"""
SUB = {"flows/sub.md": flow_text("- { id: look, agent: a }", "look", name="sub")}
