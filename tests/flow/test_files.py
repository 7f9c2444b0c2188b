"""Files as people write and save them."""

import re
from pathlib import Path

import pytest

from rabbet.runtime.catalogue import check_root
from rabbet.values import describe
from tests.support.flow_files import EVERYTHING, SUB, agent_text, faults_of, flow_text, load, write

SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: "\ufeff" + text,
    "trailing spaces": lambda text: text.replace("\n", " \t \n"),
    "no last newline": str.rstrip,
}


@pytest.mark.parametrize("way", SAVED)
def test_the_way_a_file_is_saved_changes_nothing(tmp_path, way):
    root, files = tmp_path / "mes dossiers [é]", SUB | {"agents/a.md": agent_text("a")}
    clean, _ = load(root, EVERYTHING, files)
    saved = {name: SAVED[way](text) for name, text in files.items()}
    assert load(root, SAVED[way](EVERYTHING), saved)[0] == clean
    broken = EVERYTHING.replace("output.report", "output.reprot")
    assert faults_of(root, SAVED[way](broken)) == faults_of(root, broken)


@pytest.mark.parametrize(("encoding", "line"), [("cp1252", 79), ("utf-16", 1)])
def test_another_encoding_is_refused_with_the_cure(tmp_path, encoding, line):
    [fault] = faults_of(tmp_path, EVERYTHING.encode(encoding), SUB)
    assert (fault.code, fault.line) == ("not-a-flow", line)
    assert "save it as UTF-8" in fault.message


def test_words_that_older_yaml_reads_as_booleans_stay_strings(tmp_path):
    nodes = """
        - id: on
          parallel:
            yes: [{ id: no, agent: a, output: { off: yes | no | on } }]
            no: [{ id: y, ask: 2026-01-31, options: [yes, no], default: no }]
    """
    [block] = load(tmp_path, flow_text(nodes, "no"))[0].nodes
    assert describe(block.branches["yes"][0].type) == "{ off: yes | no | on }"
    assert (block.branches["no"][0].question, block.branches["no"][0].default) == (
        "2026-01-31",
        "no",
    )


def test_aliases_and_merges(tmp_path):
    nodes = """
        - &base { id: x, agent: a, retry: 2, output: &t { n: number } }
        - { id: y, agent: b, output: [*t] }
        - { id: z, <<: *base, retry: 1 }
    """
    _, y, z = load(tmp_path, flow_text(nodes, "x y z"))[0].nodes
    assert (describe(y.type), z.id, z.agents, z.retry) == ("[{ n: number }]", "z", ("a",), 1)


def test_fences_and_deeper_headings_belong_to_their_section(tmp_path):
    section = (
        "  Indented.\n### Deeper\n````md\n```\n## y\n```\n````\n~~~\n## z\n~~~\n---\n```a``` b"
    )
    text = (
        flow_text("- { id: x, agent: a }\n- { id: y, agent: a }") + f"## x\n\n{section}\n\n## y\nY"
    )
    assert [node.section for node in load(tmp_path, f"\n{text}")[0].nodes] == [section, "Y"]


def test_an_accent_is_the_same_however_it_is_encoded(tmp_path):
    text = flow_text("- { id: x, agent: r\u00e9dacteur }", "x")
    flow, _ = load(tmp_path, text, {"agents/re\u0301dacteur.md": agent_text("r\u00e9dacteur")})
    assert list(flow.agents) == ["r\u00e9dacteur"]


def test_a_misspelt_field_of_the_last_node_is_found_where_it_is_read(tmp_path):
    nodes = "- id: x\n  agent: a\n  output: { total: number }"
    nodes += "\n- { id: y, ask: Ok, reads: [x.output.totl] }"
    [fault] = faults_of(tmp_path, flow_text(nodes, "x"))
    assert (fault.line, fault.column) == (9, 40)
    assert "did you mean `total`?" in fault.message


def test_a_colon_in_an_agents_description_is_never_passed_over(tmp_path):
    agent = "---\nname: a\ndescription: Use when: reviewing\n---\n"
    [in_flow] = faults_of(tmp_path, flow_text("- { id: x, agent: a }", "x"), {"agents/a.md": agent})
    assert re.search(r"agents/a\.md:3:.*quote it", in_flow.message)
    [alone], _ = check_root(tmp_path)
    assert (alone.file, alone.line) == (str(tmp_path / "agents/a.md"), 3)


def test_the_files_in_the_reference_pass_their_checks(tmp_path):
    docs = Path(__file__).parents[2] / "docs"
    page = (docs / "flow-language.md").read_text() + (docs / "flow-types.md").read_text()
    files = dict(re.findall(r"^`(\w+/[\w./-]+)`:\n\n```\w+\n(.*?)^```", page, re.M | re.S))
    assert len(files) == page.count("```markdown") + page.count("```python") > 4
    write(tmp_path, files)
    assert check_root(tmp_path) == ([], [])
